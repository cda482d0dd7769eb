"""The quick cases of the simulation of every probability that Tercet states."""

import runpy
from pathlib import Path

import numpy as np
import pytest

SECTIONS = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks" / "probabilities.py"))["SECTIONS"]


@pytest.mark.parametrize("section", SECTIONS)
def test_what_is_stated_holds_as_often_as_it_says(section):
    claims = list(SECTIONS[section](np.random.default_rng(0), 60, True))
    assert any(claim.stated for claim in claims)
    assert not [str(claim) for claim in claims if claim.refuted]
