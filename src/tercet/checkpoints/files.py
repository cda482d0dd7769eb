"""A published model's files, from a folder or from the Hugging Face hub."""

import json
from pathlib import Path
from typing import Any

from tercet.errors import TercetError


class Files:
    """The files of one model. The hub is asked only for what its local cache does not know."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else None
        self.unreachable = False
        self._revision: str | None = None

    def path(self, file: str) -> Path | None:
        """Where the file is, or None if the model has none of that name."""
        if self.folder:
            return self.folder / file if (self.folder / file).is_file() else None
        path = self._from_hub(file)
        if path and not self._revision:
            # Later files come from the same commit, even if the model is updated in between.
            self._revision = path.parents[file.count("/")].name
        return path

    def json(self, file: str) -> Any:
        """The file's content, or an empty dict if there is none."""
        path = self.path(file)
        try:
            return json.loads(path.read_text("utf-8")) if path else {}
        except ValueError as error:
            raise TercetError(f"The model {self.name} has a damaged {file}: {error}.") from None

    def _from_hub(self, file: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        try:
            cached = try_to_load_from_cache(self.name, file, revision=self._revision)
            if cached is not None:
                return Path(cached) if isinstance(cached, str) else None  # the cache also records absent files
            return None if self.unreachable else Path(hf_hub_download(self.name, file, revision=self._revision))
        except errors.LocalEntryNotFoundError as error:
            # Either there is no connection, or a mirror said no without saying why.
            self.unreachable = not isinstance(error.__cause__, errors.HfHubHTTPError)
            return None
        except (errors.EntryNotFoundError, errors.HFValidationError, errors.HfHubHTTPError):
            return None
        except Exception as error:  # a broken download raises whatever the hub's HTTP client does
            raise TercetError(f"Cannot fetch {file} of the model {self.name!r}: {error}. Try again.") from error

    def lacks(self, file: str, remedy: str) -> TercetError:
        if self.unreachable:
            return TercetError(
                f"Cannot fetch {file} of the model {self.name!r}: it is not in the cache, and the hub is out of reach."
                " Connect once, or give --model a folder."
            )
        return TercetError(f"Cannot find {file} of the model {self.name!r}. {remedy}")
