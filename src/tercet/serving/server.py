"""Listening, and stopping cleanly."""

import asyncio
import gc
import os
import signal
import socket
from collections.abc import Callable
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from tercet.console import note
from tercet.errors import TercetError

KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep an idle connection, so that they never reuse a closed one
STALL_SECONDS = 15.0  # for a request's headers to arrive, and for a client to read `STALL_BYTES` more of its answer
STALL_BYTES = 65_536  # with more bytes or fewer seconds, slow clients are dropped sooner


class TimedProtocol(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """Drops a client that stalls while it sends its headers or reads its answer.

    uvicorn times only the wait between requests, so such a client would keep its socket, and hold up a shutdown.
    """

    _head: asyncio.TimerHandle | None = None
    _answer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        transport.set_write_buffer_limits(0)  # so that `pause_writing` hears of any byte that has to wait
        self.timeout_keep_alive_task = self.loop.call_later(self.timeout_keep_alive, self.timeout_keep_alive_handler)

    def data_received(self, data: bytes) -> None:
        before = self.cycle  # a new one begins when a request's headers are complete
        super().data_received(data)
        if self.cycle is not before:
            self._cancel(self._head)
            self._head = None
        elif self._head is None and (before is None or before.response_complete):
            self._head = self.loop.call_later(STALL_SECONDS, self.transport.close)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch(float("inf"))

    def _watch(self, before: float) -> None:
        """Drop the client unless it has read enough since `before` bytes were waiting. If it has, look again later."""
        waiting = self.transport.get_write_buffer_size()
        if before - waiting < STALL_BYTES:
            self.transport.abort()
        else:
            self._answer = self.loop.call_later(STALL_SECONDS, self._watch, waiting)

    def resume_writing(self) -> None:
        self._cancel(self._answer)
        super().resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._cancel(self._head, self._answer)
        super().connection_lost(error)

    @staticmethod
    def _cancel(*timers: asyncio.TimerHandle | None) -> None:
        for timer in filter(None, timers):
            timer.cancel()


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host.strip("[]"), port), family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise TercetError(f"Cannot listen on {host}, port {port}: {reason}. Choose another --host or --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # else a small answer can wait 40 ms for an ACK
    return listener


def server_for(app: FastAPI) -> uvicorn.Server:
    # No access log, because a URL can hold a user's text.
    config = uvicorn.Config(
        app,
        http=TimedProtocol,
        log_level="warning",
        access_log=False,
        lifespan="on",
        ws="none",
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
    )
    return uvicorn.Server(config)


def run_until_stopped(app: FastAPI, host: str, port: int, listening: Callable[[str], None] | None = None) -> None:
    """Serve until SIGTERM or Ctrl-C, then answer the requests that were accepted, and return."""
    server = server_for(app)
    for number in (signal.SIGINT, signal.SIGTERM):
        # uvicorn raises the signal again once it has drained, which by default would end in an error status.
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        note(f"Serving on {url}. Open it to try a text; the API is at {url}/docs. Ctrl-C stops.")
        if listening:
            listening(url)
        gc.freeze()  # else each full collection would walk all that the libraries and the model have loaded
        server.run([listener])
