"""Verdicts and tables, from folders whose scores are written down here."""

import numpy as np
import pytest
from scipy import stats

from tercet.errors import TercetError
from tercet.metrics.intervals import BLOCKS
from tercet.runs.atomic import write_text
from tercet.runs.manifest import History, Member
from tercet.study.display import Comparison
from tercet.study.folder import RESULT, Index, StudyFolder, Trial, TrialTask, VariantEntry, is_study
from tercet.study.results import open_study

LOW, HIGH = [0.50, 0.51, 0.52], [0.70, 0.71, 0.73]


def study(path, variants, metric="accuracy", other_rows=()):
    """`variants` gives each task's scores by seed. Equal lists of scores are the same trials."""
    folder, entries = StudyFolder(path), {}
    for name, tasks in variants.items():
        trials = {}
        for task, scores in tasks.items():
            for seed, score in enumerate(scores):
                key = f"{task}-{scores}-{seed}"
                trials.setdefault(seed, []).append(key)
                facts = {"scores": {metric: score}, "train_scores": {metric: 0.9}, "trivial": {}, "rows": 1000}
                own = TrialTask(metric=metric, dev_hash=str(name in other_rows), shifts=[0] * BLOCKS, **facts)
                history = History(name="train", tasks=[task], settings={}, rows=600, seconds=2, best_epoch=seed + 1)
                setup = {"model": "m", "device": "cpu", "precision": "fp32", "versions": {}, "seconds": 3}
                members = [Member(tasks=[task], seed=seed, history=[history])]
                trial = Trial(seed=seed, tasks={task: own}, members=members, **setup)
                write_text(folder.place(key) / RESULT, trial.model_dump_json())
        against, published = None if name == "base" else "base", dict.fromkeys(tasks, 0.25)
        entries[name] = VariantEntry(against=against, recipe={}, tasks=list(tasks), trials=trials, published=published)
    folder.begin(Index(name="s", seeds=[0, 1, 2], baseline="base", variants=entries))
    return open_study(path)


def test_the_figures_of_a_variant(tmp_path):
    result = study(tmp_path, {"base": {"a": LOW, "b": LOW}, "v": {"a": HIGH, "b": LOW}})
    variant, welch = result.variants["v"], stats.ttest_ind(HIGH, LOW, equal_var=False)
    a, b, overall = variant.outcomes().values()
    assert (a.mean, a.spread, a.best_epoch, a.train) == pytest.approx((np.mean(HIGH), np.std(HIGH, ddof=1), 2, 0.9))
    assert (*a.interval, a.p) == pytest.approx((*welch.confidence_interval(), 2 * welch.pvalue))
    assert (a.verdict, b.verdict, b.note, b.difference) == ("better", "cannot tell", "the same runs", 0)
    assert overall.interval == pytest.approx(np.array(a.interval) / 2)
    assert (overall.difference, overall.published) == pytest.approx((a.difference / 2, 0.25))
    assert (variant.seconds, variant.rows_per_second, result.comparisons) == (6, 300, 2)
    assert result.variants["base"].tasks["a"].verdict is None


@pytest.mark.parametrize(("metric", "verdict"), [("pearson", "worse"), ("mae", "better")])
def test_the_verdict_follows_the_metrics_direction(tmp_path, metric, verdict):
    assert study(tmp_path, {"base": {"a": HIGH}, "v": {"a": LOW}}, metric).variants["v"].tasks["a"].verdict == verdict


def test_the_verdict_allows_for_the_number_of_comparisons(tmp_path):
    variants = {"base": {"a": LOW}, "v": {"a": [0.53, 0.54, 0.55]}}
    assert study(tmp_path / "one", variants).variants["v"].tasks["a"].verdict == "better"
    variants |= {f"idle-{n}": {"a": [0.50, 0.51, 0.52 + n / 1000]} for n in range(1, 10)}
    outcome = study(tmp_path / "ten", variants).variants["v"].tasks["a"]
    assert (outcome.verdict, outcome.note) == ("cannot tell", "one of 10 comparisons")


def test_what_cannot_be_paired_says_why(tmp_path):
    variants = {
        "base": {"a": LOW},
        "moved": {"a": HIGH},
        "once": {"a": [0.99]},
        "more": {"a": [0.8, 0.81, 0.82], "b": LOW},
    }
    found = study(tmp_path, variants, other_rows=["moved"]).variants
    moved, once, more = found["moved"].tasks["a"], found["once"].tasks["a"], found["more"]
    assert (moved.verdict, moved.note, moved.difference) == ("cannot tell", "the dev rows differ", None)
    assert (once.verdict, once.note, once.interval, once.spread) == ("cannot tell", "one seed", None, None)
    assert (more.tasks["b"].note, more.overall.note) == ("base has no such task", "over a")
    assert more.overall.difference == pytest.approx(0.3)


def test_names_stay_text_in_the_terminal_and_in_markdown(tmp_path, capsys):
    name = "[red]a|b<i>\x1b"
    result = Comparison(**vars(study(tmp_path, {"base": {"a": LOW}, name: {"a": HIGH}})))
    result.show()
    assert "[red]a|b<i>\\x1b  0.713  0.015" in capsys.readouterr().out
    assert r"| \[red\]a\|b\<i\>\\x1b | 0.713 | 0.015 | 0.250 | 0.900 | 2 | +0.203 |" in result.markdown()


def test_a_folder_that_is_no_study(tmp_path):
    assert not is_study(tmp_path)
    with pytest.raises(TercetError, match="has no study.json"):
        open_study(tmp_path)
