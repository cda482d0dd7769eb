"""Several annotators, empty answers and rejections give the same labels, whichever tool recorded them."""

import json
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reading import labelled_rows

from tercet.data.audit import table_rows
from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import TaskSettings
from tercet.schema.votes import tally

BIRDS = ["heron", "swift", "wren"]
TEXTS = [f"Sighting {n} was made near the old mill." for n in range(24)]
ONE = [[BIRDS[n % 3]] for n in range(24)]
SOME = [[bird for place, bird in enumerate(BIRDS) if n >> place & 1] for n in range(24)]


def wrong(labels):
    return [next((bird for bird in BIRDS if bird not in labels), "heron")]


# Each writes a text's votes, which are lists of labels, and one more that was withdrawn.
def label_studio(number, text, votes, withdrawn):
    def annotation(labels, cancelled):
        result = [{"from_name": "bird", "value": {"choices": labels}}] if labels else []
        return {"result": result, "was_cancelled": cancelled}

    annotations = [annotation(withdrawn, True), *(annotation(labels, False) for labels in votes)]
    return [{"data": {"note": text}, "annotations": annotations}]


def label_studio_flat(number, text, votes, withdrawn):
    cells = [{"choices": labels} if labels[1:] else "".join(labels) for labels in votes]
    return [{"id": number, "annotation_id": 7, "annotator": n, "note": text, "bird": c} for n, c in enumerate(cells)]


def argilla(number, text, votes, withdrawn):
    responses = [{"value": labels, "user_id": f"u{n}"} for n, labels in enumerate(votes)]
    responses += [{"value": withdrawn, "user_id": f"v{n}", "status": "discarded"} for n in range(2)]
    status = "completed" if number % 2 else "pending"
    guess = {"bird": {"value": wrong(withdrawn)[0]}}
    return [{"fields": {"note": text}, "suggestions": guess, "responses": {"bird": responses}, "status": status}]


def turk(number, text, votes, withdrawn):
    work = [("Rejected", withdrawn), ("Rejected", withdrawn), *(("Approved", labels) for labels in votes)]
    task = {"HITId": f"H{number}", "Description": "Read the note and name each bird in it", "Input.note": text}
    return [task | {"WorkerId": "W1", "AssignmentStatus": s, "Answer.bird": labels} for s, labels in work]


def prodigy_choices(number, text, votes, withdrawn):
    options = [{"id": place, "text": bird} for place, bird in enumerate(BIRDS)]
    work = [("reject", withdrawn), ("ignore", withdrawn), *(("accept", labels) for labels in votes)]
    task = {"text": text, "_input_hash": number, "options": options}
    return [task | {"accept": list(map(BIRDS.index, labels)), "answer": answer} for answer, labels in work]


def prodigy_passes(number, text, votes, withdrawn):
    work = [(bird, "accept" if bird in labels else "reject") for labels in votes for bird in BIRDS]
    work += [(bird, "ignore") for bird in withdrawn]
    return [{"text": text, "label": bird, "_input_hash": number, "answer": answer} for bird, answer in work]


def learnt(task):
    rows = table_rows(task)
    labels = dict(zip(rows.inputs.text.to_pylist(), task.type.label_texts(rows.targets), strict=True))
    return [labels.get(text) for text in TEXTS]


def task_of(table, **keys):
    return load_tasks(Recipe(train=table, **keys))[0]


@pytest.mark.parametrize("truth", [ONE, SOME], ids=["one", "some"])
@pytest.mark.parametrize("tool", [label_studio, label_studio_flat, argilla, turk, prodigy_choices, prodigy_passes])
def test_two_annotators_outvote_one(tool, truth):
    table = []
    for number, (text, labels) in enumerate(zip(TEXTS, truth, strict=True)):
        table += tool(number, text, [wrong(labels), labels, labels], wrong(labels))
    task = task_of(table)
    assert (learnt(task), task.usable, task.skipped, task.warnings) == (truth, 24, 0, [])
    label = task.settings.label[0]
    again = labelled_rows(table, text=task.settings.text, label=label, task_type=task.type, options=TaskSettings())[0]
    assert task.type.label_texts(again.targets) == truth


@pytest.mark.parametrize("tool", [label_studio, label_studio_flat, argilla, turk, prodigy_choices])
def test_a_tie_gives_no_label_and_is_counted(tool):
    table = tool(0, TEXTS[0], [["wren"], ["swift"]], ["wren"])
    for number in range(1, 24):
        table += tool(number, TEXTS[number], [ONE[number]], ["wren"])
    task = task_of(table)
    assert (learnt(task), task.skipped) == ([None, *ONE[1:]], 1)
    assert "Skipped 1 row" in task.warnings[0]


