"""A published model's files, from a folder or from the Hugging Face hub."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tercet.errors import TercetError
from tercet.opened import record_read


class Files:
    """The files of a folder, or of `NAME` or `NAME@REVISION` on the hub, which is asked only what its cache lacks.

    A file counts as absent only if the hub has said so. Any other failure is an error, since a model that is read
    without one of its files may give wrong results.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.folder = Path(name).expanduser() if Path(name).expanduser().is_dir() else None
        self.repository, _, self.revision = name.partition("@")
        self.commit: str | None = None
        self._snapshot: Path | None = None

    def path(self, file: str) -> Path | None:
        """Where the file is, or None if the model has none of that name."""
        path = self._find(file)
        if path:
            record_read(path)
        return path

    def _find(self, file: str) -> Path | None:
        if self.folder:
            return self.folder / file if (self.folder / file).is_file() else None
        path = self._from_hub(file)
        if path and not self._snapshot:
            # Later files come from the same commit, even if the model is updated in between.
            self._snapshot = path.parents[file.count("/")]
            self.commit = self._snapshot.name
        return path

    def json(self, file: str) -> Any:
        """The file's content, or an empty dict if there is none."""
        path = self.path(file)
        try:
            return json.loads(path.read_text("utf-8")) if path else {}
        except ValueError as error:
            raise TercetError(f"The model {self.name} has a damaged {file}: {error}.") from None

    def lacks(self, file: str, remedy: str) -> TercetError:
        """The error for a file that is needed and absent."""
        return TercetError(f"Cannot find {file} of the model {self.name!r}. {remedy}")

    def _from_hub(self, file: str) -> Path | None:
        from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

        revision = self.commit or self.revision or None
        try:
            cached = try_to_load_from_cache(self.repository, file, revision=revision)
            if cached is not None:
                return Path(cached) if isinstance(cached, str) else None  # the cache also records absent files
            if self._unlisted(file):
                return None
            return Path(hf_hub_download(self.repository, file, revision=revision))
        except errors.HFValidationError:
            return None
        except Exception as error:  # a broken download raises whatever the hub's HTTP client does
            cause = (error.__cause__ or error) if isinstance(error, errors.LocalEntryNotFoundError) else error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            if isinstance(cause, errors.GatedRepoError):
                problem = "it is gated. Accept its terms on its page on the hub, and run `hf auth login`"
            elif isinstance(cause, errors.RevisionNotFoundError):
                problem = f"it has no revision {revision!r}. Put a branch, a tag or a whole commit hash after the @"
            elif status == 404 and not (self.commit and isinstance(cause, errors.RepositoryNotFoundError)):
                self._remember_absent(file)
                return None
            elif status in (401, 403, 404):
                problem = f"the hub answered {status}. Check the name; for a private model, run `hf auth login`"
            elif status:
                problem = f"the hub answered {status}. Try again later"
            elif isinstance(error, errors.LocalEntryNotFoundError):
                problem = (
                    "the hub is out of reach, and its cache here does not say what that file holds or that there is"
                    " none. Connect once, or give a folder that holds the whole model"
                )
            else:
                problem = f"{error}. Try again"
            raise TercetError(f"Cannot fetch {file} of the model {self.name!r}: {problem}.") from error

    def _unlisted(self, file: str) -> bool:
        """Whether the cache's list of the commit's files, which `hf download` leaves, lacks this one."""
        from huggingface_hub import errors, get_cached_repo_tree

        with suppress(errors.CachedRepoTreeNotFoundError):
            listed = get_cached_repo_tree(self.repository, revision=self.commit or self.revision or None)
            return all(entry.path != file for entry in listed)
        return False

    def _remember_absent(self, file: str) -> None:
        """Mark the file as absent in the cache. The hub's client does so only on a header that a mirror's 404 lacks."""
        if self._snapshot:
            mark = self._snapshot.parents[1] / ".no_exist" / self._snapshot.name / file
            with suppress(OSError):  # a cache may be read-only
                mark.parent.mkdir(parents=True, exist_ok=True)
                mark.touch()
