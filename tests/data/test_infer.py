"""Texts and labels are found from the values, whatever the columns are called and however they are ordered."""

import random

import pytest

from tercet.data.load import load_tasks
from tercet.errors import TercetError
from tercet.recipe.recipe import Recipe

WORDS = ["late", "parcel", "card", "refund", "screen", "login", "order", "broken", "price", "help", "slow", "box"]
HAN = "的一是不了人我在有他这中大来上国个到说们为子和你地出道也时年得就那要下以生会自着去之过家学对可她里后小么心"
FIRST = ["Ana", "Ben", "Chloe", "Dev", "Eli", "Fay", "Gus", "Hana", "Ivo"]
LAST = ["Abe", "Brook", "Cruz", "Diaz", "Engel", "Fox", "Gray", "Holt", "Ito"]


def words(low, high):
    return lambda r, i: " ".join(r.choices(WORDS, k=r.randint(low, high)))


def one_of(*values):
    return lambda r, i: values[i] if i < len(values) else r.choice(values)


def some_of(separator, *values):
    return lambda r, i: separator.join(r.sample(values, r.randint(1, 3)))


TOPIC = one_of("billing", "bug", "delivery")
NOISE = {
    "counter": lambda r, i: i + 1,
    "falling": lambda r, i: 9000 - 7 * i,
    "number": lambda r, i: r.randrange(10**5, 10**7),
    "customer": lambda r, i: 48210 + r.randrange(6),
    "ticket": lambda r, i: f"TCK-{r.randrange(10**5)}",
    "hash": lambda r, i: f"{r.getrandbits(96):024x}",
    "iso": lambda r, i: f"2024-03-0{r.randint(1, 3)}",
    "stamp": lambda r, i: f"2024-03-{r.randint(10, 28)}T{r.randint(10, 23)}:{r.randint(10, 59)}:00+01:00",
    "german": lambda r, i: f"{r.randint(1, 4)}. März 2024",
    "american": lambda r, i: f"March {r.randint(1, 28)}, 2024 at {r.randint(1, 12)}:30 PM",
    "mail date": lambda r, i: f"Tue, {r.randint(1, 28)} Oct 2023 10:{r.randint(10, 59)}:00 GMT",
    "slashes": lambda r, i: f"{r.randint(1, 3)}/4/24",
    "year": lambda r, i: r.randint(2019, 2023),
    "unix": lambda r, i: 1.7e9 + r.random() * 1e6,
    "email": lambda r, i: f"{r.choice(FIRST).lower()}@example.org",
    "sender": lambda r, i: f"{r.choice(FIRST)} {r.choice(LAST)} <u{r.randrange(999)}@example.org>",
    "link": lambda r, i: f"https://example.org/t/{r.randrange(4)}",
    "phone": lambda r, i: f"+44 20 7946 0{r.randrange(100, 999)}",
    "person": lambda r, i: f"{r.choice(FIRST)} {r.choice(FIRST)[0]}. {r.choice(LAST)}",
    "split": one_of("train", "test"),
    "constant": lambda r, i: "web form",
    "empty": lambda r, i: "",
}


def understood(makers, rows, seed=0, **keys):
    """The task of a table whose columns are shuffled and named c0, c1, ...; and each maker's column name."""
    r = random.Random(seed)
    order = r.sample(list(makers), len(makers))
    table = [{f"c{place}": str(makers[name](r, i)) for place, name in enumerate(order)} for i in range(rows)]
    (task,) = load_tasks(Recipe(train=table, **keys))
    return task, {name: f"c{place}" for place, name in enumerate(order)}


TEXTS = {
    "sentences": words(4, 15),
    "short": lambda r, i: " ".join(r.choices(WORDS, k=r.randint(1, 3))) + "s" * (i % 7),
    "chinese": lambda r, i: "".join(r.choices(HAN, k=r.randint(4, 20))),
    "with commas": lambda r, i: ", ".join(words(2, 4)(r, i) for _ in range(2)),
    "numbered": lambda r, i: f"order {r.randrange(10**4)} is late",
}
LABELS = {
    "words": (TOPIC, "classification", 3),
    "phrases": (one_of("Billing and payments", "Shipping, returns", "Something else entirely"), "classification", 3),
    "han": (one_of("好评", "差评"), "classification", 2),
    "flag": (one_of(0, 1), "classification", 2),
    "stars": (one_of(1, 2, 3, 4, 5), "classification", 5),
    "percent": (lambda r, i: r.randint(0, 100), "regression", 1),
    "decimal comma": (lambda r, i: f"{r.uniform(0, 5):.1f}".replace(".", ","), "regression", 1),
    "exponent": (lambda r, i: f"{r.uniform(0, 5):.1E}", "regression", 1),
    "joined": (some_of(", ", "joy", "fear", "anger", "mild surprise"), "multilabel", 4),
    "listed": (lambda r, i: r.sample(["joy", "fear", "anger"], r.randint(0, 2)), "multilabel", 3),
}


@pytest.mark.parametrize("rows", [20, 300])
@pytest.mark.parametrize("label", LABELS)
def test_text_and_label_are_found_among_ids_and_dates(label, rows):
    maker, task_type, size = LABELS[label]
    for seed, text in enumerate(TEXTS.values()):
        noise = dict(list(NOISE.items())[(seed + len(label)) % 3 :: 3])
        task, names = understood({"text": text, "label": maker, **noise}, rows, seed)
        assert (task.settings.text, task.settings.label) == ([names["text"]], [names["label"]]), (seed, names)
        assert (task.type.name, task.type.size) == (task_type, size)


