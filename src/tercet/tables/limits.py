"""What a table may hold. Each limit is far above real use, and is checked before memory is spent."""

from tercet.errors import TercetError

CELL_BYTES = 10_000_000
ROW_CHARACTERS = 50_000_000  # also one JSON value
COLUMNS = 20_000
NESTING = 100
SHEET_CELLS = 50_000_000  # of the rectangle around a sheet's values, which is held in memory
SPARSE_CELLS = 20_000_000  # of a table that is under 1% filled, because its rows have different columns

# Text packs to between a third and a tenth of its size.
UNPACKED_BYTES = 256_000_000
UNPACKED_RATIO = 100


def check_columns(name: str, count: int) -> None:
    if count > COLUMNS:
        raise TercetError(f"{name} has over {COLUMNS:,} columns, the limit. Keep the texts and labels, one row a line.")


def check_sparse(name: str, rows: int, columns: int, filled: int) -> None:
    if rows * columns > max(SPARSE_CELLS, 100 * filled):
        raise TercetError(
            f"A few rows of {name} stretch it to {columns:,} columns, which makes over {SPARSE_CELLS:,} empty cells,"
            " the limit. Give every row the same columns."
        )


def check_sheet(name: str, rows: int, columns: int) -> None:
    if rows * columns > SHEET_CELLS:
        raise TercetError(
            f"A sheet of {name} has values as far as column {columns:,} and row {rows:,}, over the limit of"
            f" {SHEET_CELLS:,} cells. Delete any stray cells, or save the table as CSV."
        )


def check_unpacked(name: str, packed: int, unpacked: int) -> None:
    if unpacked > max(UNPACKED_BYTES, UNPACKED_RATIO * packed):
        raise TercetError(
            f"{name} unpacks to over {UNPACKED_BYTES // 10**6} MB and over {UNPACKED_RATIO} times its size, the limit."
            " If it is a real table, save it as plain CSV."
        )


def too_long(name: str, line: int) -> TercetError:
    return TercetError(
        f"{name}, line {line}: over the limit of {CELL_BYTES // 10**6} MB a cell or {ROW_CHARACTERS // 10**6} MB a row."
        " Shorten it, or save one row a line."
    )


def too_deep(name: str, line: int) -> TercetError:
    return TercetError(f"{name}, line {line}: a value is nested over {NESTING} levels deep, the limit. Flatten it.")
