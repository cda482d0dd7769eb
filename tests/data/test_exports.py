"""Tools' exports, and labels in other forms, give each text its labels: in training, and again for a trained task."""

import csv
import json

import numpy as np
import pytest
from reading import find_texts, labelled_rows

from tercet.data.audit import table_rows
from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.recipe.settings import TaskSettings
from tercet.schema.columns import text_columns
from tercet.tables import stream_table

NAMES = ["fee", "late", "wrong"]
TEXTS = [f"Letter {n} is about the {['red', 'blue', 'old'][n % 3]} order, I think." for n in range(24)]
ONE = [[NAMES[n * n % 5 % 3 if n > 2 else n]] for n in range(24)]
SOME = [sorted({*own, NAMES[n % 3]}) if n % 4 == 0 else own for n, own in enumerate(ONE)]
UNREAD = "Nobody has read this letter yet, it seems."


def choice(labels, question="topic"):
    return {"from_name": question, "to_name": "body", "type": "choices", "value": {"choices": labels}}


def studio(text, *annotations, **more):
    annotations = [{"completed_by": n, "lead_time": len(text) / 7, "result": one} for n, one in enumerate(annotations)]
    guess = [{"score": 0.5, "result": [choice(["guess"])]}]
    task = {"file_upload": "ab12-all letters.csv", "data": {"body": text, "shop": text[7]}, "predictions": guess}
    return task | {"annotations": [one | more for one in annotations], "total_annotations": len(annotations)}


def prodigy(text, answer="accept", **fields):
    return {"text": text, "_task_hash": len(text), "meta": {"score": len(text) % 7 / 7}, "answer": answer, **fields}


# Each makes a row from a text and its labels. Then come rows that must be left out.
RECORDS = {
    "lists": (lambda text, own: {"body": text, "tags": own}, []),
    "tuples": (lambda text, own: {"body": text, "tags": str(tuple(own))}, []),
    "sets": (lambda text, own: {"body": text, "tags": str(set(own))}, []),
    "no quotes": (lambda text, own: {"body": text, "tags": f"[{', '.join(own)} ]"}, []),
    "fastText's names": (lambda text, own: {"body": text, "y": " ".join(f"__label__{name}" for name in own)}, []),
    "spaCy": (lambda text, own: {"text": text, "cats": {name: float(name in own) for name in NAMES}}, []),
    "flags within": (lambda text, own: {"doc": {"text": text, "flags": {name: name in own for name in NAMES}}}, []),
    "named objects": (lambda text, own: {"text": text, "labels": [{"name": name} for name in own]}, []),
    "spans beside": (
        lambda text, own: {"text": text, "topic": own, "spans": [{"start": 0, "end": 9, "label": text[7:9]}]},
        [],
    ),
    "doccano": (
        lambda text, own: {"id": 1, "text": text, "label": own, "Comments": []},
        [{"id": 2, "text": UNREAD, "label": [], "Comments": ["Ask Ann about this one, please."]}],
    ),
    "old doccano": (
        lambda text, own: {"id": 1, "text": text, "annotations": [{"label": name, "user": 1} for name in own]},
        [{"id": 2, "text": UNREAD, "annotations": []}],
    ),
    "Label Studio": (
        lambda text, own: studio(text, [choice(own)]),
        [studio(UNREAD), studio(UNREAD, [choice(["fee"])], was_cancelled=True)],
    ),
    "Label Studio, three annotators": (
        lambda text, own: studio(text, [choice(["other"])], [choice(own)], [choice(own[::-1])]),
        [studio(UNREAD, [choice(["fee"])], [choice(["late"])])],
    ),
    "Label Studio, flat": (
        lambda text, own: (
            {"annotation_id": 1, "annotator": len(text) % 2, "lead_time": 1 / len(own + [text[7]])}
            | {"about": {"choices": own} if own[1:] else own[0], "text": text}
        ),
        [{"text": UNREAD}],
    ),
    "Prodigy": (
        lambda text, own: prodigy(text, accept=own, options=[{"id": name, "text": name} for name in NAMES]),
        [prodigy(UNREAD, "ignore", accept=[]), prodigy(UNREAD, "reject", accept=["fee"])],
    ),
}


