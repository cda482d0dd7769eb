"""A classifier and its server, one for each module."""

import pytest
from servers import serving

import tercet


@pytest.fixture(scope="module")
def model(classes_run):
    return tercet.load(classes_run)


@pytest.fixture(scope="module")
def client(model):
    with serving(model) as client:
        yield client
