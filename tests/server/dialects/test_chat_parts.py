"""Reasoning and tool calls on the wire, as OpenAI's own client reads them."""

import json
from contextlib import contextmanager

import pytest
from openai import OpenAI

from logitsmith import Rules

from support import tool, user
from support.scripted import answering
from support.servers import CHAT, COMPLETE, serving_model
from support.sources import chat_template

CALL = '¦\n¦<tool_call>¦\n{"name": "send", "arguments": {"body": "¦%s¦"}}\n¦</tool_call>'
REPLY = "<think>¦\n¦Hm¦.¦\n¦</think>¦\n\n¦On¦ it" + CALL % "a" + CALL % "b"
BODY = {"messages": user("Go"), "tools": [tool("send", body={"type": "string"})], "temperature": 0}


@contextmanager
def qwen(**config):
    template = chat_template("Qwen-Qwen3-0.6B")
    with answering(template, REPLY, " then") as model, serving_model(model, **config) as server:
        server.model = model
        yield server


@pytest.fixture(scope="module")
def server():
    with qwen() as running:
        yield running


def test_whole_and_streamed_replies_have_the_same_parts_for_each_choice(server):
    with OpenAI(base_url=f"{server.url}/v1", api_key="-") as client:
        whole = client.chat.completions.create(model="m", n=2, **BODY)
        strict = [BODY["tools"][0] | {"function": BODY["tools"][0]["function"] | {"strict": True}}]
        with client.chat.completions.stream(model="m", n=2, **BODY | {"tools": strict}) as stream:
            streamed = stream.get_final_completion()
    for choice in [*whole.choices, *streamed.choices]:
        message, calls = choice.message, choice.message.tool_calls
        assert (message.reasoning_content, message.content) == ("Hm.", "On it")
        assert [json.loads(call.function.arguments) for call in calls] == [
            {"body": "a"},
            {"body": "b"},
        ]
        assert (choice.finish_reason, len({call.id for call in calls})) == ("tool_calls", 2)
    assert whole.usage.completion_tokens == 2 * len(REPLY.split("¦"))
    assert whole.usage.completion_tokens_details.reasoning_tokens == 2 * 6


def test_each_part_has_its_logprobs(server):
    def tokens(scores):
        return {name: "".join(s["token"] for s in found) for name, found in scores.items() if found}

    whole = tokens(server.ok(CHAT, logprobs=True, **BODY)["choices"][0]["logprobs"])
    assert (whole["reasoning_content"], whole["content"]) == ("Hm.", "On it")
    assert whole["tool_calls"] == (CALL % "a" + CALL % "b").replace("¦", "")
    chunks = [e["choices"][0]["logprobs"] for e in server.events(CHAT, logprobs=True, **BODY)]
    pieces = [tokens(chunk) for chunk in chunks if chunk]
    assert {name: "".join(p.get(name, "") for p in pieces) for name in whole} == whole


@pytest.mark.parametrize("name", ["thinking_budget_tokens", "thinking_token_budget"])
def test_the_budget_has_other_names(server, name):
    server.ok(CHAT, **BODY, **{name: 0}, max_tokens=40)
    assert server.model.prompt().endswith("</think>\n\n")


def test_the_operator_sets_the_defaults_and_a_request_overrides_them():
    last = {"messages": [*user("Go"), {"role": "assistant", "content": "Well"}], "max_tokens": 1}
    with qwen(reasoning_format="none", continue_assistant=True) as server:
        assert server.ok(CHAT, **BODY)["choices"][0]["message"]["content"].startswith("<think>\nHm")
        assert (
            server.ok(CHAT, **BODY, reasoning_format="auto")["choices"][0]["message"]["content"]
            == "On it"
        )
        server.ok(CHAT, **last)
        assert server.model.prompt().endswith("Well")
        server.ok(CHAT, **last, continue_final_message=False)
        assert "Well<|im_end|>" in server.model.prompt()


def test_a_requests_scope_narrows_its_rule_sets_but_not_the_servers_rules():
    ban = Rules().ban(words=["Hm"])._rules
    fields = {**BODY, "scope": ["answer"], "max_tokens": 40}
    with qwen(rule_sets={"own": ban}) as server:
        assert server.ok(CHAT, rule_sets=["own"], **fields)["logitsmith"]["rewinds"] == 0
    with qwen(rules=ban) as server:
        assert server.ok(CHAT, **fields)["logitsmith"]["rewinds"] > 0


def test_tools_are_limited_and_are_for_chats(server):
    many = [tool(f"f{number}") for number in range(513)]
    assert server.refusal(CHAT, messages=user("Go"), tools=many)["code"] == "limit_exceeded"
    assert server.refusal(COMPLETE, prompt="a", tools=many[:1])["code"] == "unsupported"
    assert server.refusal(CHAT, messages=user("Go"), tool_chioce="none")["code"] == "unknown_field"


@pytest.mark.parametrize("length", [20_000, 1_000_000], ids=["tokens", "characters"])
def test_a_prompt_that_its_tools_make_too_long_says_so(server, length):
    long = tool("send", body={"type": "string", "description": "x" * length})
    error = server.refusal(CHAT, **BODY | {"tools": [long]})
    assert (error["param"], error["code"]) == ("tools", "context_length_exceeded")
    assert "raise --context" in error["message"]
    assert server.refusal(CHAT, **BODY | {"messages": user("x" * length)})["param"] == "messages"
