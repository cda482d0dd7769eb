import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tercet.data.split import default_dev_share, units


@pytest.mark.parametrize("rows", [5, 300, 600, 3000])
def test_units_are_the_connected_components(rows):
    random = np.random.default_rng(rows)
    inputs, groups = random.integers(500, size=rows), random.integers(-1, 500, size=rows)
    links = inputs[groups >= 0], 500 + groups[groups >= 0]
    expected = connected_components(coo_array((np.ones(len(links[0])), links), shape=(1000, 1000)), False)[1][inputs]
    found = units(inputs.astype(np.uint64), groups)
    assert len(set(found)) == len(set(expected)) == len(set(zip(found, expected, strict=True)))


def test_the_default_dev_split_is_capped():
    assert [round(rows * default_dev_share(rows)) for rows in (20, 1500, 10_000, 3_000_000)] == [4, 200, 1000, 5000]
