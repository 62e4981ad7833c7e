"""OpenAI's own client, through the proxy, in front of a strict fake of each hosted API."""

import json
from functools import partial

import pytest
from openai import APIStatusError

from logitsmith import Rules
from logitsmith.backends.remote import meter

from support import schema, tool, user
from support.hosted import (
    MODEL,
    SERVICES,
    Anthropic,
    Azure,
    DeepSeek,
    Gemini,
    Mistral,
    OpenAi,
    OpenRouter,
    ReasoningOpenAi,
    RefusedError,
    Turn,
    proxied,
)
from support.hosted.openai import HIDDEN_TOKENS
from support.hosted.others import SIGNATURE
from support.hosted.service import PROMPT_TOKENS, tokens_in
from support.servers import CHAT

BAN = Rules().ban(words=["delve"])
OPENING = "We looked into your order. It left our store on Monday. "
TEMPTED = OPENING + "Let us delve into the delay. Goodbye."
MENDED = OPENING + "Let us look into the delay. Goodbye."
TIDE = tool("tide", port={"type": "string"})
CALLS = (("tide", '{"port": "Cork"}'), ("tide", '{"port": "Oban"}'))


@pytest.fixture
def wait_for_usage(monkeypatch):
    """Sets the seconds for which a stream that is no longer wanted is read on, at first many."""
    monkeypatch.setattr(meter, "_SECONDS_FOR_USAGE", 60)
    return partial(monkeypatch.setattr, meter, "_SECONDS_FOR_USAGE")


def every(services):
    return pytest.mark.parametrize("kind", services, ids=lambda kind: kind.__name__)


def answer(server, **fields):
    return server.openai.chat.completions.create(model=MODEL, messages=user("Hi"), **fields)


def streamed(server, messages, **fields):
    with server.openai.chat.completions.stream(model=MODEL, messages=messages, **fields) as stream:
        return stream.get_final_completion()


@every(SERVICES)
def test_a_match_is_mended_and_no_request_is_refused(kind):
    service = kind(TEMPTED, MENDED)
    with proxied(service, BAN) as server:
        reply = streamed(server, user("Hi"), temperature=1)
    (choice,) = reply.choices
    assert (choice.message.content, choice.finish_reason) == (MENDED, "stop")
    assert (len(service.bodies), service.refusals) == (2, [])
    assert {body["temperature"] for body in service.bodies} == {1}


@every(SERVICES)
def test_a_clean_reply_is_one_request_with_what_the_client_sent(kind):
    service = kind(MENDED)
    with proxied(service, BAN) as server:
        reply = answer(server, top_p=0.5)
    (body,) = service.bodies
    body.pop("stream_options", None)
    assert body == {"model": MODEL, "messages": user("Hi"), "top_p": 0.5, "stream": True}
    assert reply.choices[0].message.content == MENDED
    assert reply.usage.prompt_tokens == PROMPT_TOKENS
    assert reply._request_id == "req_1"


@every(SERVICES)
def test_a_model_that_insists_costs_few_requests_and_leaks_nothing(kind):
    service = kind(TEMPTED)
    with proxied(service, BAN) as server:
        (choice,) = answer(server).choices
    assert choice.finish_reason == "content_filter"
    assert TEMPTED.startswith(choice.message.content)
    assert len(OPENING) - 1 <= len(choice.message.content) <= TEMPTED.index("delve")
    assert len(service.bodies) <= 12
    assert service.refusals == []


@every([kind for kind in SERVICES if kind is not ReasoningOpenAi])
@pytest.mark.parametrize("is_streamed", [False, True], ids=["whole", "streamed"])
def test_a_tool_loop_by_chat_with_a_match_in_its_last_turn(kind, is_streamed):
    service = kind(
        Turn(thought="I need both tides.", calls=CALLS), "We delve in.", "We see no ebb."
    )
    messages = user("How are the tides?")
    with proxied(service, BAN) as server:

        def next_message():
            if not is_streamed:
                return server.ok(CHAT, messages=messages, tools=[TIDE])["choices"][0]["message"]
            return server.streamed_message(messages=messages, tools=[TIDE])

        said = next_message()
        calls = said["tool_calls"]
        assert [tuple(call["function"].values()) for call in calls] == list(CALLS)
        messages.append(said)
        messages += [{"role": "tool", "tool_call_id": c["id"], "content": "high"} for c in calls]
        assert next_message()["content"] == "We see no ebb."
    assert service.refusals == []


