import random

import numpy as np
import pytest

from tercet.data import shingles
from tercet.data.groups import near_copy_rows
from tercet.data.inputs import Inputs
from tercet.data.load import load_tasks
from tercet.data.near_copies import near_copies
from tercet.data.traces import Traces
from tercet.recipe.recipe import Recipe

DISCLAIMER = (
    "This message is private and meant only for the person to whom it was sent. If it has reached you by mistake,"
    " please tell the sender at once and destroy every copy that you hold."
)
COPIES = {
    "reply": lambda text: f"RE: {text}",
    "forward": lambda text: f"Fwd: Re: {text.upper()}!!",
    "quoted": lambda text: f"Thanks, that worked.\n\nOn Monday you wrote:\n> {text.replace(' ', chr(10) + '> ', 1)}",
    "signed": lambda text: f"{text}\nSent from my phone",
    "edited": lambda text: " ".join([*text.split()[:7], "changed", *text.split()[8:]]),
}


def sentences(count, words=14, seed=0, letters="abcdefghijklmnop", space=" "):
    draw = random.Random(seed)
    vocabulary = ["".join(draw.choices(letters, k=draw.randint(4, 11))) for _ in range(3000)]
    return [space.join(draw.choices(vocabulary, k=words)) for _ in range(count)]


def numbers(texts):
    return near_copies(Inputs.of(texts).text)


def labelled(texts, period):
    return [{"text": text, "label": "ab"[place % period % 2]} for place, text in enumerate(texts)]


def load(rows, **keys):
    (task,) = load_tasks(Recipe(train=rows, **keys))
    return task


@pytest.mark.parametrize("kind", COPIES)
def test_a_near_copy_stays_on_its_originals_side(kind):
    texts = sentences(80)
    task = load(labelled(texts + list(map(COPIES[kind], texts)), 80))
    assert len(task.dev) == 32
    assert not set((task.dev.lines - 1) % 80) & set((task.train.lines - 1) % 80)
    assert len(np.unique(task.dev.units())) == 16
    assert any("160 rows are near-copies" in note and "80 groups" in note for note in task.notes)


@pytest.mark.parametrize(("words", "kind"), [(1, "reply"), (3, "forward"), (4, "signed"), (5, "quoted")])
def test_copies_of_short_texts_are_found(words, kind):
    texts = list(dict.fromkeys(sentences(50, words)))
    originals, copies = np.split(numbers(texts + list(map(COPIES[kind], texts))), 2)
    assert np.array_equal(originals, copies) and len(set(originals)) == len(texts)


def test_a_template_is_one_group_whatever_its_numbers_and_names():
    names = sentences(8, 1, seed=1)
    filled = [
        f"Dear {name}, order {7 * n} of {n} May is late. {text}"
        for text in sentences(20, 20)
        for n, name in enumerate(names)
    ]
    found = numbers(filled).reshape(20, 8)
    assert (found == found[:, :1]).all() and len(set(found[:, 0])) == 20


def test_long_replies_to_one_text_are_joined_through_it():
    original, *others = sentences(40)
    replies = [f"{own}\n> {original}" for own in sentences(3, 60, seed=1)]
    found = numbers([*replies, original, *others])
    assert len(set(found[:4])) == 1 and len(set(found)) == 40


@pytest.mark.parametrize("letters", ["猫犬鳥魚山川海空雨雪花木森林火水", "กขคงจฉชซญดตถทนบปผพฟมยรลว", "абвгдежзик"])
def test_a_quotation_is_found_in_any_script(letters):
    texts = sentences(60, letters=letters, space=" " if letters.startswith("а") else "")
    originals, copies = np.split(numbers(texts + [letters[:7] + text + letters[:5] for text in texts]), 2)
    assert np.array_equal(originals, copies) and len(set(originals)) == 60


def test_texts_that_only_resemble_each_other_stay_apart():
    intents = [
        f"how do i {verb} my {noun}" for verb in ("find", "change", "cancel") for noun in ("card", "pin", "order")
    ]
    signs = [":)", ":(", "Great 👍", "Great 👎", "dog bites man", "man bites dog", "room 1", "room 2"]
    tickets = [f"{text} {DISCLAIMER}" for text in sentences(60, 4)]
    texts = intents + signs + tickets
    assert len(set(numbers(texts))) == len(texts)


def test_texts_made_of_a_few_phrases_do_not_chain_into_one_group():
    phrases = sentences(12, 8)
    texts = [f"{first} {second}" for first in phrases for second in phrases]
    assert np.bincount(numbers(texts)).max() <= len(texts) / 10


def test_a_reply_stays_with_its_original_inside_a_chain_that_is_too_long_for_a_group():
    words = " ".join(sentences(40)).split()
    chain = [" ".join(words[22 * link : 23 * link + 60]) for link in range(16)]
    found = numbers([*chain, f"See below. > {chain[0]}"])
    assert found[0] == found[-1] and len(set(found)) == len(chain)


