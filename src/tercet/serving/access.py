"""Who may call the server, what a request may hold, and how one is refused."""

import ipaddress
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from tercet.errors import TercetError

REMEDY = "Set a key in TERCET_API_KEY or with --api-key, or give --no-auth if something else guards the server."
# How long a request's body may take to arrive. More suits slow clients, and lets a stalled one delay a shutdown longer.
BODY_SECONDS = 30


@dataclass(frozen=True)
class Limits:
    """The most that a request, and the queue, may hold."""

    max_body_bytes: int = 2_000_000
    max_rows: int = 2048  # as in OpenAI's API, whose clients fill a request up to that
    max_characters: int = 100_000
    max_queue: int = 4096  # rows accepted and not yet answered


class Refusal(Exception):
    """An answer with an error status. Its message goes to the client alone."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@lru_cache(maxsize=16)  # every request asks
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


@dataclass(frozen=True)
class Access:
    """The API key that requests must carry, or else whether the user has `waived` the need for one."""

    key: str | None = field(default=None, repr=False)
    waived: bool = False

    def check_address(self, host: str) -> None:
        """Refuse to listen where strangers could call, unless a key or a waiver says otherwise."""
        if self.key is not None and self.waived:
            raise TercetError("There is both an API key and --no-auth. Drop one; the key may be in TERCET_API_KEY.")
        if self.key is not None and not re.fullmatch(r"[!-~]+", self.key):
            raise TercetError("The API key goes in a header, so it must be ASCII, not empty, and without spaces.")
        if not (self.key or self.waived or is_loopback(host)):
            raise TercetError(f"Other machines can reach --host {host!r}, so it needs an API key. {REMEDY}")

    def admits(self, headers: Mapping[str, str]) -> bool:
        """Whether a request with these headers would pass `check_request`."""
        try:
            self.check_request(headers)
        except Refusal:
            return False
        return True

    def check_request(self, headers: Mapping[str, str]) -> None:
        """Raise a `Refusal` unless the request has the key or, on a server without one, was sent to this machine."""
        if self.key:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.strip().encode(), self.key.encode()):
                raise Refusal(401, "Send the server's API key as the header `Authorization: Bearer KEY`.")
        elif not self.waived:
            # A web page can point its own host name at 127.0.0.1 and then read the answers. The Host header shows it.
            host = re.sub(r":\d+$", "", headers.get("host", "localhost"))
            if not is_loopback(host):
                raise Refusal(403, f"Without an API key, this server answers only as localhost or 127.0.0.1. {REMEDY}")