@every(SERVICES)
def test_a_tool_loop_by_responses(kind):
    service = kind(
        Turn(thought="I need both tides.", calls=CALLS), "We delve in.", "We see no ebb."
    )
    items = user("How are the tides?")
    fields = {
        "model": MODEL,
        "instructions": "Be brief.",
        "tools": [{"type": "function", **TIDE["function"]}],
        "store": False,
        "extra_body": {"client_metadata": {"turn": "1"}},
    }
    with proxied(service, BAN) as server:
        with server.openai.responses.stream(input=items, **fields) as stream:
            output = stream.get_final_response().output
        calls = [item for item in output if item.type == "function_call"]
        assert [(call.name, call.arguments) for call in calls] == list(CALLS)
        items += output
        items += [
            {"type": "function_call_output", "call_id": call.call_id, "output": "high"}
            for call in calls
        ]
        assert server.openai.responses.create(input=items, **fields).output_text == "We see no ebb."
    assert service.refusals == []


@every(SERVICES)
def test_an_error_keeps_its_message_its_code_and_its_headers(kind):
    service = kind(MENDED)
    headers = {"retry-after-ms": "1500", "x-should-retry": "false", "x-request-id": "req_9"}
    with proxied(service, BAN) as server:
        answer(server)
        service.troubles = [
            RefusedError("Your quota is spent.", 429, code="insufficient_quota", headers=headers)
        ]
        with pytest.raises(APIStatusError, match="Your quota is spent") as raised:
            answer(server, stream=True)
    codes = {Gemini: "RESOURCE_EXHAUSTED", Mistral: "upstream_error", OpenRouter: "upstream_error"}
    assert raised.value.status_code == 429
    assert raised.value.code == codes.get(kind, "insufficient_quota")
    assert headers.items() <= dict(raised.value.response.headers).items()


@every([OpenAi, Gemini, Mistral])
def test_a_refused_field_of_the_clients_is_named_and_not_sent_again(kind):
    service = kind(MENDED)
    with proxied(service, BAN) as server:
        response = server.post(CHAT, json={"messages": user("Hi"), "colour": "red"})
    assert response.status_code in (400, 422)
    assert "colour" in response.json()["error"]["message"]
    assert len(service.refusals) == 1


@every([OpenAi, Mistral, OpenRouter])
@pytest.mark.parametrize(
    "fields",
    [{"stop": ["store"]}, {"rules": [{"action": "halt", "words": ["store"]}]}],
    ids=["stop", "halt"],
)
def test_the_prompt_is_counted_though_the_reply_ends_early(kind, fields, wait_for_usage):
    service = kind(MENDED)
    with proxied(service, BAN) as server:
        told = server.ok(CHAT, messages=user("Hi " * 40), **fields)
        service.pause = 14  # so the usage at the stream's end never comes
        wait_for_usage(0.01)
        guessed = server.ok(CHAT, messages=user("Hi " * 40), **fields)
    assert told["usage"]["prompt_tokens"] == PROMPT_TOKENS
    assert 25 < guessed["usage"]["prompt_tokens"] < 45
    assert "store" not in json.dumps([told["choices"], guessed["choices"]])


@pytest.mark.usefixtures("wait_for_usage")
def test_usage_sums_all_tries_with_the_upstreams_details():
    written = len(tokens_in(TEMPTED)) + len(tokens_in(MENDED.removeprefix(OPENING)))
    with proxied(ReasoningOpenAi(TEMPTED, MENDED), BAN) as server:
        usage = answer(server).usage
    assert usage.prompt_tokens == 2 * PROMPT_TOKENS
    assert usage.completion_tokens == written + 2 * HIDDEN_TOKENS
    assert usage.completion_tokens_details.reasoning_tokens == 2 * HIDDEN_TOKENS
    assert usage.total_tokens == usage.prompt_tokens + usage.completion_tokens
    with proxied(OpenRouter(TEMPTED, MENDED), BAN, "retry") as server:
        assert answer(server).usage.cost == 0.5


