import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tiny
import torch.nn.functional as F
from safetensors.numpy import load_file, save_file

import tercet
from tercet.data.tokens import Tokenise
from tercet.study import trials as study_data
from tercet.study.folder import StudyFolder
from tercet.study.results import open_study
from tercet.study.trials import Trials

BRIEF = tiny.QUICK | {"epochs": 1, "max_steps": 2}


@pytest.fixture
def trained(monkeypatch):
    """The (variant, seed, tasks) of every encoder that is trained."""
    calls, train = [], Trials.train
    monkeypatch.setattr(
        Trials, "train", lambda self, job, w: calls.append((job.variant, job.seed, *job.tasks)) or train(self, job, w)
    )
    return calls


@pytest.fixture
def compare(checkpoint, tables, tmp_path):
    def run(variants, base=None, **keys):
        base = BRIEF | {"model": checkpoint} | (base or {"train": str(tables / "classes.csv")})
        return tercet.compare({"base": base, "variants": variants}, **{"seeds": 1, "out": tmp_path / "study"} | keys)

    return run


def test_learning_is_better_than_not_learning(compare, tables):
    variants = {"idle": {"learning_rate": 1e-9, "max_steps": 1, "probe": False}, "taught": {"epochs": 6}}
    result = compare(variants, {"train": str(tables / "classes.csv"), "max_steps": None, "dev_fraction": 0.4}, seeds=3)
    taught = result.variants["taught"]
    assert taught.tasks["label"].verdict == "better"
    assert len({run.task("label").dev_hash for v in result.variants.values() for run in v.runs}) == 1
    assert len({tuple(run.losses("label")) for run in taught.runs}) == 3
    (key,) = taught.runs[0].trials
    saved = load_file(result.folder / "trials" / key / "dev.safetensors")
    assert (saved["label.outputs"].argmax(1) == saved["label.targets"]).mean() == taught.tasks["label"].scores[0]
    assert not list(result.folder.rglob("member-*"))
    assert json.loads((result.folder / "summary.json").read_text()) == json.loads(json.dumps(result.to_json()))


def test_an_unchanged_encoder_is_trained_once_and_is_what_train_gives(compare, trained, tables, fit, monkeypatch):
    loads, reads, load, tokenise = [], [], study_data.load_tasks, Tokenise.__call__
    monkeypatch.setattr(study_data, "load_tasks", lambda recipe: loads.append(1) or load(recipe))
    monkeypatch.setattr(Tokenise, "__call__", lambda s, t, r: reads.append((t.digest(), r)) or tokenise(s, t, r))
    base = {"tasks": tiny.three_tasks(tables), "groups": "apart"}
    variants = {"base": {}, "again": {"weight_decay": 0.01}, "l1": {"tasks.similarity.loss": "l1"}}
    result = compare(variants, base | {"weight_decay": 0.01}, seeds=[5])
    assert trained == [*(("base", 5, task) for task in base["tasks"]), ("l1", 5, "similarity")]
    assert (len(loads), len(reads)) == (3, len(set(reads)))

    keys = BRIEF | {"seed": 5, "data_seed": 0, "refit": False, "weight_decay": 0.01, "tasks.similarity.loss": "l1"}
    whole = fit(tercet.Recipe(**base), **keys).run
    for key, trial in result.variants["l1"].runs[0].trials.items():
        ((task, _),) = trial.tasks.items()
        saved = load_file(result.folder / "trials" / key / "dev.safetensors")
        np.testing.assert_array_equal(saved[f"{task}.outputs"], whole.rows(task)["outputs"])


def test_it_resumes_but_never_from_other_settings_data_or_weights(compare, trained, checkpoint, tmp_path):
    model = shutil.copytree(checkpoint, tmp_path / "model")
    base = {"train": str(tiny.write_csv(tmp_path / "t.csv", tiny.reviews(), ["text", "label"])), "model": str(model)}

    def newly(**keys):
        trained.clear()
        compare({"base": {}}, base, **keys)
        return [seed for _, seed, _ in trained]

    assert [newly(), newly(), newly(seeds=2), newly(clip=0.5), newly()] == [[0], [], [1], [0], []]
    rows = tiny.reviews()
    rows[7]["text"] += " again"
    tiny.write_csv(tmp_path / "t.csv", rows, ["text", "label"])
    assert newly() == [0]
    save_file({k: v * 0.9 for k, v in load_file(model / "model.safetensors").items()}, model / "model.safetensors")
    assert [newly(), newly(weights=True), newly(weights=True)] == [[0], [0], []]
    (kept,) = (tmp_path / "study").glob("trials/*/run")
    assert tercet.load(kept).predict(["good soup"])[0] in tiny.WORDS


