import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from tercet.data.rows import linked
from tercet.data.split import default_dev_share


@pytest.mark.parametrize("rows", [5, 300, 600, 3000])
def test_units_are_the_connected_components(rows):
    random = np.random.default_rng(rows)
    keys, groups = random.integers(500, size=(2, rows))
    edges = coo_array((np.ones(rows), (keys, 500 + groups)), shape=(1000, 1000))
    expected = connected_components(edges, False)[1][keys]
    found = linked(keys.astype(np.uint64), groups)
    assert len(set(found)) == len(set(expected)) == len(set(zip(found, expected, strict=True)))


def test_the_default_dev_split_is_capped():
    assert [round(rows * default_dev_share(rows)) for rows in (20, 1500, 10_000, 3_000_000)] == [4, 200, 1000, 5000]


def test_a_long_chain_is_one_unit():
    chain = np.random.default_rng(0).permutation(5001)
    assert not linked(np.repeat(chain, 2)[1:], np.arange(10_001) // 2).any()