@pytest.mark.parametrize("method", [None, "retry"])
@pytest.mark.parametrize("name", ["max_tokens", "max_completion_tokens"])
def test_a_limit_goes_under_the_name_that_the_model_takes(method, name):
    service = ReasoningOpenAi(MENDED)
    with proxied(service, BAN, method) as server:
        for _ in range(2):
            assert answer(server, **{name: 500}).choices[0].message.content == MENDED
    assert [body["max_completion_tokens"] for body in service.bodies] == [500, 500]
    assert len(service.refusals) <= 1


def test_a_refusal_stays_apart_from_the_content():
    number = schema({"type": "object", "properties": {"n": {"type": "integer"}}})
    with proxied(OpenAi(Turn(refusal="I will not do that.")), BAN) as server:
        message = answer(server, response_format=number).choices[0].message
    assert (message.refusal, message.content) == ("I will not do that.", None)


@pytest.mark.parametrize(
    ("turn", "field"),
    [
        (Turn(refusal="I will not delve."), "refusal"),
        (Turn("It rains today.", source="We delve into rain"), "annotations"),
    ],
)
def test_a_field_with_a_match_is_left_out_with_a_warning(turn, field):
    with proxied(OpenAi(turn), BAN) as server:
        events = server.events(CHAT, messages=user("Hi"))
    assert "delve" not in json.dumps(events)
    (warning,) = events[-1]["logitsmith"]["warnings"]
    assert (warning["code"], warning["param"]) == ("field_withheld", field)


def test_a_citation_moves_with_its_text_and_no_rule_on_characters_judges_it():
    rules = Rules().replace("pours down", words=["rains"]).ban(chars=["/"])
    with proxied(OpenAi(Turn("It rains today.", source="Rain")), rules) as server:
        message = answer(server).choices[0].message
    (cited,) = [annotation.url_citation for annotation in message.annotations]
    assert message.content == "It pours down today."
    assert message.content[cited.start_index : cited.end_index] == "today."
    assert cited.url == "https://example.org/page"


def test_azures_own_findings_are_kept():
    with proxied(Azure(MENDED), BAN) as server:
        reply = server.ok(CHAT, messages=user("Hi"))
    assert reply["prompt_filter_results"][0]["prompt_index"] == 0
    assert reply["choices"][0]["content_filter_results"]["violence"]["severity"] == "safe"
    assert (reply["service_tier"], reply["system_fingerprint"]) == ("default", "fp_1")


def test_geminis_own_extra_body_is_passed_on():
    service = Gemini(MENDED)
    own = {"google": {"thinking_config": {"include_thoughts": True}}}
    with proxied(service, BAN) as server:
        server.ok(CHAT, messages=user("Hi"), extra_body=own)
        server.refusal(CHAT, messages=user("Hi"), extra_body={"bad_words": ["order"]})
    assert [body["extra_body"] for body in service.bodies] == [own]


def test_a_signature_passes_though_a_rule_would_match_it():
    with proxied(Gemini(Turn(calls=CALLS)), Rules().ban(regex=[r"\w{20}"])) as server:
        first, _ = answer(server, tools=[TIDE]).choices[0].message.tool_calls
    assert first.extra_content == {"google": {"thought_signature": SIGNATURE}}


@pytest.mark.parametrize("rules", [BAN, Rules().replace("dig", words=["delve"])])
def test_a_signed_thought_is_never_edited(rules):
    service = OpenRouter(Turn("Four.", "I delve in."), Turn("Four.", "I add them."))
    with proxied(service, rules) as server:
        message = server.streamed_message(messages=user("Hi"))
    (details,) = message["reasoning_details"]
    assert (details["text"], details["signature"]) == ("I add them.", SIGNATURE)
    assert (message["reasoning"], message["content"]) == ("I add them.", "Four.")


def test_mistrals_thought_comes_apart_and_goes_back_as_it_came():
    service = Mistral(Turn("Four.", "Two and two."))
    with proxied(service, BAN) as server:
        said = server.ok(CHAT, messages=user("Hi"), seed=7)["choices"][0]["message"]
        assert (said["reasoning_content"], said["content"]) == ("Two and two.", "Four.")
        server.ok(CHAT, messages=[*user("Hi"), said, *user("Sure?")])
    assert service.bodies[0]["random_seed"] == 7
    parts = service.bodies[1]["messages"][1]["content"]
    assert [part["type"] for part in parts] == ["thinking", "text"]
    assert parts[0]["signature"] == SIGNATURE


