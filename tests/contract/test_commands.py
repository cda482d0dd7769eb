"""What holds for every command, whatever the run: its help, `--json`, every kind of table, and usual mistakes."""

import itertools
import json
import re
import shutil
import time
from pathlib import Path

import pandas
import polars
import pyarrow as pa
import pytest
import tiny
import typer

import tercet
from contract.tasks import CLASSES
from tercet.cli.main import app

COMMANDS = typer.main.get_command(app).commands
READING = ["--header", "--encoding", "--delimiter", "--quote", "--sheet"]
ROWS = tiny.reviews(60, seed=7)
BRIEF = "--model {model} --set max_steps=2 --set probe=false --out {out}"
# A new command joins one of these. Those of the first answer alike for every kind of table.
ON_A_TABLE = {
    "check": "{table} --model {model} --no-baselines",
    "suggest": "{table} --model {model} --label new --count 5",
    "train": "{table} " + BRIEF,
    "evaluate": "{run} {table}",
    "calibrate": "{run} {table} --accuracy 0.6",
    "report": "{run} {table} --out {out}.html",
    "predict": "{run} {table}",
    "embed": "{run} {table} --out {out}.npy",
    "match": "{run} {table} --encoder own --top-k 1",
}
OTHERS = {
    "example": "{out}",
    "recipes": "",
    "distill": "{run} " + BRIEF,
    "compare": "{study} --seeds 1 " + BRIEF,
    "export": "{run} --out {out}",
}
SAVE = {
    "csv": lambda frame, path: frame.to_csv(path, index=False),
    "tsv.gz": lambda frame, path: frame.to_csv(path, index=False, sep="\t"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


@pytest.fixture
def run(store, tmp_path):
    return shutil.copytree(store.run("classes"), tmp_path / "run")


@pytest.fixture
def encoder(store):
    return store.encoder()


@pytest.fixture
def training_table(store):
    return Path(store.table(CLASSES))


@pytest.fixture
def printed(cli, run, encoder, tmp_path):
    """The one JSON object that a command prints."""

    def call(command, words, kind="csv"):
        table, study = tmp_path / f"rows.{kind}", tmp_path / "study.toml"
        SAVE[kind](pandas.DataFrame(ROWS)[["text", "label"]], table)
        study.write_text(f"[base]\ntrain = {json.dumps(str(table))}\n[variants.plain]\n")
        names = {"run": run, "table": table, "model": encoder, "study": study, "out": tmp_path / "out"}
        shutil.rmtree(names["out"], ignore_errors=True)
        done = cli(command, *(word.format(**names) for word in words.split()), "--json")
        assert done.code == 0, done.err
        found = json.loads(done.out.replace(table.name, "TABLE"))
        assert isinstance(found, dict) and found
        return found

    return call


def test_every_command_is_held_to_the_contract(cli, command_names):
    assert command_names == (ON_A_TABLE | OTHERS).keys() | {"serve"}
    for command in command_names:
        wanted = ["--json", *READING] if command in ON_A_TABLE else ["--json"]
        assert set(wanted) <= set(cli(command, "--help").out.split()), command


@pytest.mark.parametrize("command", OTHERS)
def test_json_is_all_that_is_printed(command, printed):
    printed(command, OTHERS[command])


@pytest.mark.parametrize("command", ON_A_TABLE)
def test_every_kind_of_file_gives_the_same_json(command, printed):
    def plain(found):
        """Less how the file was read, and its line numbers, which count a header."""
        if isinstance(found, dict):
            return {key: plain(value) for key, value in found.items() if key not in ("notes", "where")}
        return list(map(plain, found)) if isinstance(found, list) else found

    first, *others = (plain(printed(command, ON_A_TABLE[command], kind)) for kind in SAVE)
    assert others == [first] * len(others)


@pytest.mark.parametrize("frame", [pandas.DataFrame, polars.DataFrame, pa.Table.from_pylist])
def test_python_takes_tables_in_memory(frame, run, encoder, tmp_path):
    def answers(table):
        return (
            tercet.check(table, model=encoder, baselines=False)["tasks"]["label"]["classes"],
            tercet.suggest(table, 5, model=encoder, label="new").to_pylist(),
            tercet.calibrate(run, table, accuracy=0.6).to_json(),
            tercet.load(run).evaluate(table).to_json(),
            tercet.match(run, table, encoder="own", top_k=1).to_pylist(),
            tercet.report(run, table, out=tmp_path / "page.html").has_texts,
        )

    rows = [{"text": row["text"], "label": row["label"]} for row in ROWS]
    assert answers(frame(rows)) == answers(rows)


def test_predict_prints_its_rows_or_where_they_went(printed, run, tmp_path):
    rows = printed("predict", "{run} {table}")["rows"]
    assert [row["label_prediction"] for row in rows] == tercet.load(run).predict([row["text"] for row in ROWS])
    assert printed("predict", "{run} {table} --out {out}.csv") == {"out": f"{tmp_path / 'out'}.csv", "count": 60}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_names_every_option_in_the_users_words(command, cli):
    done = cli(command, "-h")
    shown = [own for own in COMMANDS[command].params if own.param_type_name == "option" and not own.hidden]
    assert done.code == 0 and all(own.opts[0] in done.out for own in shown)
    assert not any(word in done.out for word in ("None", "<str>", "<int>", "<path>", "TEXT", "INTEGER", "PATH"))


def test_verbose_prints_the_epochs_that_are_left_out(cli, training_table, encoder, tmp_path):
    words = "train", training_table, "--model", encoder, "--out", tmp_path / "new", "--overwrite"
    words += "--set=epochs=7", "--set=refit=true", "--set=batch_size=128"
    full, usual = cli(*words, "--verbose"), cli(*words)
    numbers = [line.split()[1] for line in usual.err.splitlines() if line.startswith("  epoch")]
    assert numbers == ["1:", "2:", "4:", "6:", "7:"]
    assert "epoch 3:" in full.err and "epoch 1:" in full.err.partition("Refit")[2]


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("train {table} --batch-size 8", "--set batch_size=VALUE"),
        ("predict {table} {run}", "before the table"),
        ("evaluate {table} {run}", "before any table"),
        ("suggest {run} {table}", "--model"),
        ("report {table}", "is a file, not a run"),
        ("report missing", "no such folder"),
    ],
)
def test_a_usual_mistake_gets_its_remedy(words, remedy, cli, run, training_table, tmp_path, monkeypatch):
    empty = tmp_path / "empty"
    empty.mkdir()
    monkeypatch.chdir(empty)
    done = cli(*(word.format(run=run, table=training_table) for word in words.split()))
    assert done.code == 2 and remedy in done.err and not list(empty.iterdir())


