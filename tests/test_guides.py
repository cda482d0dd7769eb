"""The README's and the guides' commands and Python, as the pages give them, with a tiny encoder and no network."""

import csv
import json
import re
import shlex
import sys
import tempfile
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

import course
import pyarrow.parquet as pq
import pytest
import tiny
import torch
import transformers
from fastapi.testclient import TestClient

import tercet
from tercet.checkpoints.language import ENGLISH
from tercet.recipe.load import BUNDLED

ROOT = Path(__file__).parent.parent
GUIDES = ROOT / "docs" / "guides"


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def words(text):
    return re.findall(r"\w+", text.lower())


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    """A word's vector leans to its tickets' topics, which stands in for pretraining: `calibrate` must prove 90%."""
    example, topics = BUNDLED / "example", defaultdict(Counter)
    for row in rows(example / "tickets.csv") + rows(example / "last-week.csv"):
        for word in words(row["ticket"]):
            topics[word][row["topic"]] += 1
    known = sorted({word for file in example.iterdir() for word in words(file.read_text("utf-8"))})
    vocabulary = {word: index for index, word in enumerate(dict.fromkeys([*tiny.VOCABULARY, *known]))}

    folder = tmp_path_factory.mktemp("encoder")
    tiny.save_sentence_model(folder)
    model = transformers.BertModel(transformers.BertConfig.from_pretrained(folder, vocab_size=len(vocabulary)))
    directions = defaultdict(lambda: torch.randn(model.config.hidden_size))
    for word, counts in topics.items():
        leaning = sum(directions[topic] * count for topic, count in counts.items())
        model.embeddings.word_embeddings.weight.data[vocabulary[word]] += leaning / counts.total()
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(folder)
    return folder


@pytest.fixture
def follow(encoder, cli, tmp_path, monkeypatch):
    """Do what a page says, in order. Gives its Python's names, and the server's answers as `answers`."""
    clients, running = [], ExitStack()

    def serve(app, host, port, *_):
        clients.append(running.enter_context(TestClient(app, base_url=f"http://{host}:{port}")))

    monkeypatch.setattr("tercet.serving.server.run_until_stopped", serve)

    def enter(folder):
        monkeypatch.chdir(folder)
        course.write_files(Path("data"))
        for name in map(Path, [ENGLISH[False], "google-bert/bert-base-uncased"]):  # a folder wins over the hub's name
            name.parent.mkdir()
            name.symlink_to(encoder)

    def shell(line, answers):
        match shlex.split(line, comments=True):
            case ["tercet", *arguments, "||", "echo", _]:  # a gate that is meant to stop the job
                done = cli(*arguments)
                assert done.code == 1, (line, done.out, done.err)
            case ["tercet", *arguments]:
                brief = ["--set=max_steps=2", "--set=epochs=1"] if "--data" in arguments else []  # the reports' runs
                if "july.csv" in arguments:  # the tiny encoder hardly moves in so few steps, so its head must
                    brief = ["--set=head_learning_rate=0.1"]
                done = cli(*arguments, *brief)
                assert done.code == 0, (line, done.err)
            case ["cd", folder]:
                enter(folder)
            case ["curl", url, "-d", body]:
                assert url.startswith(f"localhost:{clients[-1].base_url.port}/")
                answers.append(clients[-1].post(f"http://{url}", content=body).raise_for_status().json())
            case ["export", *settings]:
                for setting in settings:
                    monkeypatch.setenv(*setting.split("="))
            case ["head" | "grep", _, file]:
                assert Path(file).is_file()
            case other:
                assert other[0] in ("make", "pip"), f"Nothing tests this line: {line}"

    def read(page):
        names = {"answers": []}
        enter(tmp_path)
        for language, code in re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.DOTALL):
            if language == "python":
                exec(code, names)
            elif language == "sh":
                for line in code.replace("\\\n", "").splitlines():
                    shell(line, names["answers"])
        return names

    with running:
        yield read


def test_no_guide_is_left_out():
    assert {f"test_{page.stem.replace('-', '_')}" for page in GUIDES.iterdir()} <= set(globals())


def test_readme(follow):
    assert follow(ROOT / "README.md")["model"].labels() == ["account", "billing", "bug", "delivery"]