def as_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)  # lists and objects as Python prints them, which is how pandas saves them


SAVE = {
    ".jsonl": lambda path, rows: path.write_text("".join(json.dumps(row) + "\n" for row in rows)),
    ".json": lambda path, rows: path.write_text(json.dumps({"version": 2, "export": {"rows": rows}})),
    ".csv": as_csv,
}


def answers(rows, task_type):
    shown = task_type.present(rows.targets)
    return {text: own if isinstance(own, list) else [own] for text, own in zip(rows.inputs.text.to_pylist(), shown)}  # noqa: B905


def assert_reads(path, labels, skipped=0, **keys):
    (task,) = load_tasks(Recipe(train=str(path), **keys))
    expected, text, label = dict(zip(TEXTS, labels, strict=True)), task.settings.text, task.settings.label[0]
    assert task.type.name == ("multilabel" if max(map(len, labels)) > 1 else "classification")
    assert (answers(table_rows(task), task.type), task.skipped) == (expected, skipped)
    again = labelled_rows(str(path), text=text, label=label, task_type=task.type, options=TaskSettings(**keys))[0]
    assert answers(again, task.type) == expected
    (chunk,) = stream_table(path, TaskSettings(**keys), expect=text)
    assert {*TEXTS} <= {*text_columns(chunk, find_texts(chunk, text, [])[0])[0].to_pylist()}
    return task


@pytest.mark.parametrize(("labels", "suffix"), [(ONE, ".jsonl"), (SOME, ".json"), (SOME, ".csv")])
@pytest.mark.parametrize("tool", RECORDS)
def test_records_read_with_no_options(tmp_path, tool, labels, suffix):
    make, unread = RECORDS[tool]
    SAVE[suffix](path := tmp_path / f"export{suffix}", [*map(make, TEXTS, labels), *unread])
    assert_reads(path, labels, len(unread))


LINES = {
    "fastText": lambda text, own: " ".join([*(f"__label__{name}" for name in own), text]),
    "fastText, labels last": lambda text, own: "\t".join([text, *(f"__label__{name}" for name in own)]),
    "fastText, from CSV": lambda text, own: " ".join([*(f"__label__{name}" for name in own), ",", text]),
    "NumPy's array": lambda text, own: f"{text}\t{np.array(own)!r}",
    "NumPy's items": lambda text, own: f"{text}\t{list(np.array(own))}",
    **{mark: lambda text, own, mark=mark: f"{text}\t{mark.join(own)}" for mark in ("#", " ", "_", "+", ", ")},
}


@pytest.mark.parametrize("labels", [ONE, SOME], ids=["one", "some"])
@pytest.mark.parametrize("form", LINES)
def test_lines_read_with_no_options(tmp_path, form, labels):
    (path := tmp_path / "lines.txt").write_text("\n".join(map(LINES[form], TEXTS, labels)))
    assert_reads(path, labels)


@pytest.mark.parametrize("cells", [["{a,b}", "{b}", "{}"], ["{'a', 'b'}", "{'b'}", "set()"]])
def test_sets_are_lists(cells):
    (task,) = load_tasks(Recipe(train={"text": TEXTS, "label": cells * 8}))
    assert list(map(answers(table_rows(task), task.type).get, TEXTS[:3])) == [["a", "b"], ["b"], []]


VECTORS = {
    "JSON": json.dumps,
    "NumPy": lambda flags: f"[{'. '.join(map(str, flags))}.]",
    "torch": lambda flags: f"tensor({flags}, device='cuda:0')",
    **{mark: lambda flags, mark=mark: mark.join(map(str, flags)) for mark in ",;|"},
}


