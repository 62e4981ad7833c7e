from importlib.util import find_spec

import pytest
from hypothesis import settings

from logitsmith import Model

from support import SMOL
from support.servers import serving
from support.sources import real_vocabulary

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_runtest_setup(item):
    if item.get_closest_marker("torch") and not find_spec("transformers"):
        pytest.fail("This test needs torch and transformers: run `make test-all`.")


@pytest.fixture(scope="session")
def smol():
    """SmolLM2's vocabulary."""
    return real_vocabulary(SMOL)


@pytest.fixture(scope="session")
def model():
    with Model.load(SMOL, context=1024) as loaded:
        yield loaded


@pytest.fixture(scope="session")
def server():
    with serving("--model", SMOL, "--context", 1024) as client:
        yield client


@pytest.fixture(scope="session")
def reference():
    """SmolLM2 in transformers, in float32: (tokenizer, model)."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    network = AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    return AutoTokenizer.from_pretrained(SMOL), network.requires_grad_(False)
