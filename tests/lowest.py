"""Prints the lower bounds of pyproject.toml as pip constraints, for `make test-lowest`. The Makefile chooses torch."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
for group in [project["dependencies"], *project["optional-dependencies"].values()]:
    for bound in filter(None, (re.match(r"([\w-]+)(?:\[.*\])?>=([\d.]+)", line) for line in group)):
        if bound[1] != "torch":
            print(f"{bound[1]}=={bound[2]}")
