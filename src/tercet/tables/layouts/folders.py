"""A folder as a table: a subfolder for each class with a file for each text, or a file for each class."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from tercet.errors import TercetError
from tercet.wording import quoted

SPLITS = {"train", "training", "dev", "val", "valid", "validation", "test", "testing"}
TABLES = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx", ".xls", ".ods", ".gz")
UNLABELLED = {"unsup", "unlabelled", "unlabeled"}  # the first is the IMDb set's
SYSTEM = (".", "thumbs.db", "desktop.ini", "__macosx")  # how their names start
NOTICES = {"readme", "license", "licence"}


def folder_rows(
    folder: Path, read: Callable[[Path], str], expect: Sequence[str]
) -> tuple[Iterator[dict[str, str]], str]:
    """The rows, and how they are laid out. Where the column `file` is expected, names and subfolders mean nothing."""
    if "file" in expect:
        documents = _files(folder)
        _refuse_tables(folder, documents)
        return (_row(file, folder, read(file).strip()) for file in documents), "a text for each file"
    inside = _entries(folder)
    classes = [path for path in inside if path.is_dir()]
    files = inside
    if classes:
        files = [file for path in classes for file in _files(path)]
    splits = [path for path in classes or inside if path.stem.lower() in SPLITS]
    if splits and (len(splits) > 1 or len(classes) < 3):  # beside `bus` and `car`, `train` is a class
        raise TercetError(f"{folder} holds the splits {quoted(path.name for path in splits)}. Name one: {splits[0]}")
    _refuse_tables(folder, files)
    if classes:
        labels = {path: "" if path.name.lower() in UNLABELLED else path.name for path in classes}
        rows = (
            _row(file, folder, read(file).strip()) | {"label": labels[path]}
            for path in classes
            for file in _files(path)
        )
        return rows, "a class for each subfolder, and a text for each file"
    # Classes have names, where documents have numbers.
    if any(file.stem[:1].isdigit() or file.stem[-1:].isdigit() for file in files):
        return (_row(file, folder, read(file).strip()) for file in files), "a text for each file"
    lines = ((file, line.strip()) for file in files for line in read(file).split("\n"))
    rows = ({"text": line, "label": file.stem} for file, line in lines if line)
    return rows, "a class for each file, and a text for each line"


def _refuse_tables(folder: Path, files: list[Path]) -> None:
    if table := next((file for file in files if file.suffix.lower() in TABLES), None):
        pattern = folder / (f"*{table.suffix}" if table.parent == folder else f"*/*{table.suffix}")
        raise TercetError(f"{folder} is a folder of tables. Name one, or give a pattern such as '{pattern}'.")


def _row(file: Path, folder: Path, text: str) -> dict[str, str]:
    return {"file": file.relative_to(folder).as_posix(), "text": text}


def _entries(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.lower().startswith(SYSTEM))
    return sorted(path for path in visible if path.stem.lower() not in NOTICES or path.is_dir())


def _files(folder: Path) -> list[Path]:
    """The files at any depth. Links to folders are not followed, since they may lead in a circle."""
    files = []
    for path in _entries(folder):
        if path.is_symlink() and not path.is_file():
            continue
        if path.is_dir():
            files += _files(path)
        else:
            files.append(path)
    return files
