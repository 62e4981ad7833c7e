"""Anthropic's own client, where its requests are translated to a chat."""

import json
from contextlib import contextmanager

import anthropic
import pytest

from logitsmith import Model, Rules
from logitsmith.server.http import streams

from support import FRANCE, SMOL, user
from support.contract import BACKENDS, Models
from support.dialects import anthropic_client
from support.hosted import MODEL, Gemini, Mistral, OpenAi, RefusedError, Turn, proxied
from support.servers import serving_model

ROUTE = "/v1/messages"
PORT = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TIDE = [{"name": "tide", "input_schema": PORT}]
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
NO_CAT = Rules().ban(words=["cat"])


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture(scope="module")
def models():
    with Models() as opened:
        yield opened


@pytest.fixture(params=BACKENDS)
def answered(request, models):
    """Gives the message of a model with some scripts, after checking that its stream agrees."""

    def answer(scripts, own=None, **fields):
        fields |= {"model": "first", "max_tokens": fields.get("max_tokens", 200)}
        fields |= {"messages": user("?"), "extra_body": {"temperature": 0, **(own or {})}}
        with (
            models.wanting(scripts, request.param) as model,
            serving_model(model) as server,
            anthropic_client(server) as client,
        ):
            whole = client.messages.create(**fields)
            with client.messages.stream(**fields) as stream:
                streamed = stream.get_final_message()
        assert gist(whole) == gist(streamed)
        return whole

    return answer


@contextmanager
def in_front_of(service, rules=NO_CAT):
    with proxied(service, rules, "retry") as server, anthropic_client(server) as client:
        yield lambda messages, **fields: client.messages.create(
            model=MODEL, messages=messages, **{"max_tokens": 99} | fields
        )


def gist(message):
    contents = {"text": "text", "thinking": "thinking", "tool_use": "input"}
    return [getattr(block, contents[block.type]) for block in message.content], message.stop_reason


def codes(message):
    return [(warning["code"], warning["param"]) for warning in message.logitsmith["warnings"]]


def test_a_thought_and_a_text_under_a_ban(answered):
    scripts = ["<think>|Hm|.|</think>|a| cat|.", "<think>|Hm|.|</think>|a| dog|."]
    assert gist(answered(scripts, {"bad_words": ["cat"]})) == (["Hm.", "a dog."], "end_turn")


def test_a_call_under_a_ban(answered):
    scripts = [f'<call>|tide |{{"|port|":| "|{port}|"}}|</call>' for port in ("Oban", "Cork")]
    message = answered(scripts, {"bad_words": ["Oban"]}, tools=TIDE)
    assert gist(message) == ([{"port": "Cork"}], "tool_use")


def test_a_format(answered):
    shape = {"format": {"type": "json_schema", "schema": PORT}}
    (written,), _ = gist(answered(['{"|port|":| "|Cork|"}'], output_config=shape))
    assert json.loads(written) == {"port": "Cork"}


def test_a_stop_sequence_is_named(answered):
    message = answered(["a| cat|."], stop_sequences=[" cat"])
    assert (gist(message), message.stop_sequence) == ((["a"], "stop_sequence"), " cat")


def test_the_limit(answered):
    message = answered(["a| big| cat|."], max_tokens=2)
    assert (gist(message), message.usage.output_tokens) == ((["a big"], "max_tokens"), 2)


def test_a_halts_words_end_the_turn(answered):
    halt = {"action": "halt", "words": ["cat"]}
    assert gist(answered(["cat|."], {"rules": [halt | {"value": "No."}]})) == (["No."], "end_turn")


def test_a_reply_that_the_rules_leave_empty_is_a_refusal():
    with in_front_of(OpenAi("cat")) as ask:
        assert gist(ask(user("?"))) == ([], "refusal")


def test_a_real_model_continues_a_prefill_and_its_tokens_are_counted(server):
    prefill = {"role": "assistant", "content": "The capital of France is"}
    chat = {"model": "any", "messages": [*user(FRANCE), prefill]}
    with anthropic_client(server) as client:
        fields = {"max_tokens": 2, "extra_body": {"temperature": 0}}
        usage = client.messages.create(**chat, **fields).usage
        again = client.messages.create(**chat, **fields)
        counted = client.messages.count_tokens(**chat).input_tokens
    assert again.content[0].text.startswith(" Paris")
    assert usage.input_tokens + usage.cache_read_input_tokens == counted
    assert again.usage.input_tokens < again.usage.cache_read_input_tokens


