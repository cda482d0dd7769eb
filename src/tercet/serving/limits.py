"""What a request may hold, and how one is refused."""

from dataclasses import dataclass

BODY_SECONDS = 30  # for a body to arrive; a stalled client would otherwise hold up a shutdown for ever


@dataclass(frozen=True)
class Limits:
    max_body_bytes: int = 2_000_000
    max_rows: int = 1024
    max_characters: int = 100_000
    max_queue: int = 4096  # rows accepted and not yet answered


class Refusal(Exception):
    """An answer with an error status. Its message goes to the client alone."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