def test_mistrals_thought_is_held_until_its_signature_comes():
    service = Mistral(Turn("Four.", "I delve in."), Turn("Four.", "I add them."))
    with proxied(service, Rules().replace("dig", words=["delve"])) as server:
        message = server.streamed_message(messages=user("Hi"))
    assert message["reasoning_content"] == "I add them."


@every([Mistral, DeepSeek, OpenRouter, Anthropic])
def test_a_service_that_takes_a_prefix_goes_on_in_mid_sentence(kind):
    service = kind(TEMPTED, MENDED)
    with proxied(service, BAN) as server:
        answer(server)
    last = service.bodies[1]["messages"][-1]
    assert (last["role"], last["content"]) == ("assistant", OPENING + "Let us")


def test_a_prefill_never_ends_in_a_line_break():
    service = Anthropic("Dear Ann,\n\ndelve in.", "Dear Ann,\n\ndig in.")
    with proxied(service, BAN) as server:
        assert answer(server).choices[0].message.content == "Dear Ann,\n\ndig in."
    assert service.refusals == []


@pytest.mark.parametrize("ending", ["insufficient_system_resource", "aborted"])
def test_a_reply_that_deepseek_gave_up_is_an_error(ending):
    with proxied(DeepSeek(Turn("We looked", ending=ending)), BAN) as server:
        assert server.refusal(CHAT, 502, messages=user("Hi"))["code"] == "upstream_cut_off"


def test_openrouter_gets_few_trials_and_keeps_a_reply_with_its_provider():
    service = OpenRouter(TEMPTED, MENDED, providers=("Alpha", "Beta"))
    with proxied(service, BAN) as server:
        reply = answer(server, extra_body={"provider": {"sort": "price"}})
    assert (reply.choices[0].message.content, reply.provider) == (MENDED, "Alpha")
    pinned = {"sort": "price", "order": ["Alpha"], "allow_fallbacks": False}
    assert [body["provider"] for body in service.bodies] == [{"sort": "price"}, pinned]
    assert len(service.trials) <= 4


def test_a_provider_that_begins_again_is_asked_in_a_new_turn():
    service = OpenRouter(TEMPTED, TEMPTED, MENDED, providers=("Beta",))
    with proxied(service, BAN) as server:
        (choice,) = answer(server).choices
    assert (choice.message.content, choice.finish_reason) == (MENDED, "stop")
    assert len(service.bodies) == 3


@pytest.mark.parametrize(
    "fields", [{}, {"tools": [TIDE]}, {"response_format": schema({})}], ids=str
)
def test_a_thought_that_quotes_our_advice_is_left_out(fields):
    service = DeepSeek(Turn("1", "I delve in."), Turn("2", "I must not say delve."))
    with proxied(service, BAN) as server:
        reply = server.ok(CHAT, messages=user("Hi"), **fields)
    message = {"role": "assistant", "content": "2", "refusal": None}
    assert (reply["choices"][0]["message"], len(service.bodies)) == (message, 2)
    assert [warning["code"] for warning in reply["logitsmith"]["warnings"]] == ["field_withheld"]


def test_an_earlier_thought_is_left_out_for_a_service_that_refuses_it():
    service = OpenAi(MENDED)
    said = {"role": "assistant", "content": "Hello.", "reasoning_content": "I greet."}
    with proxied(service, BAN) as server:
        for _ in range(2):
            server.ok(CHAT, messages=[*user("Hi"), said, *user("And?")])
    assert (len(service.bodies), len(service.refusals)) == (2, 1)


def test_a_model_that_may_not_stream_is_asked_for_its_whole_reply():
    class Unverified(OpenAi):
        def check(self, body):
            if body["stream"]:
                raise RefusedError("You must be verified to stream this model.", param="stream")

    with proxied(Unverified(TEMPTED, MENDED), BAN) as server:
        assert answer(server).choices[0].message.content == MENDED


def test_a_rule_on_tokens_is_never_dropped_to_get_a_request_accepted():
    service = Gemini(MENDED)
    with proxied(service, BAN) as server:
        server.refusal(CHAT, messages=user("Hi"), logit_bias={"7": -100})
    assert service.bodies == []