@pytest.mark.parametrize("rows", [20, 300])
def test_ids_and_dates_are_never_the_label(rows):
    with pytest.raises(TercetError, match="No column .* looks like a label"):
        understood({"text": words(4, 15)} | {name: make for name, make in NOISE.items() if name != "constant"}, rows)


def test_a_pair_keeps_the_tables_order():
    task, names = understood({"a": words(8, 15), "b": words(5, 9), "y": TOPIC, "id": NOISE["hash"]}, 60)
    assert task.settings.text == sorted([names["a"], names["b"]])


def test_a_query_that_recurs_is_still_a_text():
    query = one_of("Where is my parcel now?", "How do I get a refund?", "Why is the app slow?")
    task, names = understood({"query": query, "answer": words(5, 9), "y": one_of(0, 1)}, 60)
    assert (set(task.settings.text), task.name) == ({names["query"], names["answer"]}, names["y"])


def test_a_subject_that_is_sometimes_blank_is_joined_to_its_body():
    subject = lambda r, i: words(3, 5)(r, i) if i % 9 else ""  # noqa: E731
    task, names = understood({"subject": subject, "body": words(20, 40), "y": TOPIC}, 90)
    assert task.settings.text == [f"{names['subject']}+{names['body']}"]
    assert task.usable == 90


def test_texts_from_a_few_templates_are_found():
    text = lambda r, i: f"the {WORDS[i % 12]} was really {['good', 'bad'][i % 2]}"  # noqa: E731
    task, names = understood({"text": text, "y": lambda r, i: ["pos", "neg"][i % 2]}, 200)
    assert (task.settings.text, task.name) == ([names["text"]], names["y"])


@pytest.mark.parametrize(
    "text",
    [
        lambda r, i: f"{words(4, 9)(r, i)} | Daily Paper",
        some_of(", ", "the food was good", "we waited", "so loud", "nice view"),
    ],
)
def test_texts_with_separators_are_not_joined_labels(text):
    task, names = understood({"text": text, "y": TOPIC}, 200)
    assert (task.settings.text, task.name) == ([names["text"]], names["y"])


def test_three_texts_ask_for_text():
    with pytest.raises(TercetError, match="several text columns.*--text"):
        understood({"a": words(5, 9), "b": words(5, 9), "c": words(5, 9), "y": TOPIC}, 40)


@pytest.mark.parametrize("rival", [one_of("low", "high"), one_of(0, 1), lambda r, i: round(r.random(), 3)])
def test_several_plausible_labels_are_listed(rival):
    with pytest.raises(TercetError, match=r"could be the label: 'c\d' \(.*\), 'c\d' \(.*\)\. Choose with --label"):
        understood({"text": words(4, 9), "y": TOPIC, "z": rival}, 80)


def test_columns_that_restate_the_label_are_no_rivals():
    makers = {
        "text": words(4, 9),
        "y": lambda r, i: "abc"[i % 3],
        "coded": lambda r, i: i % 3 + 10,
        "is a": lambda r, i: int(i % 3 == 0),
        "is b": lambda r, i: i % 3 == 1,
        "document": lambda r, i: i // 3,
    }
    task, names = understood(makers, 90)
    assert task.name == names["y"]


def test_a_flag_that_cuts_across_the_classes_is_a_rival():
    with pytest.raises(TercetError, match="could be the label"):
        understood({"text": words(4, 9), "sender": lambda r, i: "abcdef"[i % 6], "spam": lambda r, i: i % 2}, 90)


def test_flag_columns_are_one_multilabel_task():
    task, names = understood({"text": words(4, 9), **dict.fromkeys("xyz", one_of(0, 1)), "id": NOISE["counter"]}, 80)
    assert (task.name, task.type.name) == ("labels", "multilabel")
    assert task.type.labels == sorted(names[name] for name in "xyz")


def test_columns_of_ticks_and_blanks_are_one_multilabel_task():
    task, _ = understood({"text": words(4, 9), **dict.fromkeys("xyz", one_of("x", "x", ""))}, 80)
    assert (task.type.name, task.type.size) == ("multilabel", 3)


def test_the_recurring_text_of_an_unlabelled_pair_is_not_the_label():
    premise = lambda r, i: words(8, 12)(random.Random(i // 3), i)  # noqa: E731
    with pytest.raises(TercetError, match="No column .* looks like a label"):
        understood({"premise": premise, "hypothesis": words(5, 9)}, 90)


def test_one_hot_columns_are_classes():
    hot = {name: lambda r, i, place=place: int(i % 3 == place) for place, name in enumerate("xyz")}
    task, names = understood({"text": words(4, 9), **hot}, 30)
    assert task.type.name == "classification"
    assert task.class_rows == {names[name]: 10 for name in "xyz"}


def test_a_column_named_as_an_id_and_the_group_are_no_rivals():
    r = random.Random(0)
    rows = [
        {"user_id": r.randrange(4), "shop": r.choice("abcdefgh"), "text": words(4, 9)(r, i), "y": TOPIC(r, i)}
        for i in range(80)
    ]
    assert load_tasks(Recipe(train=rows, group="shop"))[0].name == "y"
