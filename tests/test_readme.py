"""The README's commands and links, with the tiny encoder in place of the default one."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tercet.plan import start as encoder
from tercet.recipe.load import BUNDLED

ROOT = Path(__file__).parent.parent
README = (ROOT / "README.md").read_text()


@pytest.fixture
def newcomer(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setattr(encoder, "ENGLISH", {False: checkpoint, True: checkpoint})
    monkeypatch.setattr(encoder, "MULTILINGUAL", checkpoint)
    monkeypatch.chdir(tmp_path)
    for name in ("tickets.csv", "test.csv", "new.csv"):
        shutil.copy(BUNDLED / "example" / "tickets.csv", name)
    return tmp_path


def test_the_commands_run_in_order(newcomer, cli, monkeypatch):
    served = []
    monkeypatch.setattr("tercet.serving.server.run_until_stopped", lambda app, host, port: served.append(host))
    commands = [shlex.split(line, comments=True) for line in README.splitlines() if line.startswith("tercet ")]
    for command in commands:
        done = cli(*command[1:])
        assert done.code == 0, (command, done.err)
    made = ["answers.xlsx", "runs/tickets/report.html", "runs/tickets/suspects.csv", "tickets-onnx/run.json"]
    assert all((newcomer / name).is_file() for name in made)
    assert served == ["127.0.0.1"]


def test_the_python_example_runs(newcomer):
    (code,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    names = {}
    exec(code, names)
    assert names["model"].labels() == ["account", "billing", "bug", "delivery"]


def test_every_link_leads_to_a_file():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert len(links) > len(pages)
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
