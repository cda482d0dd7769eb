"""In Python, a message names keywords where the command line's names options."""

import ast
import inspect
import pickle
import re
from pathlib import Path

import pytest
import typer

import tercet
from tercet import keywords
from tercet.cli.main import app
from tercet.console import warn
from tercet.keywords import SWITCHES, keyword_of, with_keywords
from tercet.matching.matcher import Search
from tercet.recipe.recipe import Recipe

# Python has no `serve`, and does not write predictions or vectors to files.
COMMAND_LINE_ONLY = {"cli", "serving", "__main__.py", "predict.py", "embed.py", "keywords.py"}


@pytest.fixture
def in_python(monkeypatch):
    monkeypatch.setattr(keywords, "on_command_line", False)


@pytest.mark.parametrize(
    ("message", "rewritten"),
    [
        ("Name it with --label COL; the columns are", "Name it with label=COL; the columns are"),
        ("give --label 'a b:regression'.", "give label='a b:regression'."),
        ("so give --text twice", "so give text= twice"),
        ("Give another --out, or --overwrite.", "Give another out=, or overwrite=True."),
        ("--no-rescore skips this; --top-k shortens it.", "rescore=False skips this; top_k= shortens it."),
        ("They do prove --min-precision 0.85, at", "They do prove min_precision=0.85, at"),
        ("--decimal . or --decimal ,", "decimal='.' or decimal=','"),
        ("To skip it: --no-label=-", "To skip it: no_label='-'"),
        ("export with --to sentence-transformers.", "export with to='sentence-transformers'."),
        ("try --model org/small-v2.", "try model='org/small-v2'."),
        ("try --model sentence-transformers/all-v2", "try model='sentence-transformers/all-v2'"),
        ("Give --out 2027/first, or --out RUNS/new.", "Give out='2027/first', or out='RUNS/new'."),
        ("Train with --set pooling=cls --set refit=false.", "Train with pooling='cls' refit=False."),
        ("""--set 'old_classes={"it'"'"'s"=true}'""", """old_classes={"it's": True}"""),
        ("The run's cell 'use --out now' needs --class.", "The run's cell 'use --out now' needs classes=."),
        ("Run: tercet calibrate RUN --accuracy 0.9. Or --task.", "Run: tercet calibrate RUN --accuracy 0.9. Or task=."),
        ("a--b and -- and ---", "a--b and -- and ---"),
    ],
)
def test_options_become_keywords_and_nothing_else_changes(message, rewritten):
    assert with_keywords(message) == rewritten
    assert with_keywords(rewritten) == rewritten  # one error may quote another


def options_in_messages():
    root = Path(tercet.__file__).parent
    for path in root.rglob("*.py"):
        if COMMAND_LINE_ONLY.isdisjoint(path.relative_to(root).parts):
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
                    yield from re.findall(r"(?<![^\s(])--([a-z][a-z0-9-]*)", node.value)


def test_every_option_in_a_message_has_its_keyword():
    functions = [getattr(tercet, name) for name in tercet.__all__ if name.islower()]
    functions += [tercet.Model.predict, tercet.Model.evaluate, tercet.Model.index, tercet.BatchPredictor]
    known = {name for function in functions for name in inspect.signature(function).parameters}
    known |= {*Recipe.model_fields, *Search.model_fields}
    named = set(options_in_messages())
    assert {keyword_of(option) for option in named - {"set", *keywords.IN_OTHER_WORDS}} <= known

    commands = typer.main.get_command(app).commands.values()
    flags = [option for command in commands for option in command.params if getattr(option, "is_flag", False)]
    switches = {name.removeprefix("--") for flag in flags for name in flag.opts + flag.secondary_opts}
    assert {name.removeprefix("no-") for name in named & switches} - set(keywords.IN_OTHER_WORDS) <= SWITCHES


def test_each_interface_gets_its_own_words(in_python, cli, classes_run, tables, capsys):
    with pytest.raises(tercet.TercetError) as raised:
        tercet.match(classes_run, tables / "classes.csv", clusters=True)
    assert str(pickle.loads(pickle.dumps(raised.value))).startswith("clusters=True needs min_score=.")
    warn("Give --overwrite.")
    assert "Give overwrite=True." in capsys.readouterr().err
    assert "--clusters needs --min-score." in cli("match", classes_run, tables / "classes.csv", "--clusters").err
