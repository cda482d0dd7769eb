"""A server in a thread of this process, on loopback."""

import threading
from contextlib import contextmanager

import httpx

from tercet.serving.access import Access, Limits
from tercet.serving.app import create_app
from tercet.serving.server import listen, server_for

LIMITS = Limits(max_body_bytes=50_000, max_rows=300, max_characters=2000)
OPEN = Access()


@contextmanager
def serving(model, limits=LIMITS, access=OPEN, task=None, corpus=None):
    server = server_for(create_app(model, limits, access, task, corpus))
    with listen("127.0.0.1", 0) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with httpx.Client(base_url=url, trust_env=False, timeout=20, verify=False) as client:
                yield client
        finally:
            server.should_exit = True
            thread.join(10)
