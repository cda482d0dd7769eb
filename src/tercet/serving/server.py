"""Listening, and stopping cleanly."""

import os
import signal
import socket

import uvicorn
from fastapi import FastAPI

from tercet.console import note
from tercet.errors import TercetError

KEEP_ALIVE_SECONDS = 75  # longer than load balancers keep an idle connection, so that they never reuse a closed one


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
        app, log_level="warning", access_log=False, lifespan="on", ws="none", timeout_keep_alive=KEEP_ALIVE_SECONDS
    )
    return uvicorn.Server(config)


def run_until_stopped(app: FastAPI, host: str, port: int) -> None:
    """Serve until SIGTERM or Ctrl-C, then answer the requests that were accepted, and return."""
    server = server_for(app)
    for number in (signal.SIGINT, signal.SIGTERM):
        # uvicorn raises the signal again once it has drained, which by default would end in an error status.
        signal.signal(number, lambda *_: setattr(server, "should_exit", True))
    with listen(host, port) as listener:
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        note(f"Serving on {url}. Open it to try a text; the API is at {url}/docs. Ctrl-C stops.")
        server.run([listener])
