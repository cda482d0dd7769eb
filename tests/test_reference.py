"""The references are what the docstrings and the help say, and leave out nothing that the package offers."""

import inspect
import re
import runpy
from pathlib import Path

import pytest

import tercet

PAGE = Path(__file__).parent.parent / "docs" / "reference.md"


@pytest.mark.parametrize("name", ["reference", "commands"])
def test_the_page_is_up_to_date(name):
    made = runpy.run_path(str(PAGE.with_name(f"make_{name}.py")))["page"]()
    assert PAGE.with_stem(name).read_text("utf-8") == made, "Run `make reference`."


@pytest.mark.parametrize("name", tercet.__all__)
def test_every_public_name_has_an_entry_that_explains_each_parameter(name):
    entry = re.search(rf"^### `(tercet\.)?{name}`$(.*?)^###? ", PAGE.read_text("utf-8"), re.M | re.S)
    assert entry
    thing = getattr(tercet, name)
    parameters = inspect.signature(thing).parameters if inspect.isfunction(thing) else []
    assert set(parameters) <= set(re.findall(r"^- `\**(\w+)`:", entry[2], re.M))
