import pytest

from support.scripted import wanting
from support.servers import serving_model


@pytest.fixture(scope="module")
def scripted():
    """A model that answers ">" with "a cat.", or failing that "a dog."."""
    with wanting("a| cat|.", "a| dog|.", context=256) as model:
        yield model


@pytest.fixture(scope="module")
def toy(scripted):
    with serving_model(scripted) as server:
        yield server