def test_tickets(follow):
    billed, hiring = follow(GUIDES / "tickets.md")["answers"]
    assert (billed[0]["label"], billed[0]["abstain"]) == ("billing", False)
    assert "abstain" in hiring[0]
    assert len(rows(Path("routed.csv"))) == len(rows(Path("inbox.csv")))


def test_rare_class(follow):
    follow(GUIDES / "rare-class.md")
    model = tercet.load("runs/bugs")
    promise = model.task().rule.classes["bug"]
    assert promise.recall_bound >= 0.9
    flagged = [row["topic_prediction"] == "bug" for row in rows(Path("flagged.csv"))]
    assert len(flagged) == 25 and sum(flagged) >= 0.9 * 25
    assert model.evaluate("held-out.csv").tasks["topic"].per_class["bug"]["precision"] > 0.5  # it does not flag all
    with pytest.raises(tercet.TercetError, match="at least 63 rows of that class"):
        tercet.calibrate(model, "held-out.csv", classes="bug", min_recall=0.95)


def test_monthly(follow):
    follow(GUIDES / "monthly.md")
    deployed = tercet.load("router")
    assert deployed.labels() == ["account", "billing", "bug", "delivery"]
    assert deployed.task().rule.bound >= 0.9
    texts = [row["ticket"] for row in rows(Path("last-week.csv"))]
    assert deployed.predict(texts) == tercet.load("runs/june").predict(texts)
    gate = tercet.load("runs/july").evaluate("last-week.csv", against="router").tasks["topic"].against
    assert {entry["label"] for entry in gate["worse_classes"][:2]} == {"account", "billing"}


def test_search(follow):
    (hits,) = follow(GUIDES / "search.md")["answers"]
    assert [hit["text"] for hit in hits] == [rows(Path("faq.csv"))[hit["row"] - 1]["answer"] for hit in hits]
    assert len(hits) == 3
    found = rows(Path("found.csv"))
    assert [row["text_1"] for row in found] == [row["question"] for row in rows(Path("asked.csv"))]
    assert {row["text_2"] for row in found} <= {row["answer"] for row in rows(Path("faq.csv"))}
    assert {row["keep"] for row in rows(Path("grouped.csv"))} == {"true", "false"}


def test_research(follow):
    result = follow(GUIDES / "research.md")["result"]
    assert [len(variant.runs) for variant in result.variants.values()] == [3, 3, 3]
    summary = json.loads(Path("runs/small/summary.json").read_text())
    assert {name: list(own["tasks"]) for name, own in summary["variants"].items()} == {
        "mean-pooling": ["sts"],
        "cosine": ["sts"],
    }


def test_notebook(follow):
    names = follow(GUIDES / "notebook.md")
    assert set(names["week"]["guess"]) == set(names["tickets"]["topic"])
    assert Path("runs/notebook/report.html").is_file()


@pytest.fixture
def local_engines(monkeypatch):
    """A home in which Ray finds that it is on no cloud, and so asks no metadata address. Sockets need it short."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
        monkeypatch.setenv("HOME", home)
        monkeypatch.setenv("RAY_TMPDIR", home)
        monkeypatch.setenv("RAY_ADDRESS", "local")  # never a cluster that is running already
        monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)  # as in an activated environment
        yield


@pytest.mark.engines
def test_bulk(follow, local_engines):
    inbox = follow(GUIDES / "bulk.md")["inbox"]
    model = tercet.load("runs/tickets")
    wanted = model.predict(inbox, top_k=2)
    assert wanted[1] is None and len({best[0][0] for best in wanted if best}) == 4
    for folder in "by-spark", "by-ray", "by-arrow":
        found = pq.read_table(folder).sort_by("id").to_pydict()
        assert found["id"] == list(inbox["id"])
        assert found["topic_prediction"] == [best and best[0][0] for best in wanted]
        assert found["topic_confidence"] == pytest.approx([best and best[0][1] for best in wanted], abs=1e-4)
        assert len(list(Path(folder).glob("*.parquet"))) >= 2  # the work was shared out
    second = pq.read_table("by-ray").sort_by("id")["topic_top2"].to_pylist()
    assert second == [best and best[1][0] for best in wanted]
