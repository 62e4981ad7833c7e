"""Detectors judge a hosted API's further fields, and take nothing from them but their matches."""

import pytest
from openai import APIStatusError

from logitsmith import Detector, Rules

from support import tool, user
from support.hosted import MODEL, OpenAi, OpenRouter, ReasoningOpenAi, RefusedError, Turn, proxied
from support.servers import CHAT

RESPONSES = "/v1/responses"
EMAIL = Rules().replace("[removed]", detect=["email"])
ADVICE = Detector("advice", unit="sentence", test=lambda span: "aspirin" in span.text)


def test_a_field_is_kept_though_its_last_word_could_begin_a_match():
    turn = Turn("It rains today.", source="Rain at example.org", thought="I call get_weather")
    with proxied(ReasoningOpenAi(turn), EMAIL) as server:
        response = server.ok(RESPONSES, input="Hi")
    thought, message = response["output"]
    assert thought["summary"][0]["text"] == turn.thought
    assert message["content"][0]["annotations"][0]["title"] == turn.source
    assert response["logitsmith"]["warnings"] == []


def test_so_is_a_signed_thought_which_the_next_turn_needs():
    service = OpenRouter(Turn(thought="I call get_weather", calls=[("tide", "{}")]), "Fine.")
    result = {"role": "tool", "tool_call_id": "call_0", "content": "High."}
    with proxied(service, EMAIL, "retry") as server:
        (choice,) = server.ok(CHAT, messages=user("Hi"), tools=[tool("tide")])["choices"]
        server.ok(CHAT, messages=[*user("Hi"), choice["message"], result], tools=[tool("tide")])


def test_a_field_that_was_cut_inside_a_match_is_left_out():
    with proxied(OpenAi(Turn(refusal="Ask ada.lovelace@example.org")), EMAIL) as server:
        reply = server.ok(CHAT, messages=user("Hi"), max_tokens=6)
    assert reply["choices"][0]["message"]["refusal"] is None


def test_a_match_that_a_field_spells_with_escapes_is_found():
    service = OpenAi(Turn("It rains today.", search='{"q": "\\u0064elve"}'))
    with proxied(service, Rules().ban(words=["delve"])) as server:
        search, _ = server.ok(RESPONSES, input="Hi")["output"]
    assert "action" not in search


def test_an_error_keeps_its_code_and_its_param():
    service = OpenAi("Fine.")
    service.troubles = [RefusedError("No.", code="context_length_exceeded", param="messages")]
    with proxied(service, EMAIL, "retry") as server, pytest.raises(APIStatusError) as raised:
        server.openai.chat.completions.create(model=MODEL, messages=user("Hi"))
    assert (raised.value.code, raised.value.param) == ("context_length_exceeded", "messages")


def test_a_users_detector_is_asked_about_a_calls_fields():
    class Namespaced(OpenAi):
        def items(self, *request):
            return (item | {"namespace": "team"} for item in super().items(*request))

    service = Namespaced(Turn(calls=[("spawn", "{}")]))
    with proxied(service, Rules().ban(detect=[ADVICE])) as server:
        response = server.ok(RESPONSES, input="Hi")
    assert response["output"][0]["namespace"] == "team"
    assert response["logitsmith"]["warnings"] == []


def test_no_rule_judges_a_responses_settings():
    with proxied(OpenAi("Fine."), Rules().ban(words=["auto"])) as server:
        response = server.ok(RESPONSES, input="Hi")
    assert response["logitsmith"]["warnings"] == []
