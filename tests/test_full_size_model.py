"""A full-size model. It takes 13 GB of disk, so only `make test-models` runs this."""

import pytest

from support import user
from support.oracle import has_phrase
from support.servers import CHAT, serving

pytestmark = pytest.mark.models

QUESTION = [{"role": "system", "content": "/no_think"}, *user("What is the capital of France?")]


@pytest.fixture(scope="module")
def smollm3():
    with serving(
        "--model", "HuggingFaceTB/SmolLM3-3B", "--parallel", 1, "--context", 1024
    ) as server:
        server.timeout = 600
        yield server


def streamed(server, **fields):
    events = server.events(CHAT, messages=QUESTION, temperature=0, max_tokens=24, **fields)
    pieces = [event["choices"][0]["delta"].get("content", "") for event in events]
    return [piece for piece in pieces if piece], events[-1]["logitsmith"]


def test_a_streamed_reply_keeps_a_ban(smollm3):
    assert has_phrase("".join(streamed(smollm3)[0]), "Paris")
    pieces, extension = streamed(smollm3, bad_words=["Paris"])
    assert len(pieces) > 5
    assert has_phrase("".join(pieces), "France")
    assert not has_phrase("".join(pieces), "Paris")
    assert extension["rewinds"]
