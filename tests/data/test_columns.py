"""Only texts are read as texts, a heading joins its body, and every other column is named."""

import json
import random

import pytest

from tercet.data.input_spec import InputSpec
from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe
from tercet.tables import read_table

WORDS = ["tyre", "brake", "chain", "bell", "saddle", "spoke", "loose", "worn", "noisy", "bent", "flat", "rusty"]
ROWS = 60
SHOPS = ["north", "south", "quay"]


def prose(words, seed=0):
    draw = random.Random(seed)
    return [" ".join(draw.choices(WORDS, k=words)) + "s" * (n % 5) for n in range(ROWS)]


def cycle(*values):
    return [values[n % len(values)] for n in range(ROWS)]


def task_of(table, **keys):
    return load_tasks(Recipe(train=table, **keys))[0]


def unused(task):
    return next(note for note in task.notes if note.startswith("Not used")).partition(": ")[2]


NOT_TEXTS = {
    "constant": cycle("Read the note below and then choose the shop that should take it."),
    "files": [f"Bicycle job card number {n}.pdf" for n in range(ROWS)],
    "paths": [f"D:\\shop scans\\job card number {n}.pdf" for n in range(ROWS)],
    "numbers": [[n / 7, 1e-9 * n] for n in range(ROWS)],
    "category": cycle("The shop has answered and will say no more", "The shop thinks that the work was done well"),
    "category of sentences": cycle("The shop has answered in full.", "The shop disputes what was said."),
    "finer label": [f"Work of kind {WORDS[n % 10]} for the {SHOPS[n % 3]} shop" for n in range(ROWS)],
}


@pytest.mark.parametrize("other", NOT_TEXTS)
def test_what_is_no_text_is_left_out_and_named(other):
    task = task_of({"extra": NOT_TEXTS[other], "note": prose(9), "shop": cycle(*SHOPS)}, label="shop")
    assert (task.settings.text, unused(task)) == (["note"], "'extra'.")


@pytest.mark.parametrize("other", ["constant", "files", "numbers"])
@pytest.mark.parametrize("name", ["prompt", "neg_scores"])
def test_nor_is_it_a_searchs_negative(other, name):
    task = task_of({"query": prose(5), "pos": prose(12, 1), name: NOT_TEXTS[other]}, retrieval=True)
    assert (task.settings.text, unused(task)) == (["query", "pos"], f"{name!r}.")


def test_a_table_of_file_names_says_where_texts_belong():
    rows = [{"where": f"Job {n}.txt", "tongue": "en-gb", "kind": {"category": SHOPS[n % 3]}} for n in range(ROWS)]
    with pytest.raises(TercetError, match="names of files in 'where'.*subfolder"):
        task_of(rows)


def test_the_only_free_text_is_read_however_seldom_it_is_filled():
    story = [text if n % 5 == 0 else "" for n, text in enumerate(prose(20))]
    task = task_of({"reply": NOT_TEXTS["category"], "story": story, "shop": cycle(*SHOPS)}, label="shop")
    assert (task.settings.text, task.usable, unused(task)) == (["story"], 12, "'reply'.")


def test_long_remarks_on_a_few_rows_are_named_and_not_read():
    remarks = [text if n % 6 == 0 else "" for n, text in enumerate(prose(60, 1))]
    task = task_of({"note": prose(6), "aside": remarks, "shop": cycle(*SHOPS)})
    assert (task.settings.text, unused(task)) == (["note"], "'aside'.")


def test_the_state_of_the_labelling_is_no_label():
    table = {"note": prose(9), "review_status": cycle("completed", "pending"), "shop": cycle(*SHOPS)}
    assert task_of(table).name == "shop"


