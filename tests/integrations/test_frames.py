"""What the adapters do when a host has changed, and in a loop that has no host."""

import numpy as np
import pytest

from logitsmith import Rules, Vocabulary
from logitsmith.integrations import _frames
from logitsmith.integrations.llama_cpp import RulesProcessor

from support.scripted import toy_vocabulary


def called_from(module, function, reader):
    """Calls the reader from a stand-in for a host, whose variables have other names."""
    names = {"__name__": module}
    exec(f"def {function}(renamed): return renamed()", names)
    return names[function](reader)


@pytest.mark.parametrize(
    ("module", "function", "reader", "advice"),
    [
        ("transformers.generation.utils", "generate", _frames.in_transformers, "begin()"),
        ("llama_cpp.llama", "generate", _frames.in_llama_cpp, "sample_idx"),
        ("vllm.v1.engine.input", "validate", _frames.vllm_front_end, "xargs(rules, vocabulary)"),
    ],
)
def test_a_renamed_variable_is_warned_of_once(caplog, module, function, reader, advice):
    _frames._warn.cache_clear()
    reader()
    assert not caplog.text
    for _ in range(2):
        called_from(module, function, reader)
    assert caplog.text.count(advice) == 1


def test_begin_says_that_ids_which_extend_the_last_ones_are_a_prompt():
    processor = RulesProcessor(Rules().ban(words=["ab"]), Vocabulary(toy_vocabulary()))

    def bans_b(text):
        return processor(np.array(list(text.encode())), np.zeros(258))[ord("b")] == -np.inf

    assert [bans_b(">"), bans_b(">a")] == [False, True]
    processor.begin()
    assert [bans_b(">a"), bans_b(">a "), bans_b(">a a")] == [False, False, True]