def test_a_table_that_is_read_twice_is_described_once(cli, run, training_table, monkeypatch):
    monkeypatch.chdir(training_table.parent)
    done = cli("evaluate", run, training_table, "--against", run)
    assert done.err.count("Read ") == done.err.count(f"Read {training_table.name}") == 1


def test_a_mistyped_keyword_is_named(run, encoder):
    with pytest.raises(tercet.TercetError, match="Did you mean 'count'"):
        tercet.suggest(ROWS, model=encoder, cuont=5)
    with pytest.raises(tercet.TercetError, match="Did you mean 'top_k'"):
        tercet.match(run, ROWS, topk=5)
    with pytest.raises(tercet.TercetError, match="Did you mean 'label'"):
        tercet.load(run).evaluate(ROWS, lable="label")


def test_a_long_prediction_says_how_much_is_left(cli, run, tmp_path, monkeypatch, capsys):
    texts = [f"{number}" for number in range(10_000)]  # more than are read at a time
    table = tiny.write_csv(tmp_path / "long.csv", [{"text": text} for text in texts])
    model = tercet.load(run)
    ticks = itertools.count(step=10)
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    left = r": [1-9]\d?%, about \d+:\d\d left\."
    assert re.search(f"Predicting{left}", cli("predict", run, table).err)
    for call, doing in (model.predict, "Predicting"), (model.embed, "Embedding"):
        call(texts)
        assert re.search(doing + left, capsys.readouterr().err)
