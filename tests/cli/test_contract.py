"""What holds for every command: its help, `--json`, and every kind of table."""

import itertools
import json
import shutil
from types import SimpleNamespace

import pandas
import polars
import pyarrow as pa
import pytest
import tiny
import typer

import tercet
from tercet import progress
from tercet.cli import options
from tercet.cli.main import app

COMMANDS = typer.main.get_command(app).commands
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
def run(classes_run, tmp_path):
    return shutil.copytree(classes_run, tmp_path / "run")


@pytest.fixture
def printed(cli, run, checkpoint, tmp_path):
    """The one JSON object that a command prints."""

    def call(command, words, kind="csv"):
        table, study = tmp_path / f"rows.{kind}", tmp_path / "study.toml"
        SAVE[kind](pandas.DataFrame(ROWS)[["text", "label"]], table)
        study.write_text(f"[base]\ntrain = {json.dumps(str(table))}\n[variants.plain]\n")
        names = {"run": run, "table": table, "model": checkpoint, "study": study, "out": tmp_path / "out"}
        shutil.rmtree(names["out"], ignore_errors=True)
        done = cli(command, *(word.format(**names) for word in words.split()), "--json")
        assert done.code == 0, done.err
        found = json.loads(done.out.replace(table.name, "TABLE"))
        assert isinstance(found, dict) and found
        return found

    return call


def test_every_command_is_held_to_the_contract():
    assert COMMANDS.keys() == (ON_A_TABLE | OTHERS).keys() | {"serve"}
    assert all(any("--json" in own.opts for own in command.params) for command in COMMANDS.values())
    assert all(set(options.READING) <= {own.name for own in COMMANDS[name].params} for name in ON_A_TABLE)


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
def test_python_takes_tables_in_memory(frame, run, checkpoint, tmp_path):
    def answers(table):
        return (
            tercet.check(table, model=checkpoint, baselines=False)["tasks"]["label"]["classes"],
            tercet.suggest(table, 5, model=checkpoint, label="new").to_pylist(),
            tercet.calibrate(run, table, accuracy=0.6).to_json(),
            tercet.load(run).evaluate(table).to_json(),
            tercet.match(run, table, encoder="own", top_k=1).to_pylist(),
            tercet.report(run, table, out=tmp_path / "page.html").has_texts,
        )

    rows = [{"text": row["text"], "label": row["label"]} for row in ROWS]
    assert answers(kind(rows)) == answers(rows)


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


def test_verbose_prints_the_epochs_that_are_left_out(cli, tables, checkpoint, tmp_path):
    words = "train", tables / "classes.csv", "--model", checkpoint, "--out", tmp_path / "run", "--overwrite"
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
def test_a_usual_mistake_gets_its_remedy(words, remedy, cli, classes_run, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli(*(word.format(run=classes_run, table=tables / "classes.csv") for word in words.split()))
    assert done.code == 2 and remedy in done.err and not list(tmp_path.iterdir())


def test_a_table_that_is_read_twice_is_described_once(cli, classes_run, tables, monkeypatch):
    monkeypatch.chdir(tables)
    done = cli("evaluate", classes_run, tables / "classes.csv", "--against", classes_run)
    assert done.err.count("Read ") == done.err.count("Read classes.csv") == 1


def test_a_mistyped_keyword_is_named(classes_run, checkpoint):
    with pytest.raises(tercet.TercetError, match="Did you mean 'count'"):
        tercet.suggest(ROWS, model=checkpoint, cuont=5)
    with pytest.raises(tercet.TercetError, match="Did you mean 'top_k'"):
        tercet.match(classes_run, ROWS, topk=5)
    with pytest.raises(tercet.TercetError, match="Did you mean 'label'"):
        tercet.load(classes_run).evaluate(ROWS, lable="label")


def test_a_long_prediction_says_how_much_is_left(cli, classes_run, tables, monkeypatch, capsys):
    ticks = itertools.count(step=10)
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: next(ticks)))
    monkeypatch.setattr("tercet.data.tokens.CHUNK_ROWS", 40)
    assert "Predicting: 25%, about 0:30 left." in cli("predict", classes_run, tables / "classes.csv").err
    model, texts = tercet.load(classes_run), ["good film"] * 160
    for call, doing in (model.predict, "Predicting"), (model.embed, "Embedding"):
        call(texts)
        assert f"{doing}: 25%, about 0:30 left." in capsys.readouterr().err