@pytest.mark.parametrize("labels", [ONE, SOME], ids=["one", "some"])
@pytest.mark.parametrize("write", VECTORS.values(), ids=VECTORS)
def test_vectors_give_labels_by_position(tmp_path, write, labels):
    flags = [write([int(name in own) for name in NAMES]) for own in labels]
    as_csv(path := tmp_path / "hot.csv", [{"text": text, "y": own} for text, own in zip(TEXTS, flags, strict=True)])
    assert_reads(path, [[str(NAMES.index(name)) for name in own] for own in labels])


def test_slots_and_unjudged_flags_are_one_task(tmp_path):
    slots = [{"text": text, "tag1": own[0], "tag2": [*own, "NONE"][1]} for text, own in zip(TEXTS, SOME, strict=True)]
    as_csv(tmp_path / "slots.csv", slots)
    assert_reads(tmp_path / "slots.csv", SOME)
    flags = [{"text": text} | {name: int(name in own) for name in NAMES} for text, own in zip(TEXTS, SOME, strict=True)]
    as_csv(tmp_path / "flags.csv", [*flags, {"text": UNREAD} | dict.fromkeys(NAMES, -1)])
    assert_reads(tmp_path / "flags.csv", SOME, skipped=1)


BY_CLASS = {name: [text for text, own in zip(TEXTS, ONE, strict=True) if own == [name]] for name in NAMES}
PAIRS = [[text, own[0]] for text, own in zip(TEXTS, ONE, strict=True)]
RASA = "".join(
    f"- intent: {name}\n  examples: |\n" + "".join(f"    - {text}\n".replace("order", "[order](thing)") for text in own)
    for name, own in BY_CLASS.items()
)
DOCUMENTS = {
    "intents.json": {
        "intents": [{"tag": name, "patterns": own, "responses": ["Sorry."]} for name, own in BY_CLASS.items()]
    },
    "array.json": [{"name": name, "utterances": own} for name, own in BY_CLASS.items()],
    "by class.json": BY_CLASS,
    "by text.json": dict(PAIRS),
    "objects.json": [{"intent": name, "examples": [{"text": text} for text in own]} for name, own in BY_CLASS.items()],
    "rasa.json": {"nlu": {"examples": [{"text": a, "intent": b} for a, b in PAIRS], "synonyms": [{"value": "x"}]}},
    "rasa.yml": f"version: '3.1'\nnlu:\n{RASA}- synonym: x\n  examples: |\n    - y\n",
}


@pytest.mark.parametrize("name", DOCUMENTS)
def test_rows_are_found_in_a_document(tmp_path, name):
    (tmp_path / name).write_text(DOCUMENTS[name] if name.endswith("yml") else json.dumps(DOCUMENTS[name]))
    assert_reads(tmp_path / name, ONE)


def test_splits_in_one_document_need_a_choice(tmp_path):
    (path := tmp_path / "all.json").write_text(json.dumps({"train": PAIRS, "test": PAIRS[:3]}))
    with pytest.raises(TercetError, match="'train' .*'test' .*--sheet train"):
        load_tasks(Recipe(train=str(path)))
    assert_reads(path, ONE, sheet="train")


def test_a_folder_has_a_subfolder_or_a_file_for_each_class(tmp_path):
    (tmp_path / "files").mkdir()
    for name, texts in (BY_CLASS | {"unsup": [UNREAD]}).items():
        (folder := tmp_path / "set" / "train" / name).mkdir(parents=True)
        (folder / ".DS_Store").write_bytes(b"\0\0\0\1Bud1")
        for number, text in enumerate(texts):
            (folder / f"{number}.txt").write_text(f"{text}\n", "utf-16" if number % 2 else "utf-8")
        (tmp_path / "files" / f"{name}.txt").write_text("\r\n".join(texts * (name in NAMES)))
    assert_reads(tmp_path / "set" / "train", ONE, skipped=1)
    assert_reads(tmp_path / "files", ONE)
    with pytest.raises(TercetError, match="splits 'train'"):
        load_tasks(Recipe(train=str(tmp_path / "set")))


