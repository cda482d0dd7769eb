"""What a column's name says. Values alone cannot tell a prediction from a label, or a customer from a class."""

import re

# What Tercet adds to a table, as TASK_ENDING, with a number after it if that name was taken.
OWN_ENDINGS = ("prediction", "confidence", r"top\d+", "novelty", "abstained", "guess", "picked")
OWN = re.compile(rf".+_({'|'.join(OWN_ENDINGS)})(_\d+)?", re.IGNORECASE)

# These match a name's words, in lower case.
LABEL = re.compile(r"(gold |true |class )?labels?|cats")
LIKE_LABEL = re.compile(
    r"\b(labels?|class(es)?|categor(y|ies)|cats|intents?|sentiment|polarity|tags?|topics?|choices)\b"
)
LIKE_SCORE = re.compile(r"\b(scores?|ratings?|points|marks?|grade|count|age|price|amount|percent(age)?|pct|minutes)\b")
HEADING = re.compile(r"\b(title|subject|headline|heading|betreff|titel|titre|objet|asunto|t[ií]tulo)\b|标题|件名|제목")
BODY = re.compile(r"\b(body|text|content|message|description|details|review|narrative|article|abstract)\b")
SIDE = re.compile(
    r"\b(quer(y|ies)|search|question|answer|premise|hypothesis|claim|evidence|context|passage|prompt|sentence"
    r"|reference|candidate|anchor)\b"
)
VOTES = re.compile(r"\b(votes|ratings|judge?ments|annotations|annotators?|raters?|responses)\b")
ID = re.compile(r"\b(id|index|idx|uuid)$|^unnamed \d+$|^(annotator( labels)?|lead time)$")

# In a sheet from `suggest`, the column LABEL_picked says why each row is there.
PICKED = "_picked"
AT_RANDOM = "at random"


def picked_label(columns: list[str]) -> str | None:
    """The column that `suggest` left to be filled in, if it wrote this table."""
    folded = set(map(str.casefold, columns))
    return next((name for name in reversed(columns) if name.casefold() + PICKED in folded), None)


def is_own(name: str) -> bool:
    """Whether this is one of Tercet's own answers, which is never taken for a label or a text unless it is named."""
    return bool(OWN.fullmatch(name))


def is_label(name: str) -> bool:
    """Whether the name says outright that this is the label."""
    return bool(LABEL.fullmatch(_words(name)))


def is_like_label(name: str) -> bool:
    return bool(LIKE_LABEL.search(_words(name))) and not is_id(name)


def is_guess(name: str) -> bool:
    """Whether it holds some model's answers."""
    return _words(name).startswith(("pred", "suggest"))


def is_like_score(name: str) -> bool:
    return bool(LIKE_SCORE.search(_words(name)))


def is_heading(name: str) -> bool:
    """Whether it is named as the title of a longer text."""
    return bool(HEADING.search(_words(name)))


def is_body(name: str) -> bool:
    """Whether it is named as a whole text, which may have a title."""
    return bool(BODY.search(_words(name)))


def is_side_of_pair(name: str) -> bool:
    """Whether it is named as one of two texts that are compared."""
    return bool(SIDE.search(_words(name)))


def is_like_text(name: str) -> bool:
    """Whether it is named as any sort of text."""
    return (is_body(name) or is_side_of_pair(name)) and not is_like_label(name)


def is_like_votes(name: str) -> bool:
    """Whether it is named as the answers of several annotators."""
    return bool(VOTES.search(_words(name)))


def is_id(name: str) -> bool:
    """Whether the name is that of an identifier. `label id` and its like name labels."""
    words = _words(name)
    is_label_id = words.endswith(" id") and LIKE_LABEL.match(words)
    return bool(ID.search(words)) and not is_label_id


def last_key(name: str) -> str:
    """`text`, of `data.text`."""
    return name.rpartition(".")[2]


def _words(name: str) -> str:
    """The name's last key as lower-case words: `gold label 2`, of `data.goldLabel2`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z\d])", " ", last_key(name))
    return " ".join(re.findall(r"[^\W_]+", spaced)).lower()
