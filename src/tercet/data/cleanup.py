"""Text clean-up, applied alike in training and in prediction."""

import re

# Applied in order. Plain patterns with no look-around, so that an export can save them for other regex engines.
TREEBANK = [
    (r"-(?:LRB|lrb)- ?", "("),
    (r" ?-(?:RRB|rrb)-", ")"),
    (r"-(?:LSB|lsb)- ?", "["),
    (r" ?-(?:RSB|rsb)-", "]"),
    (r"-(?:LCB|lcb)- ?", "{"),
    (r" ?-(?:RCB|rcb)-", "}"),
    (r"``|''|[“”„]", '"'),
    (r"[`‘’]", "'"),
    (r"(?i) (n't|'s|'re|'ve|'ll|'d|'m)\b", r"\1"),
    (r"\\([/*])", r"\1"),
]
RULES: dict[str, list[tuple[str, str]]] = {"none": [], "treebank": TREEBANK}


def clean(texts: list[str], method: str) -> list[str]:
    for pattern, replacement in RULES[method]:
        replace = re.compile(pattern).sub
        texts = [replace(replacement, text) for text in texts]
    return texts
