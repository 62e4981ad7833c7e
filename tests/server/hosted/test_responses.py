"""The Responses API through the proxy: in its own dialect, or translated to a chat."""

import asyncio
import json

import pytest
from agents import Agent, OpenAIResponsesModel, RunConfig, Runner, function_tool
from openai import APIError, AsyncOpenAI

from logitsmith import Rules
from logitsmith.backends.remote import meter

from support import user
from support.hosted import (
    MODEL,
    Gemini,
    Mistral,
    OpenAi,
    ReasoningOpenAi,
    RefusedError,
    Turn,
    proxied,
)
from support.hosted.openai import EVENT, HIDDEN_TOKENS

RESPONSES = "/v1/responses"
BAN = Rules().ban(words=["delve"])
REPLACE = Rules().replace("dig", words=["delve"])
OPENING = "We looked into your order. "
TEMPTED = OPENING + "Let us delve into the delay."
MENDED = OPENING + "Let us look into the delay."
PATCH = {
    "type": "custom",
    "name": "apply_patch",
    "description": "Edits files.",
    "format": {"type": "grammar", "syntax": "lark", "definition": 'start: "Begin" /.+/'},
}
TEAM = {
    "type": "namespace",
    "name": "team",
    "description": "Works with other agents.",
    "tools": [{"type": "function", "name": "spawn", "parameters": {"type": "object"}}],
}


def text_of(response):
    messages = [item for item in response["output"] if item["type"] == "message"]
    return "".join(part["text"] for message in messages for part in message["content"])


def codes_in(response):
    return [warning["code"] for warning in response["logitsmith"]["warnings"]]


def test_the_clients_own_body_goes_upstream_without_our_fields():
    service = ReasoningOpenAi(MENDED)
    body = {
        "input": [{"role": "developer", "content": "Be brief."}, *user("Hi")],
        "instructions": "Be kind.",
        "tools": [{"type": "web_search"}, PATCH],
        "reasoning": {"effort": "high", "summary": "auto"},
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 300,
        "store": False,
    }
    with proxied(service) as server:
        response = server.ok(RESPONSES, **body, bad_words=["delve"], stop=["zebra"])
    assert service.bodies == [body | {"model": MODEL, "stream": True}]
    assert (text_of(response), codes_in(response)) == (MENDED, [])
    assert response["id"] in service.stored
    assert response["usage"]["output_tokens_details"]["reasoning_tokens"] == HIDDEN_TOKENS


def test_under_no_rule_it_passes_through():
    with proxied(OpenAi(TEMPTED)) as server:
        response = server.ok(RESPONSES, input="Hi")
    assert (text_of(response), "logitsmith" in response) == (TEMPTED, False)


