"""Every probability that Tercet states, against how often it holds on simulated tables whose truth is known.

    python benchmarks/probabilities.py [SECTION ...] [--tries N] [--quick]

A section is a function in SECTIONS. It takes a random generator, the number of tries and whether to run only its
quick cases, and yields a `Claim` for each case. The test suite runs every section's quick cases.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.stats import binom

from tercet.console import err
from tercet.data.identity import first_copies
from tercet.data.task_types import Multiclass, Multilabel, Regression, Retrieval
from tercet.errors import TercetError
from tercet.evaluation.abstention import HeldOut
from tercet.evaluation.rules import find_rule
from tercet.inference.predictor import Predictions
from tercet.metrics.abstention import RISK
from tercet.metrics.class_falls import class_cells, class_falls
from tercet.metrics.drift import MOVED, STEADY, compare
from tercet.metrics.intervals import Difference, Groups, Sample, interval, score_interval
from tercet.metrics.rule import Goal
from tercet.metrics.scores import metric, right_rows
from tercet.runs.manifest import Task

TRUTH_ROWS = 200_000


@dataclass
class Claim:
    """How often something that Tercet stated was wrong."""

    case: str
    wrong: int
    stated: int  # the tries in which Tercet stated it at all
    tries: int
    allowed: float  # the share that may be wrong

    @property
    def refuted(self) -> bool:
        """Whether it was wrong more often than is allowed, beyond the luck of so few tries."""
        return binom.sf(self.wrong - 1, self.stated, self.allowed) < 0.01

    def __str__(self) -> str:
        share = f"{self.wrong / self.stated:.1%}" if self.stated else "-"
        said = f"stated in {self.stated:>4} of {self.tries}, wrong in {share:>5} (at most {self.allowed:.0%})"
        return f"{self.case:<64} {said}{'  REFUTED' if self.refuted else ''}"


@dataclass(frozen=True)
class World:
    """Where tables come from. A group's rows share their label, and most of what makes them hard."""

    kind: str = "classes"  # or "labels", "scores" or "search"
    rows: int = 200
    shares: tuple[float, ...] = (0.5, 0.5)  # of each class or label
    skill: float = 2.0  # how far a model's outputs lean to the truth, in standard deviations of their noise
    copies: float = 0.0  # the mean number of further rows in a group; sizes are geometric, so a few are large
    flood: float = 0.0  # the share of the groups that have the last class, beyond what the model expects

    @property
    def type(self):
        names = list(map(str, range(len(self.shares))))
        types = {"classes": Multiclass(names), "labels": Multilabel(names), "scores": Regression()}
        return (types | {"search": Retrieval()})[self.kind]

    def draw(self, random, models=1):
        """A table's targets and groups, and the outputs of so many models, which are equally good."""
        groups = np.repeat(np.arange(self.rows), random.geometric(1 / (1 + self.copies), self.rows))[: self.rows]
        shape = (groups[-1] + 1, self.type.size)
        hard = random.normal(size=shape)

        def noise():
            own = 0.7 * hard + 0.68 * random.normal(size=shape)
            return own[groups] + 0.2 * random.normal(size=(self.rows, shape[1]))

        if self.kind == "search":  # a query's answers have ranks next to each other
            nth = np.arange(self.rows) - np.searchsorted(groups, groups)
            ranks = [np.ceil(np.exp(1.5 * noise()[:, 0] + 2.5 - self.skill)) + nth for _ in range(models)]
            return groups, groups, [own[:, None] for own in ranks]
        if self.kind == "scores":  # some texts are much harder than others
            targets = random.normal(size=shape[0])[groups]
            scale = np.exp(0.3 * random.normal(size=(shape[0], 1)))[groups] / self.skill
            return targets, groups, [targets[:, None] + scale * noise() for _ in range(models)]
        shares = np.array(self.shares)
        if self.kind == "labels":
            targets = (random.random(shape) < shares).astype(np.float32)[groups]
            lean = self.skill * (targets - 0.5) + np.log(shares / (1 - shares)) / self.skill
        else:
            chances = (1 - self.flood) * shares / shares.sum()
            chances[-1] += self.flood
            targets = random.choice(len(shares), shape[0], p=chances)[groups]
            lean = self.skill * self.type.soft_targets(targets) + np.log(shares) / self.skill
        return targets, groups, [lean + noise() for _ in range(models)]

    def truth(self, random, name):
        """The score on very many rows."""
        targets, _, (outputs,) = replace(self, rows=TRUTH_ROWS // max(1, len(self.shares) // 20)).draw(random)
        return metric(self.type, name, outputs, targets)


THREE_POSITIVES = World(rows=60, shares=(0.95, 0.05))
RARE = World(rows=200, shares=(0.95, 0.05))
MANY = World(rows=200, shares=(1,) * 77, skill=3.5)
LABELS = World("labels", shares=(0.4, 0.2, 0.1, 0.05, 0.05))
SEARCH = World("search", rows=300, copies=2)
# Each has its name, its world, its metrics, and whether the first metric is among the quick cases.
CASES = [
    ("20 rows", World(rows=20), ["accuracy", "macro_f1", "auc"], False),
    ("30 rows, nearly all right", World(rows=30, skill=3.6), ["accuracy", "macro_f1", "mcc"], True),
    ("200 rows", World(), ["accuracy", "macro_f1", "mcc", "auc"], False),
    ("200 rows in groups of 4", World(copies=3), ["accuracy", "macro_f1", "mcc", "auc"], True),
    ("100 rows in groups of 8", World(rows=100, copies=7), ["accuracy", "macro_f1"], False),
    ("3 positives in 60", THREE_POSITIVES, ["macro_f1", "mcc", "auc"], True),
    ("10 positives in 200", RARE, ["macro_f1", "mcc", "auc"], False),
    ("5% positive, 600 rows in groups of 3", replace(RARE, rows=600, copies=2), ["macro_f1", "auc"], False),
    ("77 classes, 200 rows", MANY, ["macro_f1", "accuracy"], False),
    ("77 classes, 700 rows", replace(MANY, rows=700), ["macro_f1"], False),
    ("20 unequal classes, 600 rows", World(rows=600, shares=tuple(1 / np.arange(1, 21))), ["macro_f1"], False),
    ("5 labels, 200 rows", LABELS, ["micro_f1", "macro_f1", "exact_match"], False),
    ("5 labels, 400 rows in groups of 3", replace(LABELS, rows=400, copies=2), ["micro_f1", "macro_f1"], False),
    ("scores, 20 rows", World("scores", rows=20), ["pearson", "spearman", "mae", "rmse"], False),
    ("scores, 200 rows in groups of 4", World("scores", copies=3), ["pearson", "spearman", "mae", "rmse"], False),
    ("a search, 100 queries with 3 answers", SEARCH, ["ndcg@10", "mrr@10"], True),
    ("a search, 20 queries", World("search", rows=20), ["mrr@10", "recall@10"], False),
]


def cases(quick):
    for case, world, names, is_quick in CASES:
        if is_quick or not quick:
            yield from ((f"{case}: {name}", world, name) for name in (names[:1] if quick else names))


def intervals(random, tries, quick):
    """A 95% interval misses the score on new rows."""
    for case, world, name in cases(quick):
        truth = world.truth(random, name)
        missed = []
        for _ in range(tries):
            targets, groups, (outputs,) = world.draw(random)
            if ends := score_interval(world.type, name, outputs, targets, groups):
                missed.append(not ends[0] <= truth <= ends[1])
        yield Claim(case, sum(missed), len(missed), tries, 0.08)


def verdicts(random, tries, quick):
    """`evaluate --against` calls one of two equal models better."""
    for case, world, name in cases(quick):
        false = 0
        for _ in range(tries):
            targets, groups, sides = world.draw(random, 2)
            difference = Difference.of(name, *((world.type, outputs, targets) for outputs in sides), groups)
            false += abs(difference.value) > difference.reach
        yield Claim(case, false, tries, tries, 0.07)


def gates(random, tries, quick):
    """`--fail-if-worse` fails one of two equal models, by its main metric or by any class."""
    for case, world, (name, *_), is_quick in CASES:
        task_type = world.type
        if not task_type.labels or (quick and not is_quick):
            continue
        false = 0
        for _ in range(tries):
            targets, groups, sides = world.draw(random, 2)
            difference = Difference.of(name, *((task_type, outputs, targets) for outputs in sides), groups)
            given = [targets, *map(task_type.decode, sides)]
            cells = [class_cells(task_type, own, np.arange(task_type.size)) for own in given]
            false += difference.value < -difference.reach or np.any(class_falls(*cells, groups))
        yield Claim(f"{case}: {name}", false, tries, tries, 0.07)


def studies(random, tries, quick):
    """`compare` calls one of two equal recipes better, with three seeds each. A recipe's seeds share its luck."""
    for case, world, (name, *_), is_quick in CASES:
        if world.rows > 300 or (quick and not (is_quick and world.copies > 2)):
            continue
        false = 0
        for _ in range(tries):
            targets, keys, draws = world.draw(random, 8)
            groups = Groups.of(world.type, targets, keys)
            samples = []
            for usual, *others in (draws[:4], draws[4:]):
                # Each seed answers a quarter of the groups in its own way.
                runs = [np.where(random.random((len(groups), 1))[keys] < 0.25, own, usual) for own in others]
                scores = [metric(world.type, name, outputs, targets) for outputs in runs]
                shifts = [groups.shifts(name, outputs) for outputs in runs]
                samples.append(Sample(np.array(scores), np.array(shifts), groups.effective, groups.flip(name)))
            false += interval(*samples).p < 0.05
        yield Claim(f"{case}: {name}", false, tries, tries, 0.07)


SKEWED = World(rows=1500, shares=tuple(1 / np.arange(1, 21)), skill=3.0)
# Each has its name, its world, the goal, and whether it is among the quick cases.
PROMISES = [
    ("80 rows", World(rows=80, skill=3.0), Goal(accuracy=0.9), False),
    ("600 rows in groups of 4", World(rows=600, copies=3), Goal(accuracy=0.9), True),
    ("77 classes, 700 rows", replace(MANY, rows=700), Goal(accuracy=0.9), False),
    ("5 labels, 600 rows in groups of 3", replace(LABELS, rows=600, copies=2, skill=3), Goal(accuracy=0.8), False),
    ("80 rows", World(rows=80), Goal(min_recall=0.9, classes=["1"]), False),
    ("5% positive, 1,000 rows", replace(RARE, rows=1000), Goal(min_recall=0.9, classes=["1"]), True),
    (
        "5% positive, 3,000 rows in groups of 4",
        replace(RARE, rows=3000, copies=3),
        Goal(min_recall=0.8, classes=["1"]),
        False,
    ),
    ("20 unequal classes", SKEWED, Goal(min_recall=0.9, classes=["1", "5"]), False),
    ("5 labels, 900 rows in groups of 3", replace(LABELS, rows=900, copies=2), Goal(min_recall=0.9), False),
    ("80 rows", World(rows=80), Goal(min_precision=0.7, classes=["1"]), False),
    ("600 rows in groups of 4", World(rows=600, copies=3), Goal(min_precision=0.8, classes=["1"]), True),
    ("5% positive, 2,000 rows", replace(RARE, rows=2000), Goal(min_precision=0.5, classes=["1"]), False),
    ("20 unequal classes", SKEWED, Goal(min_precision=0.8, classes=["1", "5"]), False),
    ("5 labels, 900 rows in groups of 3", replace(LABELS, rows=900, copies=2), Goal(min_precision=0.7), False),
    ("600 rows", World(rows=600), Goal(min_precision=0.9, classes=["0", "1"]), False),
    ("600 rows", World(rows=600), Goal(min_recall=0.75, min_precision=0.8, classes=["1"]), False),
    ("600 rows", World(rows=600), Goal(accuracy=0.9, min_recall=0.6, classes=["1"]), False),
]


def broken(task, outputs, targets):
    """For each promise of a task's rule, whether these rows break it."""
    rule = task.rule
    answered = ~Predictions.of(task, outputs).abstains
    given = task.type.decode(outputs)
    if rule.target:
        yield right_rows(task.type, outputs, targets)[answered].mean() < rule.target
    for place in map(task.type.labels.index, rule.classes):
        flagged = task.type.has(given, place) & answered
        truth = task.type.has(targets, place)
        yield flagged[truth].mean() < (rule.min_recall or 0) or truth[flagged].mean() < (rule.min_precision or 0)


def promises(random, tries, quick):
    """A promise of `calibrate` is broken on new rows. Each class's promise counts as one."""
    for case, world, goal, is_quick in PROMISES:
        if quick and not is_quick:
            continue
        task = Task(name="task", text=["text"], label="label", type=world.type, metric="macro_f1", max_length=1)
        new_targets, _, (new,) = replace(world, rows=40_000, copies=0).draw(random)
        found = []
        for _ in range(tries):
            targets, groups, (outputs,) = world.draw(random)
            with suppress(TercetError), err.capture():  # a goal that cannot be proven is no promise
                rule = find_rule(HeldOut(task, outputs, None, targets, groups), goal)
                found += broken(task.under(rule), new, new_targets)
        each = (goal.accuracy is not None) + goal.for_classes * len(goal.classes or world.shares)
        yield Claim(f"{case}: {goal}", sum(found), len(found), tries * each, RISK)


# Each has its name, the world of its dev rows, the rows of the new table, and whether it is a quick case.
DRIFT_CASES = [
    ("28 dev rows, 100 new", World(rows=28), 100, True),
    ("200 dev rows, 30 new", World(), 30, False),
    ("200 dev rows, 1,000 new", World(), 1000, False),
    ("1,000 dev rows, 5,000 new", World(rows=1000), 5000, False),
    ("400 dev rows in groups of 4, 2,000 new", World(rows=400, copies=3), 2000, True),
    ("5% positive, 400 dev rows, 2,000 new", replace(RARE, rows=400), 2000, True),
    ("77 classes, 700 dev rows, 2,000 new", replace(MANY, rows=700), 2000, False),
    ("5 labels, 200 dev rows, 1,000 new", LABELS, 1000, False),
    ("scores, 200 dev rows, 1,000 new", World("scores"), 1000, False),
]
# How much more novel the text of a new topic is, in standard deviations. That is an AUROC of .96.
NEW_TOPIC = 2.5


def drift_verdict(random, dev, new, new_topics=0.0):
    """On tables from two worlds, with a share of the new one's groups on topics that the model has not learnt."""
    sides = []
    for world, share in ((dev, 0.0), (new, new_topics)):
        _, groups, (outputs,) = world.draw(random)
        once = outputs[first_copies(groups)]
        novelty = random.normal(size=len(once)) + NEW_TOPIC * (random.random(len(once)) < share)
        sides.append(world.type.usual_answers(once) | {"usual_novelty": novelty})
    return compare(*sides, dev.type.labels).verdict


def drift(random, tries, quick):
    """`report` says that unchanged data have moved."""
    for case, world, rows, is_quick in DRIFT_CASES:
        if is_quick or not quick:
            said = [drift_verdict(random, world, replace(world, rows=rows)) for _ in range(tries)]
            yield Claim(f"{case} (steady: {said.count(STEADY) / tries:.0%})", said.count(MOVED), tries, tries, 0.03)


def all_clears(random, tries, quick):
    """`report` gives an all-clear though 15% of the texts are new topics. In brackets, how often it says `moved`."""
    for case, world, rows, is_quick in DRIFT_CASES:
        if is_quick or not quick:
            said = [drift_verdict(random, world, replace(world, rows=rows), 0.15) for _ in range(tries)]
            yield Claim(f"{case} (moved: {said.count(MOVED) / tries:.0%})", said.count(STEADY), tries, tries, 0.05)


def class_shifts(random, tries, quick):
    """`report` gives an all-clear though half of the texts are replaced by those of one class."""
    for case, world, rows, is_quick in DRIFT_CASES:
        if world.kind == "classes" and (is_quick or not quick):
            said = [drift_verdict(random, world, replace(world, rows=rows, flood=0.5)) for _ in range(tries)]
            yield Claim(f"{case} (moved: {said.count(MOVED) / tries:.0%})", said.count(STEADY), tries, tries, 0.05)


SECTIONS: dict[str, Callable[[np.random.Generator, int, bool], Iterator[Claim]]] = {
    "intervals": intervals,
    "verdicts": verdicts,
    "gates": gates,
    "studies": studies,
    "promises": promises,
    "drift": drift,
    "all-clears": all_clears,
    "class-shifts": class_shifts,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sections", nargs="*", help=f"Any of {', '.join(SECTIONS)}. Default: all.")
    parser.add_argument("--tries", type=int, default=400)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--quick", action="store_true")
    arguments = parser.parse_args()
    refuted = False
    for name in arguments.sections or SECTIONS:
        print(f"\n{name}: {SECTIONS[name].__doc__}")
        for claim in SECTIONS[name](np.random.default_rng(arguments.seed), arguments.tries, arguments.quick):
            print(f"  {claim}", flush=True)
            refuted |= claim.refuted
    sys.exit(int(refuted))


if __name__ == "__main__":
    main()