def test_a_python_loss_is_never_reused_and_a_failure_stops_nothing(compare, trained):
    def broken(outputs, targets):
        raise RuntimeError("no such luck")

    mine = {"loss": lambda outputs, targets: F.cross_entropy(outputs, targets, reduction="none")}
    variants = {"base": {}, "broken": {"loss": broken}, "mine": mine}
    result = compare(variants)
    counts = {name: (v["runs"], v["failed"]) for name, v in result.to_json()["variants"].items()}
    assert counts == {"base": (1, 0), "broken": (0, 1), "mine": (1, 0)}
    assert "Failed: broken, seed 0: RuntimeError: no such luck" in result.markdown()
    trained.clear()
    assert not compare(variants | {"broken": mine}).variants["broken"].failures
    assert [variant for variant, *_ in trained] == ["broken", "mine"]


def test_an_interrupted_study_can_be_read_and_goes_on(compare, trained, tmp_path):
    def stop(outputs, targets):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compare({"base": {}, "v": {"loss": stop}})
    assert [(len(v.runs), v.pending) for v in open_study(tmp_path / "study").variants.values()] == [(1, 0), (0, 1)]
    compare({"base": {}, "v": {"clip": 0.5}})
    assert [variant for variant, *_ in trained] == ["base", "v", "v"]


def test_other_dev_rows_are_not_paired_and_ensembles_share_no_seed(compare):
    rows = [{"text": row["text"], "label": row["label"]} for row in tiny.reviews()]
    result = compare({"base": {}, "resplit": {"data_seed": 1}, "pair": {"seeds": 2}}, {"train": rows}, seeds=2)
    assert result.variants["resplit"].tasks["label"].note == "the dev rows differ"
    assert [[m.seed for m in run.trial("label").members] for run in result.variants["pair"].runs] == [[0, 1], [2, 3]]
    assert not any(rows[0]["text"] in path.read_text() for path in result.folder.rglob("*.json"))


@pytest.mark.parametrize(
    ("last", "message"),
    [
        ({"freeze": True, "smart": "noise"}, "smart acts on the encoder"),
        ({"train": "absent.csv"}, "absent.csv"),
        ({"published": {"lable": 0.5}}, "Did you mean 'label'"),
    ],
)
def test_nonsense_is_refused_before_any_training(compare, trained, tmp_path, last, message):
    with pytest.raises(tercet.TercetError, match=f"Variant 'last': .*{message}"):
        compare({"base": {}, "last": last})
    assert not trained
    assert not (tmp_path / "study").exists()


def test_a_folder_in_use_or_with_other_work_is_refused(compare, tmp_path):
    with StudyFolder(tmp_path / "study").locked(), pytest.raises(tercet.TercetError, match="Another process"):
        compare({"base": {}})
    (tmp_path / "summary.md").write_text("mine")
    with pytest.raises(tercet.TercetError, match="not part of a study"):
        compare({"base": {}}, out=tmp_path)
    assert (tmp_path / "summary.md").read_text() == "mine"


def test_two_ranks_share_the_runs_and_one_prints(compare, checkpoint, tables, tmp_path):
    keys = BRIEF | {"model": checkpoint, "train": str(tables / "classes.csv"), "seeds": 2}
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    (tmp_path / "s.toml").write_text("\n".join([*lines, "[variants.base]", "[variants.v]", "clip = 0.5"]))
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--rdzv-backend=c10d"]
    launch += ["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [*launch, "-m", "tercet", "compare", "s.toml", "--json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("[2/2]") == 1
    spread, alone = open_study(tmp_path / "runs/s"), compare({"base": {}, "v": {"clip": 0.5}}, seeds=2)
    for name, variant in json.loads(done.stdout)["variants"].items():
        assert variant["trials"] == alone.to_json()["variants"][name]["trials"]
        assert spread.variants[name].runs[1].losses("label") == alone.variants[name].runs[1].losses("label")
