"""What a table may hold. Each limit is far above real use, and is checked before memory is spent."""

from typing import Any

from tercet.errors import TercetError

CELL_BYTES = 10_000_000
ROW_CHARACTERS = 50_000_000  # also one JSON value
COLUMNS = 20_000
NESTING = 100
SHEET_CELLS = 50_000_000  # of the rectangle around a sheet's values, which is held in memory
SPARSE_CELLS = 20_000_000  # of a table that is under 1% filled, because its rows have different columns
# A packed file is refused if it unpacks to more than both of these.
UNPACKED_BYTES = 256_000_000
UNPACKED_RATIO = 100  # times its packed size; text packs to between a third and a tenth of its size
# So is a file whose aliases or shared values, written out for each row, come to more than both of these.
REPEATED_CHARACTERS = 10_000_000
REPEATED_RATIO = 20  # times its size
ROW_COST = 50  # the characters that a row counts for beside its own, so that tiny rows are not free


def check_columns(name: str, count: int, rows: int = 0, filled: int = 0) -> None:
    """Refuse a table with too many columns, or one whose `filled` cells are a tiny part of the whole."""
    if count > COLUMNS:
        raise TercetError(f"{name} has over {COLUMNS:,} columns, the limit. Keep the texts and labels, one row a line.")
    if rows * count > max(SPARSE_CELLS, 100 * filled):
        stretched = f"A few rows of {name} stretch it to {count:,} columns"
        raise TercetError(f"{stretched} and {SPARSE_CELLS:,} empty cells, the limit. Give every row the same columns.")


def check_unpacked(name: str, packed: int, unpacked: int, rows: int = 0, columns: int = 0) -> None:
    """Refuse a file that would take far more memory than its size suggests. The sizes are in bytes."""
    if rows * columns > SHEET_CELLS:
        far = f"A sheet of {name} has values as far as column {columns:,} and row {rows:,}"
        raise TercetError(f"{far}, over the limit of {SHEET_CELLS:,} cells. Delete any stray cells, or save it as CSV.")
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        limit = f"over {UNPACKED_BYTES // 10**6} MB and over {UNPACKED_RATIO} times its size, the limit"
        raise TercetError(f"{name} unpacks to {limit}. If it is a real table, save it as plain CSV.")


def check_repeats(name: str, size: int, written_out: int) -> None:
    """Refuse a file of `size` characters that has far more once its repeated values are `written_out`."""
    if written_out > max(REPEATED_CHARACTERS, REPEATED_RATIO * size):
        limit = f"over {REPEATED_RATIO} times its size, the limit"
        raise TercetError(f"The aliases or shared values of {name} make it {limit}. Save one row a line, as CSV.")


def check_depth(name: str, line: int, depth: int) -> None:
    """Refuse a value, on this line of the file `name`, that is nested so many levels deep."""
    if depth > NESTING:
        raise TercetError(f"{name}, line {line}: a value is nested over {NESTING} levels deep, the limit. Flatten it.")


def depth_of(value: Any) -> int:
    """How many levels of lists and dicts a value has, counted no further than one past the limit."""
    depth = 0
    level = [value]
    while depth <= NESTING and (containers := [one for one in level if isinstance(one, list | tuple | dict)]):
        depth += 1
        distinct = {id(one): one for one in containers}.values()  # a value from Python may hold itself
        level = [item for one in distinct for item in (one.values() if isinstance(one, dict) else one)]
    return depth


def too_long(name: str, line: int) -> TercetError:
    limit = f"{CELL_BYTES // 10**6} MB a cell or {ROW_CHARACTERS // 10**6} MB a row"
    return TercetError(f"{name}, line {line}: over the limit of {limit}. Shorten it, or save one row a line.")
