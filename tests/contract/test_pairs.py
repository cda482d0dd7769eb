"""Every kind of run, put to every use."""

import itertools
import re

import pytest

from contract import commands, library, routes  # noqa: F401  they enter their uses
from contract.case import AMENDS, USES, Case, Refused
from contract.kinds import KINDS
from contract.refusals import FAULTS, REFUSALS

WITHOUT_A_RUN = {"example", "recipes"}


def by_pair(table):
    return {(kind, use): words for use, kinds, words in table for kind in kinds}


def every_pair():
    faults = by_pair(FAULTS)
    for pair in itertools.product(KINDS, USES):
        marks = [pytest.mark.xfail(reason=faults[pair], strict=True)] if pair in faults else []
        yield pytest.param(*pair, marks=marks, id=" | ".join(pair))


def contents(folder):
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.fixture
def case(kind, store, cli, capsys, tmp_path, monkeypatch):
    """Outputs go to the current folder, which starts empty."""
    (tmp_path / "outputs").mkdir()
    monkeypatch.chdir(tmp_path / "outputs")
    return Case(kind, store, tmp_path, cli, capsys)


@pytest.mark.parametrize(("kind", "use"), list(every_pair()))
def test_a_pair_works_or_is_refused_with_its_reason(kind, use, case):
    before = contents(case.run)
    reason = by_pair(REFUSALS).get((kind, use))
    if reason:
        with pytest.raises(Refused, match=re.escape(reason)):
            USES[use](case)
        assert contents(case.run) == before
        assert not list((case.folder / "outputs").iterdir())
    else:
        USES[use](case)
        after = contents(case.run)
        changed = {name for name in before | after if before.get(name) != after.get(name)}
        assert changed <= AMENDS[use]


@pytest.mark.parametrize("table", [REFUSALS, FAULTS], ids=["refusals", "faults"])
def test_the_tables_name_each_pair_once(table):
    pairs = [(kind, use) for use, kinds, _ in table for kind in kinds]
    assert len(pairs) == len(set(pairs))
    assert set(pairs) <= set(itertools.product(KINDS, USES))


def test_every_command_that_takes_a_run_has_a_use(cli, command_names):
    used = {use.split()[0] for use, check in USES.items() if check.__module__ != library.__name__}
    assert command_names == used | WITHOUT_A_RUN
    for command in WITHOUT_A_RUN:
        assert not re.search(r"\bRUN\b|--model", cli(command, "--help").out)


def test_every_export_target_has_a_use(cli):
    words = " ".join(cli("export", "--help").out.split())
    targets = re.split(", | or ", re.search(r"--to FORMAT (.+?)\.", words)[1])
    assert {f"export --to {target}" for target in targets} == {use for use in USES if use.startswith("export --to ")}


@pytest.mark.parametrize("kind", ["classes"])
def test_every_route_that_answers_has_a_use(case):
    paths = case.serve(lambda client: client.get("/openapi.json").json()["paths"])
    used = {route for use in USES if use.startswith("serve ") for route in use.split()[1:]}
    assert {path for path, methods in paths.items() if "post" in methods} == used
