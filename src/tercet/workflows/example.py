"""Copying the bundled example to where a user can work on it."""

import os
from pathlib import Path

from tercet.errors import TercetError
from tercet.recipe.load import BUNDLED


def example(folder: str | os.PathLike[str] = "example") -> Path:
    """Copy the bundled example's files into a folder. No file is replaced by other content.

    Args:
        folder: Where to put them. It is made if it does not exist.

    Returns:
        The folder's path.

    Raises:
        TercetError: If the folder holds a different file under one of the example's names.
    """
    folder = Path(folder).expanduser()
    copies = {folder / file.name: file.read_bytes() for file in sorted((BUNDLED / "example").iterdir())}
    for path, content in copies.items():
        if os.path.lexists(path) and path.read_bytes() != content:
            raise TercetError(f"{path} exists, and differs from the example's. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    for path, content in copies.items():
        path.write_bytes(content)
    return folder
