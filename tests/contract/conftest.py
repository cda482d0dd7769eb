"""The runs of every kind, made once for all the workers of a session."""

import functools
import gc
import os
import re

import pytest
import typer

from contract.kinds import Store


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    session = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:  # each worker's folder lies in the session's
        session = session.parent
    folder = session / "contract"
    folder.mkdir(exist_ok=True)
    return Store(folder)


@pytest.fixture(scope="package", autouse=True)
def built_once():
    """Each call builds Typer's parser anew, which outlasts its work on a tiny run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(typer.main, "get_command", functools.cache(typer.main.get_command))
        yield


@pytest.fixture(scope="package", autouse=True)
def rare_collections():
    """With torch and transformers imported, each full collection walks millions of objects."""
    thresholds = gc.get_threshold()
    gc.set_threshold(100_000)
    yield
    gc.set_threshold(*thresholds)


@pytest.fixture
def command_names(cli):
    """The commands that `tercet --help` lists."""
    return set(re.findall(r"^  ([a-z][\w-]*)  ", cli("--help").out, re.MULTILINE))
