"""A model that writes at random still makes valid calls, in every notation."""

import json
from contextlib import contextmanager

import jsonschema
import numpy as np
import pytest

from support import codes, tool
from support.scripted import answering, scripted_model, toy_vocabulary
from support.sources import chat_template

NOTATIONS = ["Qwen-Qwen3-0.6B", "Qwen3-Coder", "google-gemma-4-31B-it"]
ONE_CALL = {"tool_choice": "required", "parallel_tool_calls": False, "reasoning_effort": "none"}
SHORT = {"type": "string", "maxLength": 2}
VALUES = {
    "an enum of many types": {"enum": ["x", "1", 1, None, True, "true", " b ", "a\n"]},
    "an enum beside a type": {"type": "string", "enum": ["x", None, 3]},
    "an enum beside bounds": {"enum": ["aa", "é", 1, 7.0], "maxLength": 1, "minimum": 5},
    "a text or a number": {"type": ["string", "integer"], "maxLength": 2, "maximum": 9},
    "a union beside a type": {"type": "string", "anyOf": [SHORT, {"type": "null"}]},
    "an optional text": {"anyOf": [SHORT, {"type": "null"}]},
    "a pattern": {"type": "string", "pattern": r"^\d{2}[a-z]$"},
    "an object": {"properties": {"k k": SHORT}, "type": "object", "additionalProperties": False},
}


@contextmanager
def at_random(template):
    words = ["true", "null", "\n</parameter>", "</arg_value>"]
    vocabulary = toy_vocabulary(*words, template=chat_template(template), controls=['<|"|>'])
    logits = np.full(len(vocabulary), -30, np.float32)
    logits[32:127], logits[256:], logits[list(b'"}],\n1')] = 0, 3, 3
    with scripted_model(vocabulary, lambda _: logits, context=16384) as model:
        yield model


@pytest.mark.parametrize("template", NOTATIONS)
@pytest.mark.parametrize("kind", VALUES)
def test_arguments_are_valid(template, kind):
    offered = tool("f", a=VALUES[kind])
    with at_random(template) as model:
        replies = model.chat("?", tools=[offered], n=5, seed=1, max_tokens=300, **ONE_CALL)
    for reply in replies:
        (call,) = reply.tool_calls
        jsonschema.validate(json.loads(call.arguments), offered["function"]["parameters"])
        assert codes(reply) == []


@pytest.mark.parametrize(
    "value",
    [{"maxLength": 1, "anyOf": [SHORT, {"type": "null"}]}, {"enum": ["a"], "pattern": "(?=a)"}],
)
def test_what_a_bare_string_cannot_hold_is_reported(value):
    with at_random("GLM-4.6") as model:
        reply = model.chat("?", tools=[tool("f", a=value)], seed=1, max_tokens=300, **ONE_CALL)
    assert codes(reply) == ["not_enforced"]


def test_a_wrapper_does_not_count_towards_a_strings_length():
    calls = [
        f'<function name="f"><param name="a">¦{text}¦</param></function>'
        for text in ("<![CDATA[]]>", "abc")
    ]
    offered = tool("f", a={"type": "string", "minLength": 3})
    with answering(chat_template("openbmb-MiniCPM5-1B"), *calls) as model:
        (call,) = model.chat("?", tools=[offered], temperature=0, **ONE_CALL).tool_calls
    assert call.arguments == '{"a": "abc"}'


def test_a_dead_end_in_a_call_is_blamed_on_the_tools():
    only_a = {"type": "string", "pattern": "^a$"}
    offered = tool("f", a={"type": "array", "items": only_a, "minItems": 2, "uniqueItems": True})
    call = '<tool_call>\n{"name": "f", "arguments": {"a": ["a"¦,¦"a"¦]}}\n</tool_call>'
    with answering(chat_template("Qwen-Qwen3-0.6B"), call) as model:
        reply = model.chat("?", tools=[offered], temperature=0, **ONE_CALL)
    assert [(warning.code, warning.param) for warning in reply.warnings] == [
        ("no_token_left", "tools"),
        ("tool_call_cut", "tools"),
    ]