def test_groups_do_not_depend_on_chunks_blocks_or_sampling(monkeypatch):
    texts = sentences(30, 200)
    texts += list(map(COPIES["quoted"], texts))
    monkeypatch.setattr(shingles, "BLOCK_BYTES", 4000)
    monkeypatch.setattr(shingles, "SAMPLED_BYTES", 0)
    inputs = Inputs.of(["left out", *texts[:7]])[1:] + Inputs.of([]) + Inputs.of(texts[7:])
    assert len(shingles.shingles(inputs.text).hashes) < 60 * 200 / 4
    originals, copies = np.split(near_copies(inputs.text), 2)
    assert np.array_equal(originals, copies) and len(set(originals)) == 30


def test_pairs_are_near_copies_only_if_both_texts_are():
    one, two, three = sentences(3)
    found = near_copy_rows(Inputs.of_rows([[one, two], [f"RE: {two}", f"{one} Thanks"], [one, three]]).texts)
    assert found[0] == found[1] != found[2]


def test_a_few_near_copies_move_only_a_few_rows_of_the_split():
    texts = sentences(600)
    plain = load(labelled(texts, 600))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tercet.data.labelled.near_copy_rows", lambda columns: np.maximum(np.arange(600), 2))
        joined = load(labelled(texts, 600))
    assert len(np.setdiff1d(plain.dev.lines, joined.dev.lines)) <= 3


def test_the_phrases_of_a_tree_stay_together_but_rows_of_minified_json_do_not(tmp_path):
    trees = [f"({n % 2} (0 a{n}) (1 (0 b{n}) (1 c{n})))" for n in range(40)]
    (tmp_path / "trees.txt").write_text("\n\n".join(trees))
    task = load(str(tmp_path / "trees.txt"))
    train, dev = ({text.split()[0][1:] for (text,) in rows.inputs.rows()} for rows in (task.train, task.dev))
    assert len(dev) == 8 and not train & dev
    assert any("share a record" in note and "40 groups" in note for note in task.notes)
    (tmp_path / "rows.json").write_text(str(labelled(sentences(40), 40)).replace("'", '"'))
    assert len(set(load(str(tmp_path / "rows.json")).dev.units())) == 8


def test_near_copies_of_dev_rows_are_named_and_never_added_from_an_extra_file():
    texts = sentences(60)
    replies = labelled([f"RE: {text}" for text in texts], 60)
    task = load(labelled(texts, 60), extra=[{"train": replies}])
    assert len(task.train) == 2 * 48 and not set(task.dev.lines) & set(task.train.lines)
    assert "near-copies of 60 of the 60 dev rows" in load(labelled(texts, 60), dev=replies).warnings[0]


def test_classes_that_are_each_one_template_are_split_with_a_warning():
    rows = [{"text": f"{text} {n}", "label": text[:9]} for text in sentences(20) for n in range(5)]
    task = load(rows, text="text", label="label")
    assert len(task.dev) == 20 and any("had to be split" in warning for warning in task.warnings)
    assert not any("stay together" in note for note in task.notes)


def test_a_search_keeps_the_near_copies_of_a_query_together():
    queries = sentences(60)
    pairs = zip(queries + [f"RE: {query}" for query in queries], sentences(120, 20, seed=1), strict=True)
    task = load([{"query": query, "answer": answer} for query, answer in pairs], retrieval=True)
    assert len(task.dev) == 24 and not set((task.dev.lines - 1) % 60) & set((task.train.lines - 1) % 60)


@pytest.mark.parametrize("kind", COPIES)
def test_traces_tell_a_near_copy_from_a_new_text_with_the_same_boilerplate(kind):
    learnt, new = ([f"{text}. {DISCLAIMER}" for text in sentences(60, 30, seed)] for seed in (0, 1))
    traces = Traces.of(Inputs.of(learnt[:40])) + Traces.of(Inputs.of([*learnt[20:], ":)"]))
    found = traces.copied_by(Inputs.of([*map(COPIES[kind], learnt + new), ":("]))
    assert found.tolist() == [True] * 60 + [False] * 61


def test_traces_of_a_pair_need_both_texts_in_either_order():
    first, second = sentences(20), sentences(20, seed=1)
    traces = Traces.of(Inputs.of(first, second))
    quoted = list(map(COPIES["quoted"], first))
    assert traces.copied_by(Inputs.of(second, quoted)).all()
    assert not traces.copied_by(Inputs.of(quoted, second[::-1])).any()


def test_traces_are_those_that_runs_have_saved():
    traces = Traces.of(Inputs.of(["Re: order 66 never came to my new address"]))
    assert [*traces.wordings, *traces.pieces] == [12324547837246728212, 12558778951327539963, 12078490156175834147]