def test_a_class_may_be_named_like_a_notice_or_a_split(tmp_path):
    names = ["license", "readme_bugs", "train"]
    for name, texts in zip(names, BY_CLASS.values(), strict=True):
        (folder := tmp_path / name).mkdir()
        (folder / "README.md").write_text("These are letters.")
        for number, text in enumerate(texts):
            (folder / f"licence-{number}.txt").write_text(text)
    assert_reads(tmp_path, [[names[NAMES.index(name)]] for (name,) in ONE])


def test_two_texts_that_share_a_label_are_a_pair(tmp_path):
    SAVE[".jsonl"](path := tmp_path / "pairs.jsonl", [{"texts": [a, UNREAD + a], "label": b} for a, b in PAIRS])
    rows = table_rows(load_tasks(Recipe(train=str(path)))[0])
    assert sorted(zip(*(side.to_pylist() for side in rows.inputs.texts), strict=True)) == sorted(
        (a, UNREAD + a) for a in TEXTS
    )


def test_rows_that_share_a_text_are_no_surveys_headings(tmp_path):
    lines = [f"{TEXTS[max(n, 1)]}\tThis answers letter {n} in full.\t{n / 7:.2f}" for n in range(24)]
    (path := tmp_path / "pairs.tsv").write_text("\n".join(lines))
    assert load_tasks(Recipe(train=str(path)))[0].usable == 24


QUALTRICS = [
    ["StartDate", "Finished", "ResponseId", "Q1", "Q2"],
    ["Start Date", "Finished", "Response ID", "Why?", "Who?"],
]


@pytest.mark.parametrize(
    "headings",
    [
        QUALTRICS,
        [*QUALTRICS, [json.dumps({"ImportId": name}) for name in QUALTRICS[0]]],
        [
            ["Start Date", "Collector ID", "Respondent ID", "Why?", "Who?"],
            ["", "", "", "Open-Ended Response", "Response"],
        ],
    ],
)
def test_a_surveys_further_headings_are_not_rows(tmp_path, headings):
    with (path := tmp_path / "survey.csv").open("w", newline="") as file:
        csv.writer(file).writerows(headings + [["2024-03-01", n % 2, f"R_{n}x", *row] for n, row in enumerate(PAIRS)])
    assert_reads(path, ONE)


def test_two_questions_of_label_studio_are_two_columns():
    rows = [studio(text, [choice([own]), choice([text[7]], "tone")]) for text, own in PAIRS]
    with pytest.raises(TercetError, match=r"result\[tone\].*result\[topic\].*--label"):
        load_tasks(Recipe(train=rows))
    with pytest.raises(TercetError, match=r"holds JSON.*result\[topic\]"):
        load_tasks(Recipe(train=rows, label="annotations"))
    (task,) = load_tasks(Recipe(train=rows, label="annotations[].result[topic].value.choices"))
    assert task.type.labels == NAMES


def test_prodigy_judges_one_label_or_several():
    unread = prodigy(UNREAD, "ignore", label="fee")
    yes_or_no = [prodigy(text, "accept" if own == "fee" else "reject", label="fee") for text, own in PAIRS]
    (task,) = load_tasks(Recipe(train=[*yes_or_no, unread]))
    assert (task.class_rows["accept"], task.usable) == (len(BY_CLASS["fee"]), 24)
    predictions = [prodigy(text, label=own) for text, own in PAIRS]
    (task,) = load_tasks(Recipe(train=[*predictions, unread, prodigy(UNREAD, "reject", label="late")]))
    assert task.class_rows == {name: len(own) for name, own in BY_CLASS.items()}


def test_a_nested_table_is_predicted_reread_and_written_back_as_it_came(cli, fit, tmp_path):
    rows = [studio(text, [choice([own])]) for text, own in PAIRS]
    (path := tmp_path / "tasks.json").write_text(json.dumps(rows))  # on one line
    run = fit(str(path), epochs=1).run.folder
    assert cli("predict", run, path, "--out", tmp_path / "out.json").code == 0
    written = json.loads((tmp_path / "out.json").read_text())
    assert [{key: row[key] for key in rows[0]} for row in written] == rows
    assert {row["choices_prediction"] for row in written} <= {*NAMES}
    assert json.loads(cli("report", run, "--json").out)["has_texts"]
