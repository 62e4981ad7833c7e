"""What no reply alone shows: the check of a server's rules, and the proxy's side of the wire."""

import pytest

from logitsmith import RequestError, Rules

from support import tool
from support.contract import BACKENDS, PROXY, check_at_start

# None of these has a few letters in a row, so all of them would run at every token.
CROWD = [rf"\d{{{digits}}}\W{{{marks}}}" for digits in range(1, 21) for marks in range(1, 16)]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_request_with_too_many_patterns_is_refused(models, backend):
    with models.wanting(["Hi"], backend) as model, pytest.raises(RequestError, match="patterns"):
        model.chat("?", rules=Rules().ban(regex=CROWD))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_server_with_too_many_patterns_does_not_start(models, backend):
    with models.wanting(["Hi"], backend) as model:
        check_at_start(model, Rules().ban(regex=CROWD[:10]))
        with pytest.raises(RequestError, match="patterns"):
            check_at_start(model, Rules().ban(regex=CROWD))


@pytest.mark.parametrize("backend", PROXY)
@pytest.mark.parametrize("is_parallel", [False, True])
def test_parallel_tool_calls_reaches_the_upstream(models, backend, is_parallel):
    with models.wanting(["Hi"], backend) as model:
        model.chat("?", tools=[tool("send")], parallel_tool_calls=is_parallel, bad_words=["cat"])
        assert model.fake.bodies[-1].get("parallel_tool_calls") is is_parallel


DEFAULTS = {
    "tool_choice": "auto",
    "reasoning_format": "auto",
    "add_generation_prompt": True,
    "continue_final_message": False,
}


@pytest.mark.parametrize("backend", ["rewind", "redraw"])
def test_a_field_at_our_default_reaches_the_upstream_but_undoes_no_rewind(models, backend):
    with models.wanting(["A| cat|.", "A| dog|."], backend) as model:
        model.chat("?", bad_words=["fox"], tools=[])
        assert not model.fake.bodies[-1].keys() & {*DEFAULTS, "tools"}
        model.fake.bodies.clear()
        assert model.chat("?", bad_words=["cat"], temperature=0, **DEFAULTS).text == "A dog."
        first, *_, last = model.fake.bodies
    assert first.items() >= DEFAULTS.items()
    assert last["messages"][-1]["role"] == "assistant"
    assert last.get("add_generation_prompt") is not True
    assert last.get("continue_final_message") is not False


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        pytest.param(["<think>"], ["</think>"], id="Qwen"),
        pytest.param(["[THINK]"], ["[/THINK]"], id="Mistral"),
        pytest.param(["<seed:think>"], ["</seed:think>"], id="Seed"),
        pytest.param(["<|START_THINKING|>"], ["<|END_THINKING|>", "<|START_TEXT|>"], id="Cohere"),
        pytest.param(["<|inner_prefix|>"], ["<|inner_suffix|>"], id="Apertus"),
        pytest.param(
            ["<|open|>", "think", "<|sep|>"],
            ["<|close|>", "think", "<|sep|>", "<|open|>", "response", "<|sep|>"],
            id="Kimi",
        ),
        pytest.param(
            [" to=self", "<|message|>"],
            ["<|eom|>", "<|start|>", "assistant", " to=user", "<|message|>"],
            id="Muse",
        ),
    ],
)
def test_a_rewind_can_choose_to_end_a_thought(models, opening, closing):
    goes_on = [*opening, "Hm", ".", " Cat", ".", *closing, "No", "."]
    ends = [*opening, "Hm", ".", *closing, "Yes", "."]
    with models.wanting([goes_on, ends], "rewind", gap=30, thinks=True) as model:
        model.fake.when_warm = None  # so that only the alternatives can lead to the second script
        reply = model.chat("?", bad_words=["cat"], temperature=0, seed=1)
    assert (reply.reasoning, reply.text, reply.rewinds) == ("Hm.", "Yes.", 1)
