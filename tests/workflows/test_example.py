"""Copying the bundled example."""

import json

import pytest

import tercet
from tercet.recipe.load import BUNDLED


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_copy_is_whole_and_can_be_asked_for_again(cli, tmp_path):
    folder = tercet.example(tmp_path / "new" / "example")
    assert json.loads(cli("example", folder, "--json").out) == {"folder": str(folder)}
    assert contents(folder) == contents(BUNDLED / "example")


def test_a_users_file_stops_the_copy_before_anything_is_written(tmp_path):
    (tmp_path / "tickets.csv").write_text("mine")
    with pytest.raises(tercet.TercetError, match=r"tickets\.csv exists"):
        tercet.example(tmp_path)
    assert contents(tmp_path) == {"tickets.csv": b"mine"}
