"""Fetching a model from a mock hub on loopback. A failed request is never an absent file."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
import tiny
from harness import CLASSES, trained

import tercet
from tercet import TercetError
from tercet.checkpoints.checkpoint import published

MAIN, OLD = "a" * 40, "b" * 40


@pytest.fixture(scope="module")
def commits(tmp_path_factory, checkpoint):
    folder = tmp_path_factory.mktemp("main")
    tiny.save_sentence_model(folder, {"pooling_mode_cls_token": True})
    return {MAIN: folder, OLD: type(folder)(checkpoint)}


@pytest.fixture
def hub(commits, tmp_path, monkeypatch):
    """It has `some/tiny`. `faults` maps a file to (status, error code); a `mirror` gives no codes with its 404s."""
    state = SimpleNamespace(faults={}, mirror=False, asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path)
            revision, _, file = self.path.removeprefix("/some/tiny/resolve/").partition("/")
            commit = {"main": MAIN, "v1": OLD}.get(revision, revision)
            absent = (404, None if state.mirror else "EntryNotFound")
            fault = state.faults.get(file) or (commit not in commits and (404, "RevisionNotFound"))
            status, code = fault or ((200, None) if (commits[commit] / file).is_file() else absent)
            body = (commits[commit] / file).read_bytes() if status == 200 else b""
            headers = {"Content-Length": len(body), "ETag": f'"{hashlib.sha1(body).hexdigest()}"', "X-Error-Code": code}
            self.send_response(status)
            for name, value in (headers | {"X-Repo-Commit": commit if status == 200 or code else None}).items():
                if value is not None:
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)  # between the client's retries
        state.go_offline = lambda: monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        yield state
        server.shutdown()


@pytest.mark.parametrize("status", [403, 429, 500, 503])
@pytest.mark.parametrize("file", ["modules.json", "1_Pooling/config.json", "tokenizer_config.json"])
def test_a_failed_request_stops_it_and_is_not_remembered(hub, file, status):
    hub.faults[file] = status, None
    with pytest.raises(TercetError, match=f"Cannot fetch {file} .*answered {status}"):
        published("some/tiny")
    hub.faults.clear()
    assert published("some/tiny").pooling == "first"


def test_a_cache_that_another_library_filled_is_not_taken_for_the_whole_model(hub):
    for file in ("config.json", "tokenizer_config.json", "tokenizer.json", "model.safetensors"):
        huggingface_hub.hf_hub_download("some/tiny", file)
    hub.go_offline()
    with pytest.raises(TercetError, match="Cannot fetch modules.json .*out of reach"):
        published("some/tiny")


@pytest.mark.parametrize("mirror", [False, True])
def test_a_model_that_was_used_once_needs_no_hub(hub, mirror):
    hub.mirror = mirror
    first = published("some/tiny@v1")
    digest, asked = first.digest, len(hub.asked)
    assert not first.sentence_model and published("some/tiny@v1").digest == digest and len(hub.asked) == asked
    hub.go_offline()
    assert published("some/tiny@v1").digest == digest


def test_a_gated_model_and_a_wrong_revision_are_named(hub):
    with pytest.raises(TercetError, match="no revision 'v2'"):
        published("some/tiny@v2")
    hub.faults["config.json"] = 403, "GatedRepo"
    with pytest.raises(TercetError, match="gated.*hf auth login"):
        published("some/tiny")


@pytest.mark.parametrize(("name", "commit"), [("some/tiny", MAIN), ("some/tiny@v1", OLD), (f"some/tiny@{OLD}", OLD)])
def test_the_run_records_the_commit(hub, name, commit):
    assert trained(name, CLASSES, max_steps=1).manifest.encoder.commit == commit
    assert tercet.load(name).run.manifest.encoder.commit == commit


@pytest.mark.parametrize("name", ["runs/typo", "here/typo", "typo", "a/b/c"])
def test_a_mistyped_path_is_not_sent_to_the_hub(hub, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "here").mkdir()
    with pytest.raises(TercetError, match="no such folder"):
        tercet.load(name)
    assert not hub.asked
