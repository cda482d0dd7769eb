"""A table of questions and answers that a tiny encoder can learn to search."""

import random

import tiny

KEYS = [word for words in (*tiny.WORDS.values(), *tiny.TOPICS.values()) for word in words]


def faq(count=120, seed=0):
    """A `question` and its `answer` share three words that no other row has together. `wrong` shares two."""
    draw, rows, seen = random.Random(seed), [], set()
    while len(rows) < count:
        *words, other = draw.sample(KEYS, 4)
        if frozenset(words) not in seen:
            seen.add(frozenset(words))
            own = [draw.sample(words, 3), draw.sample(words, 3), [*words[:2], other]]
            texts = [" ".join(keys + draw.choices(tiny.FILLER, k=draw.randint(1, 4))) for keys in own]
            rows.append(dict(zip(["question", "answer", "wrong"], texts, strict=True)))
    return rows


def pairs(count=120, seed=0):
    return [{"question": row["question"], "answer": row["answer"]} for row in faq(count, seed)]
