"""Messages are written once, with the command line's options. For a caller in Python, those become keywords."""

import re
import shlex
import tomllib

# The program sets this. It belongs to the process and not to a context, since the server answers in other threads.
on_command_line = False

# A keyword is its option with underscores, but for these.
RENAMED = {"class": "classes", "suspects": "find_suspects", "weight": "row_weight", "feature": "features"}
IN_OTHER_WORDS = {"bi-encoder": "pair='cosine'", "json": "to_json()", "verbose": "TERCET_VERBOSE=1"}
# The options that take no value. `--no-X` is `X=False`.
SWITCHES = frozenset(
    {"answer-all", "cascade", "clusters", "features", "guard-formulas", "header", "int8", "large", "novelty"}
    | {"overwrite", "rescore", "resume", "retrieval", "static", "suspects", "texts"}
)

_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_NUMBER = r"-?\d+(?:\.\d+)?"
_PLACEHOLDER = r"[A-Z][A-Z+]{2,}(?:\[:[A-Z]+\]|:\w+)?"
# A bare word after an option is mostly prose, as in "give --text twice". These are values.
_WORD = r"onnx|mlflow|(?:sentence-)?transformers|none|cpu|cuda(?::\d+)?|words"
_PATH = r"[\w.~-]*/[\w./@-]*\w"  # it is tried first, since it may begin as any other value does
_PARTS = re.compile(
    rf"""
      (?<!\w){_QUOTED}(?!\w)                      # the user's own text
    | \btercet\ [a-z]+\b.*?(?=\.\s|\.$|`|$)       # a whole command, which is right as it stands
    | (?<![^\s(])--set\ (?P<setting>(?:{_QUOTED})+|[\w.]+=[\w.-]*\w)
    | (?<![^\s(])--(?P<option>[a-z][a-z0-9-]*)
      (?: [ =](?P<value>{_QUOTED}|(?:{_PATH}|{_NUMBER}|{_PLACEHOLDER}|{_WORD})(?![\w'])|[.,](?=\s|$))
        | =(?P<attached>\S*[^\s.]) )?
    """,
    re.VERBOSE | re.MULTILINE,
)


def for_caller(message: str) -> str:
    """The message in the terms of the interface that is in use."""
    return message if on_command_line else with_keywords(message)


def with_keywords(message: str) -> str:
    """Rewrite `--label stars` and its like as Python's keywords. Quoted text is left as it is."""
    return _PARTS.sub(_rewritten, message)


def keyword_of(option: str) -> str:
    """The keyword for an option, which is given without its dashes."""
    if option.removeprefix("no-") in SWITCHES:
        option = option.removeprefix("no-")
    return RENAMED.get(option, option.replace("-", "_"))


def _rewritten(found: re.Match[str]) -> str:
    if found["setting"]:
        return _setting(found["setting"])
    option = found["option"]
    if option is None:
        return found[0]
    rest = found[0].removeprefix(f"--{option}")
    if option in IN_OTHER_WORDS:
        return IN_OTHER_WORDS[option] + rest
    if option.removeprefix("no-") in SWITCHES:
        return f"{keyword_of(option)}={not option.startswith('no-')}{rest}"
    return f"{keyword_of(option)}={_literal(found['value'] or found['attached'] or '')}"


def _setting(typed: str) -> str:
    """`--set` takes a shell's word, whose value is TOML or else a bare string."""
    key, _, value = shlex.split(typed)[0].partition("=")
    try:
        return f"{key}={tomllib.loads(f'value = {value}')['value']!r}"
    except tomllib.TOMLDecodeError:
        return f"{key}={value!r}"


def _literal(value: str) -> str:
    as_it_stands = re.fullmatch(f"|{_QUOTED}|{_NUMBER}|{_PLACEHOLDER}", value)
    return value if as_it_stands else repr(value)
