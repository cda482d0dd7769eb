"""Several columns as the fields of one text: joining them, and sharing the length limit fairly among them."""

from collections.abc import Sequence

from tokenizers import Encoding

BREAK = "\n"  # between two fields


def fair_shares(lengths: Sequence[int], room: int) -> list[int]:
    """Share out so many tokens equally. What a short field does not need goes to the longer ones."""
    shares = list(lengths)
    for done, place in enumerate(sorted(range(len(shares)), key=shares.__getitem__)):
        shares[place] = min(shares[place], room // (len(shares) - done))
        room -= shares[place]
    return shares


def within_shares(fields: list[str], encodings: list[Encoding], room: int, kept: str) -> str:
    """Cut each of a text's fields to its share of the tokens.

    Args:
        fields: The text's fields.
        encodings: Their tokens, with offsets and without special tokens.
        room: The tokens for all of them.
        kept: What is kept of a field that is too long: its `start`, its `end` or both its `ends`.

    Returns:
        The fields, joined again.
    """
    parts = []
    for field, encoding, share in zip(fields, encodings, fair_shares(list(map(len, encodings)), room), strict=True):
        if share == len(encoding):
            parts.append(field)
            continue
        from_start = {"start": share, "end": 0, "ends": share // 2}[kept]
        characters = encoding.offsets
        start = field[: characters[from_start - 1][1]] if from_start else ""
        end = field[characters[from_start - share][0] :] if from_start < share else ""
        parts.append(f"{start} {end}".strip())
    return BREAK.join(parts)
