"""Exports, sent to llama.cpp's own server."""

import pytest

from logitsmith import Rules, Vocabulary

from support import FRANCE, user
from support.servers import CHAT, LLAMA_SERVER, foreign_server
from support.sources import official_gguf

pytestmark = [
    pytest.mark.torch,  # for the converter that makes the GGUF
    pytest.mark.skipif(not LLAMA_SERVER, reason="llama-server is not on PATH or in LLAMA_SERVER"),
]


@pytest.fixture(scope="module")
def ask():
    vocabulary = Vocabulary.load(official_gguf())
    with foreign_server(LLAMA_SERVER, "--model", official_gguf(), "--ctx-size", 512) as server:

        def ask(prompt, rules, target):
            fields = rules.compile(vocabulary).export(target, allow_loss=True).fields
            reply = server.ok(CHAT, messages=user(prompt), temperature=0, max_tokens=12, **fields)
            return reply["choices"][0]["message"]["content"]

        yield ask


@pytest.mark.parametrize("target", ["llama.cpp", "openai"])
def test_an_exported_ban_holds(ask, target):
    assert "Paris" in ask(FRANCE, Rules(), target)
    assert "Paris" not in ask(FRANCE, Rules().ban(words=["Paris"]), target)
    assert ask("What is 3+5?", Rules().only(classes=["digits"]), target).isdecimal()


def test_only_ascii_holds_against_bytes(ask):
    prompt = "Repeat this exactly: That was a naïve café."
    assert not ask(prompt, Rules(), "llama.cpp").isascii()
    assert ask(prompt, Rules().only(classes=["ascii"]), "llama.cpp").isascii()
