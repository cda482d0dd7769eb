"""Only a real launch of several processes makes this one keep quiet."""

import os
import subprocess
import sys

import pytest

from tercet.launch import launch


@pytest.mark.parametrize(
    ("variables", "wanted"),
    [
        ({}, (0, 1, 0)),
        ({"RANK": "1", "LOCAL_RANK": "1"}, (0, 1, 0)),
        ({"RANK": "1", "WORLD_SIZE": "1"}, (0, 1, 0)),
        ({"RANK": "1", "WORLD_SIZE": ""}, (0, 1, 0)),
        ({"WORLD_SIZE": "4"}, (0, 1, 0)),
        ({"RANK": "5", "WORLD_SIZE": "8", "LOCAL_RANK": "1"}, (5, 8, 1)),
    ],
)
def test_a_launch_needs_both_a_rank_and_several_processes(variables, wanted, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    assert launch() == wanted


def test_predict_writes_and_speaks_despite_a_stray_rank(scores_run, tables, tmp_path, cli):
    words = ["predict", str(scores_run), str(tables / "scores.csv"), "--out"]
    alone = cli(*words, tmp_path / "plain.csv")
    command = [sys.executable, "-m", "tercet", *words, tmp_path / "stray.csv"]
    stray = subprocess.run(command, env=os.environ | {"RANK": "1"}, capture_output=True, text=True, check=True)
    assert (tmp_path / "stray.csv").read_text() == (tmp_path / "plain.csv").read_text()
    assert "plain.csv" in alone.err and "stray.csv" in stray.stderr
