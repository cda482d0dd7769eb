"""What a use is given: one kind's run, rows for it, and the three ways to call the product."""

import json
import shutil
import signal
from contextlib import contextmanager
from unittest import mock

import numpy as np
import tiny
from sklearn.preprocessing import normalize

import tercet
from contract.kinds import KINDS
from contract.tasks import OFF_TOPIC

USES = {}
AMENDS = {}


def use(name, amends=()):
    """Enter a function as a use. `amends` names the files of the run that it may write."""

    def enter(function):
        assert name not in USES
        USES[name] = function
        AMENDS[name] = set(amends)
        return function

    return enter


class Refused(Exception):
    """The call under test was turned down in good order. The message is the product's."""


def assert_close(found, wanted):
    """Numbers agree but for fp32's rounding."""
    np.testing.assert_allclose(np.asarray(found, float), np.asarray(wanted, float), atol=1e-4, strict=True)


def assert_same_directions(found, wanted):
    """Vectors agree but for their lengths."""
    assert_close(normalize(found), normalize(wanted))


class Case:
    """`run` is the use's own copy of the run. `model` is the original, whose answers every interface must repeat."""

    def __init__(self, kind, store, folder, cli, capsys):
        self.kind = KINDS[kind]
        self.task = self.kind.task
        self.store = store
        self.model = store.model(kind)
        self.run = shutil.copytree(store.run(kind), folder / "run")
        self.folder = folder
        self.capsys = capsys
        self._cli = cli

        self.labelled = self.task.rows(60, seed=9)
        self.rows = [*self.task.unlabelled(self.task.rows(11, seed=5)), self.task.row_of(OFF_TOPIC)]
        self.inputs = self.task.inputs(self.rows)
        self.texts = list(map(self.task.text_of, self.rows))

        # Only a run with several tasks needs to be told which one is meant.
        several = len(self.model.tasks) > 1
        self.task_option = ["--task", self.task.name] if several else []
        self.task_key = {"task": self.task.name} if several else {}

    def table(self, rows, name="rows.csv"):
        return tiny.write_csv(self.folder / name, rows)

    def numbers(self, model=None, inputs=None):
        """A model's probabilities or scores. The defaults are `self.model` and `self.inputs`."""
        model = model or self.model
        method = model.predict_proba if self.task.has_classes else model.predict
        return np.array(method(inputs or self.inputs, self.task.name))

    def assert_answers_alike(self, model):
        """The model gives this run's numbers, answers, abstentions and vectors."""
        name = self.task.name
        assert_close(self.numbers(model), self.numbers())
        assert_close(model.embed(self.texts, name), self.model.embed(self.texts, name))
        if self.task.has_classes:
            assert model.predict(self.inputs, name) == self.model.predict(self.inputs, name)

    def assert_column_of_answers(self, found):
        """A table's column holds this run's answers to `self.inputs`."""
        wanted = self.model.predict(self.inputs, self.task.name)
        if self.task.answer == "labels":
            assert found == ["|".join(labels) for labels in wanted]
        elif self.task.has_classes:
            assert found == wanted
        else:
            assert_close(found, wanted)

    def cli(self, *words):
        """Run a command, and give its `.out` and `.err`. A traceback is an exception here, and so fails the test."""
        done = self._cli(*words)
        assert "Traceback" not in done.err
        if done.code == 2:
            assert done.out == "" and "Error: " in done.err and "Usage: " not in done.err, done
            raise Refused(done.err.rpartition("Error: ")[2])
        assert done.code == 0, done.err
        return done

    def json(self, *words):
        """Run a command with `--json`, and give the one object that is all its standard output."""
        found = json.loads(self.cli(*words, "--json").out)
        assert isinstance(found, dict) and found
        return found

    def call(self, function, *arguments, **keys):
        """Call the Python API, which prints no results."""
        self.capsys.readouterr()
        try:
            return function(*arguments, **keys)
        except tercet.TercetError as error:
            raise Refused(str(error)) from None
        finally:
            self.printed = self.capsys.readouterr()
            assert self.printed.out == ""

    def serve(self, visit, *options):
        """Run `tercet serve`, with a test client in place of uvicorn's loop, and give what `visit(client)` gives."""
        from starlette.testclient import TestClient

        found = []

        def run(server, sockets):
            with TestClient(server.config.app, base_url="http://localhost") as client:
                found.append(visit(client))

        with mock.patch("uvicorn.Server.run", run), keeping_signal_handlers():
            printed = self.json("serve", self.run, "--port", 0, *self.task_option, *options)
        assert printed["url"].startswith("http://127.0.0.1:")
        return found[0]

    def post(self, *requests):
        """Send each `(route, body)` to one server, and give the responses."""
        responses = self.serve(lambda client: [client.post(route, json=body) for route, body in requests])
        for response in responses:
            if response.status_code == 422:
                raise Refused(response.json()["error"])
            assert response.status_code == 200, response.text
        return responses


@contextmanager
def keeping_signal_handlers():
    """`serve` sets its own for the rest of the process."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