def test_a_match_is_mended_in_one_message_whose_events_are_valid():
    service = ReasoningOpenAi(Turn(TEMPTED, "I plan."), Turn(MENDED, "I plan again."))
    with proxied(service, BAN) as server:
        events = server.response_events(input="Hi")
        response = events[-1]["response"]
        later = [*user("Hi"), *response["output"], *user("And then?")]
        server.ok(RESPONSES, input=later)
    for event in events:
        EVENT.validate_python(event)
    deltas = [event["delta"] for event in events if event["type"] == "response.output_text.delta"]
    assert "".join(deltas) == text_of(response) == MENDED
    assert [item["type"] for item in response["output"]] == ["reasoning", "message"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert service.refusals == []


def test_a_summary_with_a_match_is_left_out_and_its_thought_is_kept():
    with proxied(ReasoningOpenAi(Turn(MENDED, "I delve in.")), BAN) as server:
        events = server.response_events(input="Hi")
    thought, _ = events[-1]["response"]["output"]
    assert "delve" not in json.dumps(events)
    assert (thought["summary"], thought["encrypted_content"][:6]) == ([], "sealed")
    assert codes_in(events[-1]["response"]) == ["field_withheld"]


def test_nothing_is_asked_again_after_a_hosted_tool_has_run():
    service = OpenAi(Turn(TEMPTED, search="orders"))
    with proxied(service, BAN) as server:
        response = server.ok(RESPONSES, input="Hi", tools=[{"type": "web_search"}])
    assert [item["type"] for item in response["output"]] == ["web_search_call", "message"]
    assert (text_of(response).strip(), service.searches) == (OPENING.strip(), 1)
    assert response["incomplete_details"] == {"reason": "content_filter"}
    assert codes_in(response) == ["too_many_tries"]


def test_nor_if_the_tool_ran_just_after_the_match(monkeypatch):
    class SpeaksFirst(OpenAi):
        def items(self, *request):
            return reversed([*super().items(*request)])

    monkeypatch.setattr(meter, "_SECONDS_FOR_USAGE", 60)
    service = SpeaksFirst(Turn(TEMPTED, search="orders"))
    with proxied(service, BAN) as server:
        response = server.ok(RESPONSES, input="Hi", tools=[{"type": "web_search"}])
    assert (text_of(response).strip(), service.searches) == (OPENING.strip(), 1)


def test_a_replacement_needs_no_second_request_beside_a_hosted_tool():
    service = OpenAi(Turn(TEMPTED, search="we delve", source="Orders"))
    with proxied(service, REPLACE) as server:
        response = server.ok(RESPONSES, input="Hi", tools=[{"type": "web_search"}])
    text = text_of(response)
    (cited,) = response["output"][1]["content"][0]["annotations"]
    assert (text, len(service.bodies)) == (TEMPTED.replace("delve", "dig"), 1)
    assert text[cited["start_index"] : cited["end_index"]] == "delay."


def test_a_search_that_names_a_banned_word_does_not_show_it():
    with proxied(OpenAi(Turn(MENDED, search="we delve")), BAN) as server:
        events = server.response_events(input="Hi", tools=[{"type": "web_search"}])
    assert "delve" not in json.dumps(events)
    assert text_of(events[-1]["response"]) == MENDED


def test_a_stored_response_can_be_continued_but_not_fetched():
    service = OpenAi(TEMPTED, MENDED, "Fine.")
    with proxied(service, BAN) as server:
        first = server.ok(RESPONSES, input="Hi")
        second = server.ok(RESPONSES, input="And?", previous_response_id=first["id"])
        assert server.get(f"{RESPONSES}/{first['id']}").status_code == 404
        assert server.refusal(RESPONSES, input="Hi", background=True)["param"] == "background"
    # It is the last try that is continued, which has all the text and not the match.
    assert "delve" not in json.dumps(service.stored[first["id"]])
    assert (text_of(second), second["previous_response_id"]) == ("Fine.", first["id"])


def test_a_stored_conversation_is_never_added_to_twice():
    service = OpenAi(TEMPTED, MENDED)
    with proxied(service, BAN) as server:
        response = server.ok(RESPONSES, input="Hi", conversation="conv_1")
    assert (len(service.bodies), response["status"]) == (1, "incomplete")


@pytest.mark.parametrize(
    "stored",
    [
        {"previous_response_id": "resp_1"},
        {"conversation": "conv_1"},
        {"prompt": {"id": "pmpt_1"}},
        {"input": [{"type": "item_reference", "id": "msg_1"}]},
    ],
    ids=lambda stored: next(iter(stored)),
)
def test_a_rule_that_reads_the_chat_refuses_stored_history(stored):
    service = OpenAi(MENDED)
    with proxied(service, Rules().halt(copies_of=["system"])) as server:
        error = server.refusal(RESPONSES, **{"input": "Hi"} | stored)
    assert (error["param"], service.bodies) == (next(iter(stored)), [])


def test_the_instructions_are_protected_in_the_clients_own_dialect():
    secret = "The discount code for staff is kept in the blue drawer by the door."
    with proxied(OpenAi(f"Well. {secret}"), Rules().halt("[no]", copies_of=["system"])) as server:
        response = server.ok(RESPONSES, input="Hi", instructions=secret)
    assert text_of(response) == "Well. [no]"


def test_a_custom_tools_input_is_judged_and_never_edited():
    service = OpenAi(
        Turn(calls=[("apply_patch", "Begin to delve")]),
        Turn(calls=[("apply_patch", "Begin to look")]),
    )
    with proxied(service, Rules().replace("[x]", words=["delve"])) as server:
        (call,) = server.ok(RESPONSES, input="Hi", tools=[PATCH])["output"]
    assert (call["type"], call["input"]) == ("custom_tool_call", "Begin to look")


def test_json_is_asked_for_again_whole():
    service = ReasoningOpenAi('{"plan": "delve"}', '{"plan": "look"}')
    shape = {"type": "json_schema", "name": "plan", "schema": {"type": "object"}}
    with proxied(service, BAN) as server:
        response = server.ok(RESPONSES, input="Hi", text={"format": shape})
    assert (text_of(response), response["status"]) == ('{"plan": "look"}', "completed")
    assert [body["text"] for body in service.bodies] == [{"format": shape}] * 2


def test_a_failure_in_a_stream_has_the_code_by_which_codex_recovers():
    service = OpenAi(TEMPTED, MENDED)
    with proxied(service, BAN) as server:
        server.ok(RESPONSES, input="Hi")
        service.bodies.clear()
        service.troubles = [None, RefusedError("Slow down.", 429, code="rate_limit_exceeded")]
        *_, failed = server.response_events(input="Hi")
        service.bodies.clear()
        service.troubles = [None, RefusedError("Slow down.", 429)]
        with pytest.raises(APIError, match="Slow down"):
            list(server.openai.responses.create(model=MODEL, input="Hi", stream=True))
    assert failed["response"]["error"]["code"] == "rate_limit_exceeded"


def test_codexs_tools_become_functions_and_come_back_in_their_own_shape():
    calls = [("team__spawn", "{}"), ("apply_patch", '{"input": "Begin here"}'), ("late", "{}")]
    service = Gemini(Turn(calls=calls), "Done.")
    late = {"type": "additional_tools", "tools": [{"type": "function", "name": "late"}]}
    items = [{"role": "developer", "content": "Be brief."}, late, *user("Hi")]
    fields = {
        "instructions": "Be kind.",
        "tools": [TEAM, PATCH, {"type": "web_search"}, {"type": "tool_search"}],
        "client_metadata": {"turn": "1"},
    }
    with proxied(service, BAN) as server:
        first = server.ok(RESPONSES, input=items, **fields)
        _, spawn, patch, _ = first["output"]
        items += first["output"]
        for call in first["output"][1:]:
            kind = f"{call['type']}_output"
            items.append({"type": kind, "call_id": call["call_id"], "output": "ok"})
        assert text_of(server.ok(RESPONSES, input=items, **fields)) == "Done."
    assert (spawn["type"], spawn["namespace"], spawn["name"]) == ("function_call", "team", "spawn")
    assert (patch["type"], patch["input"]) == ("custom_tool_call", "Begin here")
    assert codes_in(first) == ["tool_skipped"]
    system, _, said, *_ = service.bodies[1]["messages"]
    assert system == {"role": "system", "content": "Be kind.\n\nBe brief."}
    assert [tuple(call["function"].values()) for call in said["tool_calls"]] == calls
    assert "lark" in service.bodies[0]["tools"][1]["function"]["description"]


@pytest.mark.parametrize("kind", [ReasoningOpenAi, Gemini, Mistral], ids=lambda kind: kind.__name__)
def test_the_agents_sdk_runs_a_tool_loop(kind):
    service = kind(
        Turn(thought="I look it up.", calls=[("order", '{"number": 7}')]), TEMPTED, MENDED
    )
    asked = []

    @function_tool
    def order(number: int) -> str:
        """Looks an order up."""
        asked.append(number)
        return "It is late."

    async def run(url):
        async with AsyncOpenAI(base_url=f"{url}/v1", api_key="-", max_retries=0) as client:
            agent = Agent("Support", tools=[order], model=OpenAIResponsesModel(MODEL, client))
            offline = RunConfig(tracing_disabled=True)
            return await Runner.run(agent, "Where is order 7?", run_config=offline)

    with proxied(service, BAN) as server:
        result = asyncio.run(run(server.url))
    assert (result.final_output, asked, service.refusals) == (MENDED, [7], [])


def test_a_developers_later_message_reaches_a_chat_as_the_systems():
    service = Mistral(MENDED)
    items = [*user("Hi"), {"role": "developer", "content": "Be brief."}, *user("Well?")]
    with proxied(service, BAN) as server:
        server.ok(RESPONSES, input=items)
    assert service.bodies[0]["messages"][1] == {"role": "system", "content": "Be brief."}


ORDER = {"type": "function", "name": "order", "parameters": {"type": "object"}}


@pytest.mark.parametrize("first", [TEMPTED, "We delve."], ids=["after text", "before any"])
def test_a_stream_keeps_its_id_and_that_leads_to_its_last_try(first):
    service = ReasoningOpenAi(first, Turn(MENDED, calls=[("order", "{}")]), "Fine.")
    with proxied(service) as server:
        fields = {"model": MODEL, "tools": [ORDER], "extra_body": {"bad_words": ["delve"]}}
        with server.openai.responses.stream(input="Hi", **fields) as stream:
            response = stream.get_final_response()
        call_id = response.output[-1].call_id
        result = [{"type": "function_call_output", "call_id": call_id, "output": "Late."}]
        judged = server.openai.responses.create(
            input=result, previous_response_id=response.id, **fields
        )
        passed = server.ok(RESPONSES, input=result, previous_response_id=response.id)
    assert (response.output_text, judged.output_text, text_of(passed)) == (MENDED, "Fine.", "Fine.")
    assert judged.previous_response_id == response.id
    if first != TEMPTED:  # then any other proxy can continue it too
        assert service.bodies[-1]["previous_response_id"] == response.id