def test_unused_columns_are_named_though_the_text_and_label_are_given():
    rows = [
        {"job": {"note": text, "by": "Eli"}, "shop": SHOPS[n % 3], "bay": n // 2} for n, text in enumerate(prose(9))
    ]
    assert unused(task_of(rows, text="job.note", label="shop")) == "'job.by' and 'bay'."
    assert unused(task_of(rows, text="job.note", label="shop", group="bay")) == "'job.by'."


@pytest.mark.parametrize(
    ("first", "second", "words"),
    [("subject", "message", 2), ("Title", "Text", 12), ("question_title", "question_body", 8), ("gist", "story", 4)],
)
def test_a_heading_and_its_body_are_one_text(first, second, words):
    task = task_of({second: prose(14), first: prose(words, 1), "shop": cycle(*SHOPS)})
    assert task.settings.text == [f"{first}+{second}"]
    later = read_table({first: ["", "Bell"], second: ["It rings.", "It is bent."]})
    assert task.input_spec.find_in(later)[0].read(later).rows() == [["It rings."], ["Bell\nIt is bent."]]


def test_fields_may_be_given_as_a_tuple():
    assert InputSpec("subject+body").parse([("Bell", "Bent."), (None, "Flat.")]).rows() == [["Bell\nBent."], ["Flat."]]


@pytest.mark.parametrize(
    "names", [("hypothesis", "premise"), ("question", "sentence"), ("query", "product_title"), ("title1", "title2")]
)
def test_two_texts_that_are_compared_stay_a_pair(names):
    table = dict(zip(names, [prose(4), prose(16, 1)], strict=True))
    assert task_of(table | {"y": cycle(0, 1)}).settings.text == list(names)


@pytest.mark.parametrize(
    ("turns", "who", "said"), [("messages", "role", "content"), ("conversations", "from", "value")]
)
def test_a_chat_gives_the_users_turn_and_the_reply(turns, who, said):
    speakers = ["system", "user", "assistant"] if who == "role" else ["system", "human", "gpt"]
    chats = [zip(speakers, ["Name the shop for each job.", *row], strict=True) for row in zip(prose(9), cycle(*SHOPS))]  # noqa: B905
    task = task_of([{turns: [{who: speaker, said: text} for speaker, text in chat]} for chat in chats])
    assert task.settings.text == [f"{turns}[{speakers[1]}].{said}"]
    assert (task.name, task.class_rows) == (speakers[2], dict.fromkeys(SHOPS, 20))


@pytest.mark.parametrize("in_parts", [False, True])
def test_a_longer_chat_gives_all_the_users_turns_and_the_last_reply(in_parts):
    def turn(role, text):
        return {"role": role, "content": [{"type": "text", "text": text}] if in_parts else text}

    said = list(zip(prose(9), prose(4, 1), strict=True))
    chats = [
        [turn("user", first), turn("assistant", "Tell me more."), turn("user", second), turn("assistant", shop)]
        for (first, second), shop in zip(said, cycle(*SHOPS), strict=True)
    ]
    task = task_of([{"messages": chat} for chat in chats])
    assert sorted((task.train + task.dev).inputs.text.to_pylist()) == sorted(map("\n".join, said))
    assert task.class_rows == dict.fromkeys(SHOPS, 20)


@pytest.mark.parametrize(("yes", "no"), [("WAHR", "FALSCH"), ("VRAI", "FAUX"), ("DOĞRU", "YANLIŞ"), ("ИСТИНА", "ЛОЖЬ")])
def test_true_and_false_read_the_same_in_a_spreadsheets_other_languages(yes, no):
    def saved(yes, no):
        return {"note": prose(9), "north": cycle(yes, no), "south": cycle(no, no, yes), "quay": cycle(no, yes, yes, no)}

    english = saved("TRUE", "FALSE")
    assert task_of(saved(yes, no)).train.targets.tolist() == task_of(english).train.targets.tolist()
    assert task_of(english, dev=saved(yes, no), label="north").dev.targets.tolist() == cycle(1, 0)


@pytest.mark.parametrize("steps", [12, 200])
def test_classes_with_examples_are_not_passed_over_for_a_longer_list(tmp_path, steps):
    intents = [{"intent": shop, "examples": [{"text": t} for t in prose(6)[n::3]]} for n, shop in enumerate(SHOPS)]
    path = tmp_path / "bot.json"
    path.write_text(json.dumps({"intents": intents, "steps": [{"say": f"Step {n} is next."} for n in range(steps)]}))
    if steps > ROWS:
        with pytest.raises(TercetError, match=r"'intents' \(60 rows\), 'steps' \(200 rows\).*--sheet"):
            task_of(str(path))
    else:
        task = task_of(str(path))
        assert task.class_rows == dict.fromkeys(SHOPS, 20) and "--sheet can name 'steps'" in task.notes[0]