def test_annotators_in_files_of_their_own_are_tallied(tmp_path):
    for name, answers in {"a": list(map(wrong, ONE)), "b": ONE, "c": ONE}.items():
        rows = [prodigy_choices(n, TEXTS[n], [answers[n]], [])[-1] for n in range(24)]
        (tmp_path / f"{name}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert learnt(task_of([str(path) for path in sorted(tmp_path.iterdir())])) == ONE


def test_the_scores_of_several_workers_are_averaged():
    table = [
        {"HITId": f"H{n}", "WorkerId": f"W{worker}", "Input.note": TEXTS[n], "Answer.size": n + worker / 4}
        for n in range(24)
        for worker in (0, 1, 5)
    ]
    assert sorted(table_rows(task_of(table)).targets) == [n + 0.5 for n in range(24)]


def test_labels_that_a_worker_joined_are_each_a_vote():
    table = []
    for number, labels in enumerate(SOME):
        votes = ["|".join(own) for own in (labels, BIRDS, labels[::-1])]
        table += turk(number, TEXTS[number], votes if number % 5 else votes[:1], "wren")
    assert learnt(task_of(table)) == SOME


def test_spellings_of_one_label_are_one_vote():
    table = []
    for number, (label,) in enumerate(ONE):
        table += turk(number, TEXTS[number], [*wrong([label]), label, label.upper()], "wren")
    assert learnt(task_of(table)) == ONE


def test_a_missing_vote_is_none():
    assert learnt(task_of({"text": TEXTS, "seen": [[*labels, None, *labels] for labels in ONE]})) == ONE


def test_a_map_from_annotators_to_votes_is_asked_about_and_then_tallied_or_averaged():
    table = [{"text": TEXTS[n], "stars": {f"a{n}": n % 3, "b": n % 3, f"c{n % 2}": n % 3 + 3}} for n in range(24)]
    with pytest.raises(TercetError, match=r"votes, give --label 'stars\.\*'"):
        task_of(table, label="stars")
    task = task_of(table, label="stars.*")
    assert (task.name, learnt(task)) == ("stars", [[str(n % 3)] for n in range(24)])
    assert not any(note.startswith("Not used") for note in task.notes)
    means = table_rows(task_of(table, label="stars.*:regression")).targets
    assert sorted(means) == sorted(n % 3 + 1 for n in range(24))


def test_a_gap_in_a_vector_of_flags_is_unjudged_and_no_vote():
    flags = [[n % 2 if n % 3 else None, n // 2 % 2, 1] for n in range(24)]
    rows = table_rows(task_of({"text": TEXTS, "labels": flags}))
    found = dict(zip(rows.inputs.text.to_pylist(), rows.targets.tolist(), strict=True))
    assert [found[text] for text in TEXTS] == [[-1 if flag is None else flag for flag in row] for row in flags]


def test_a_list_that_repeats_labels_is_votes_unless_the_kind_is_given():
    table = {"text": TEXTS, "seen": [wrong(labels) + labels + labels for labels in ONE]}
    task = task_of(table)
    assert learnt(task) == ONE and "'seen:multilabel'" in task.notes[-1]
    assert sum(task_of(table, label="seen:multilabel").class_rows.values()) == 48


def test_one_repeat_among_lists_of_labels_is_a_slip_that_is_named():
    task = task_of({"text": TEXTS, "seen": [*SOME[:-1], SOME[-1] + ["wren"]]})
    assert learnt(task) == SOME and "'seen:classification'" in task.warnings[0]


@pytest.mark.parametrize(("name", "label"), [("votes", "votes"), ("y", "y:classification")])
def test_lists_of_0_and_1_are_votes_by_their_name_or_the_kind(name, label):
    task = task_of({"text": TEXTS, name: [[n % 2, n % 2, n % 3 // 2] for n in range(24)]}, label=label)
    assert learnt(task) == [[str(n % 2)] for n in range(24)]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.sampled_from(BIRDS), unique=True), min_size=1, max_size=7), st.randoms())
def test_the_tally_is_a_count_in_any_order(ballots, random):
    if max(map(len, ballots)) < 2:
        counts = Counter(map(frozenset, ballots))
        best = [set(ballot) for ballot, count in counts.items() if count == max(counts.values())]
        expected = best[0] if len(best) == 1 else None
    else:
        shares = {bird: sum(bird in ballot for ballot in ballots) / len(ballots) for bird in BIRDS}
        expected = None if 0.5 in shares.values() else {bird for bird in BIRDS if shares[bird] > 0.5}
    random.shuffle(ballots)
    verdict = tally(ballots)
    assert (verdict if verdict is None else set(verdict)) == expected


def test_a_label_that_nobody_judged_or_that_ties_stays_unknown():
    assert tally([{"wren": True}, {"swift": False}, {"heron": True}, {"heron": False}]) == {
        "wren": True,
        "swift": False,
    }