def test_a_reply_that_fills_the_context_says_so():
    body = {"ignore_eos": True, "max_tokens": 500, "messages": user("Hi")}
    with Model.load(SMOL, context=48) as small, serving_model(small) as cramped:
        assert cramped.ok(ROUTE, **body)["stop_reason"] == "model_context_window_exceeded"


def test_a_prompt_that_does_not_fit_is_counted_and_refused_in_anthropics_words(toy):
    chat = {"model": "any", "messages": user("x" * 1000)}
    with anthropic_client(toy) as client:
        assert client.messages.count_tokens(**chat).input_tokens > 1000
        with pytest.raises(anthropic.BadRequestError) as raised:
            client.messages.create(**chat, max_tokens=5)
    assert raised.value.body["error"]["message"].startswith("prompt is too long")


def test_claude_codes_request_becomes_a_chat_that_a_strict_upstream_takes():
    service = OpenAi("Fine.")
    call = {"type": "tool_use", "id": "toolu_1", "name": "tide", "input": {"port": "Cork"}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": [text("High."), IMAGE]}
    messages = [
        *user([text("Hi") | {"cache_control": {"type": "ephemeral"}}]),
        {"role": "system", "content": "It is Monday."},
        {"role": "assistant", "content": [text("I look."), call]},
        *user([result | {"is_error": True}]),
        *user("Well?"),
    ]
    with in_front_of(service) as ask:
        message = ask(
            messages,
            system=[text("x-anthropic-billing-header: a=1"), text("One."), text("Two.")],
            tools=[TIDE[0] | {"defer_loading": True}, {"type": "web_search_20250305", "name": "w"}],
            tool_choice={"type": "any", "disable_parallel_tool_use": True},
            metadata={"user_id": "u"},
            thinking={"type": "adaptive", "display": "omitted"},
            extra_body={"context_management": {"edits": [{}]}, "novelty": 1},
        )
    (body,) = service.bodies
    function = {"name": "tide", "arguments": '{"port": "Cork"}'}
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}
    assert body["messages"] == [
        {"role": "system", "content": "One.\n\nTwo."},
        *user("Hi\n\nIt is Monday."),
        {
            "role": "assistant",
            "content": "I look.",
            "tool_calls": [{"id": "toolu_1", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "toolu_1", "content": "Error: High."},
        *user([picture, text("Well?")]),
    ]
    assert body["tools"] == [{"type": "function", "function": {"name": "tide", "parameters": PORT}}]
    assert (body["tool_choice"], body["parallel_tool_calls"]) == ("required", False)
    assert codes(message)[:3] == [
        ("unknown_fields", "novelty"),
        ("control_unused", "context_management"),
        ("tool_skipped", "tools"),
    ]


def test_a_later_system_turn_is_still_the_systems_for_a_rule():
    secret = "The code word is always blue heron."
    with in_front_of(OpenAi(secret), Rules().halt("[no]", copies_of=["system"])) as ask:
        assert ask([*user("Hi"), {"role": "system", "content": secret}]).content[0].text == "[no]"


def test_an_effort_and_a_limit_that_the_upstream_refuses_are_left_out():
    service = OpenAi("Fine.")
    with in_front_of(service) as ask:
        ask(user("Hi"))
        service.troubles = [
            RefusedError("Unsupported parameter: 'reasoning_effort'.", param="reasoning_effort"),
            RefusedError("max_tokens is too large: 9000. It supports at most 4096."),
        ]
        message = ask(user("Hi"), max_tokens=9000, output_config={"effort": "high"})
    assert service.bodies[-1].keys().isdisjoint({"reasoning_effort", "max_tokens"})
    assert codes(message) == [("control_unused", "output_config.effort")]


def test_a_limit_that_is_too_low_for_the_upstream_is_never_left_out():
    service = OpenAi("Fine.")
    with in_front_of(service) as ask:
        ask(user("Hi"))
        service.troubles = [RefusedError("The valid range of max_tokens is [16, 8192].")]
        with pytest.raises(anthropic.BadRequestError, match="valid range"):
            ask(user("Hi"), max_tokens=3)


def test_a_format_is_strict_unless_the_upstream_refuses_that():
    service = OpenAi('{"port": "Cork"}')
    config = {"format": {"type": "json_schema", "schema": PORT}}
    with in_front_of(service) as ask:
        ask(user("Hi"), output_config=config)
        service.troubles = [RefusedError("Invalid schema for response_format 'answer'.")]
        message = ask(user("Hi"), output_config=config)
    formats = [body["response_format"]["json_schema"] for body in service.bodies]
    assert [one.get("strict") for one in formats] == [True, None]
    assert codes(message) == [("not_enforced", "output_config.format")]


def test_an_upstreams_refusal_is_no_part_of_the_answer():
    with in_front_of(OpenAi(Turn(refusal="I cannot."))) as ask:
        message = ask(user("Hi"))
    assert (gist(message), message.stop_details.explanation) == (([], "refusal"), "I cannot.")


def test_only_the_billing_line_is_dropped_and_mistral_takes_a_text_after_a_result():
    service = Mistral("Fine.")
    call = {"type": "tool_use", "id": "abcdefghi", "name": "tide", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "abcdefghi", "content": "High."}
    chat = [*user("Hi"), {"role": "assistant", "content": [call]}, *user([result, text("So?")])]
    with in_front_of(service) as ask:
        ask(chat, system="x-anthropic-billing-header: a=1\nBe brief.")
    first, *_, last = service.bodies[0]["messages"]
    assert (first["content"], last["content"]) == ("Be brief.", "High.\n\nSo?")


def test_an_upstreams_signature_travels_in_a_redacted_thought():
    with in_front_of(Gemini(Turn(calls=[("tide", '{"port": "Cork"}')]), "High.")) as ask:
        first = ask(user("Hi"), tools=TIDE)
        result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "High."}
        chat = [*user("Hi"), {"role": "assistant", "content": first.content}, *user([result])]
        assert ask(chat, tools=TIDE).content[0].text == "High."
    assert [block.type for block in first.content] == ["redacted_thinking", "tool_use"]


@pytest.mark.parametrize("arguments", ["[1]", '{"port": 1e999}'])
def test_arguments_that_are_no_object_are_left_out_with_a_warning(arguments):
    with in_front_of(OpenAi(Turn(calls=[("tide", arguments)]))) as ask:
        message = ask(user("Hi"), tools=TIDE)
    assert (gist(message), codes(message)) == (([], "end_turn"), [("tool_call_cut", "tools")])


def test_a_stream_that_holds_text_sends_pings(monkeypatch):
    monkeypatch.setattr(streams, "KEEP_ALIVE_SECONDS", 0.02)
    service = OpenAi("It takes a while.")
    service.pause = 2
    body = {"messages": user("Hi"), "stream": True}
    with (
        proxied(service, NO_CAT, "retry") as server,
        server.stream("POST", ROUTE, json=body) as got,
    ):
        assert next(got.iter_lines()) == "event: ping"
        service.resume.set()


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages"),
        ({"messages": user([{"type": "container_upload"}])}, "messages"),
        ({"messages": user([IMAGE])}, "messages"),
        ({"system": 5}, "system"),
        ({"tools": [{"name": "tide"}]}, "tools"),
        ({"tools": [{"name": "tide", "input_schema": {"type": 7}, "strict": True}]}, "tools"),
        ({"tool_choice": "auto"}, "tool_choice"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"thinking": {"type": "sometimes"}}, "thinking"),
        ({"output_config": {"format": {"type": "json"}}}, "output_config.format"),
        ({"output_config": {"effort": "A lot"}}, "output_config.effort"),
        ({"n": 2}, "n"),
    ],
)
def test_a_bad_request_names_its_field(toy, fields, param):
    error = toy.refusal(ROUTE, **{"messages": user("?")} | fields)
    assert (error["type"], error["param"]) == ("invalid_request_error", param)


def test_the_key_may_come_in_either_header_and_a_wrong_base_url_is_explained(scripted):
    with serving_model(scripted, api_key="k") as server:
        body = {"messages": user("?")}
        assert server.post(ROUTE, json=body).json()["error"]["type"] == "authentication_error"
        server.headers["x-api-key"] = "k"
        server.ok(ROUTE, **body)
        assert "without /v1" in server.refusal(f"/v1{ROUTE}", 404)["message"]
