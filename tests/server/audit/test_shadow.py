"""Shadow rules change nothing, and find what is in the returned text, wherever that is."""

import json
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web
from openai.types.chat import ChatCompletion

from logitsmith import Rules
from logitsmith.backends.remote.backend import RemoteBackend
from logitsmith.rules.rules import rules_of
from logitsmith.server.audit import recorder as recording
from logitsmith.server.audit import transcript

from support import FRANCE, tool, user
from support.contract import BACKENDS, Models
from support.hosted import (
    MODEL,
    DeepSeek,
    Gemini,
    Mistral,
    OpenAi,
    OpenRouter,
    ReasoningOpenAi,
    Turn,
    hosting,
)
from support.servers import CHAT, COMPLETE, serving_model
from support.upstream import connected

PETS = rules_of(Rules().halt("No.", words=["cat"], name="pets"))
SAY = tool("say", text={"type": "string"})


def found(line):
    return [(match["rule"], match["part"], match["text"]) for match in line["matches"]]


@contextmanager
def in_front_of(service, **config):
    with (
        hosting(service),
        closing(RemoteBackend(service.url, MODEL, **service.credentials)) as backend,
        serving_model(SimpleNamespace(_backend=backend), **config) as server,
    ):
        yield server


@pytest.mark.parametrize("route", [CHAT, COMPLETE])
def test_an_upstreams_reply_stays_its_own(recorder, route):
    asked = {"messages": user("?")} if route == CHAT else {"prompt": "[me]"}
    body = {"model": "first", "stream": True, "temperature": 0, **asked}
    with (
        connected("I| saw| a| c|at|.") as model,
        serving_model(model, shadow=PETS, recorder=recorder) as server,
    ):
        direct = server.post(model.fake.url + route, json=body)
        assert server.post(route, json=body).content == direct.content
    (line,) = recorder.lines()
    assert (line["model"], line["finish_reason"]) == ("first", "stop")
    assert line["matches"] == [
        {"rule": "pets", "action": "halt", "part": "answer", "shadow": True}
        | {"text": "cat", "context": "I saw a cat."}
    ]


@pytest.mark.parametrize("kind", [OpenAi, Gemini, Mistral, DeepSeek, OpenRouter])
def test_every_part_of_a_stream_that_passes_through(recorder, kind):
    thinks = kind in (Mistral, DeepSeek, OpenRouter)
    calls = [("say", json.dumps({"text": text})) for text in ("one\ncat", "CAT")]
    service = kind(Turn("A Cat.", "my cat" if thinks else "", calls))
    with in_front_of(service, shadow=PETS, recorder=recorder) as server:
        body = {"model": MODEL, "messages": user("?"), "tools": [SAY], "stream": True}
        response = server.post(CHAT, json=body)
    (line,) = recorder.lines()
    expected = [("pets", "answer", "Cat"), ("pets", "tools", "cat"), ("pets", "tools", "CAT")]
    assert found(line) == [("pets", "reasoning", "cat")] * thinks + expected
    assert line["id"] in response.text


def test_every_part_of_every_choice_that_passes_through_whole(recorder):
    function = {"name": "say", "arguments": '{"text": "\\u0063at"}'}
    calls = [{"id": name, "type": "function", "function": function} for name in "ab"]
    messages = [
        {"content": "A Cat.", "reasoning_content": "CAT"},
        {"content": None, "tool_calls": calls},
    ]
    choices = [
        {"index": index, "message": {"role": "assistant", **message}, "finish_reason": "stop"}
        for index, message in enumerate(messages)
    ]
    whole = {
        "id": "c1",
        "object": "chat.completion",
        "created": 1,
        "model": "first-2",
        "choices": choices,
    }
    ChatCompletion.model_validate(whole)

    async def answer(request):
        return web.json_response(whole)

    with (
        connected(fault=answer) as model,
        serving_model(model, shadow=PETS, recorder=recorder) as server,
    ):
        assert server.post(CHAT, json={"messages": user("?"), "n": 2}).text == json.dumps(whole)
    (line,) = recorder.lines()
    assert (line["id"], line["model"], line["finish_reason"]) == ("c1", "first-2", "stop")
    assert [text for _, _, text in found(line)] == ["CAT", "Cat", "cat", "cat"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_that_passes_through_in_its_own_dialect(recorder, stream):
    service = ReasoningOpenAi(Turn("A Cat.", "my cat", [("say", '{"text": "CAT"}')]))
    with in_front_of(service, shadow=PETS, recorder=recorder) as server:
        body = {"model": MODEL, "input": "?", "tools": [{"type": "function", **SAY["function"]}]}
        response = server.post(
            "/v1/responses", json=body | {"stream": stream, "reasoning": {"summary": "auto"}}
        )
    (line,) = recorder.lines()
    assert "logitsmith" not in response.text
    assert [part for _, part, _ in found(line)] == ["reasoning", "answer", "tools"]
    assert (line["id"] in response.text, line["finish_reason"]) == (True, "tool_calls")


@pytest.mark.parametrize("backend", BACKENDS)
def test_they_judge_what_the_other_rules_have_left(recorder, backend):
    call = '<call>|say |{"|text|":| "|cat|"}|</call>'
    scripts = [f"<think>|cat|.|</think>|A| {word}|.|{call}" for word in ("hen", "fox")]
    shadow = rules_of(Rules().ban(words=["cat", "hen", "fox"], name="animals"))
    rules = rules_of(Rules().replace("fox", words=["hen"], name="birds"))
    with (
        Models() as models,
        models.wanting(scripts, backend) as model,
        serving_model(model, rules=rules, shadow=shadow, recorder=recorder) as server,
    ):
        reply = server.ok(CHAT, messages=user("?"), tools=[SAY], temperature=0)
    assert "animals" not in json.dumps(reply)
    assert found(recorder.lines()[0]) == [
        ("birds", "answer", "hen"),
        ("animals", "reasoning", "cat"),
        ("animals", "answer", "fox"),
        ("animals", "tools", "cat"),
    ]


@pytest.mark.parametrize("own", [{}, {"bad_words": ["zebra"]}], ids=["passed through", "judged"])
def test_every_kind_of_rule_that_a_text_can_break(recorder, own):
    shadow = (
        Rules()
        .ban(copies_of=["system"], run=3, name="copies")
        .ban(chars=";", name="semicolons")
        .only(classes=["ascii"], name="plain")
        .add(-2, words=["dawn"], name="soft")
        .replace("gate", words=["door"], name="gates")
        .require(words=["thanks"], name="manners")
        .require(words=["door"], name="met")
    )
    messages = [{"role": "system", "content": "The door opens at dawn."}, *user("?")]
    with (
        connected("Café|;| `door`| opens| at| dawn|.") as model,
        serving_model(model, shadow=rules_of(shadow), recorder=recorder) as server,
    ):
        server.post(CHAT, json={"model": "first", "messages": messages, "stream": True, **own})
    names = [name for name, _, _ in found(recorder.lines()[0])]
    assert names == ["plain", "semicolons", "copies", "soft", "manners"]


def test_a_rule_that_fails_or_has_no_time_fails_no_reply(recorder, monkeypatch):
    slow = rules_of(Rules().ban(regex=["(a|aa)+$"]))
    with (
        connected(("a" * 200 + "!") * 400) as model,
        serving_model(model, shadow=slow, recorder=recorder) as server,
    ):
        assert server.ok(CHAT, model="first", messages=user("?"))["choices"]
        recorder.lines()
        monkeypatch.setattr(recording, "_MOST_WAITING_BYTES", 0)
        assert server.ok(CHAT, model="first", messages=user("?"))["choices"]
        assert [line["shadow_skipped"] for line in recorder.lines(2)] == [True, True]
        assert server.metric("logitsmith_shadow_skipped_total") == 2


def test_messages_that_one_rule_cannot_read_stop_no_other_and_are_not_logged(recorder, caplog):
    shadow = rules_of(Rules().ban(copies_of=["system"]).ban(words=["cat"], name="pets"))

    async def answer(request):
        return web.json_response({"choices": [{"message": {"content": "A cat."}}]})

    with (
        connected(fault=answer) as model,
        serving_model(model, shadow=shadow, recorder=recorder) as server,
    ):
        server.ok(CHAT, messages=[{"role": "card 4111", "content": "?"}])
        (line,) = recorder.lines()
    assert (line["shadow_skipped"], found(line)) == (True, [("pets", "answer", "cat")])
    assert ("could not read" in caplog.text, "4111" in caplog.text) == (True, False)


def test_the_keys_of_an_answer_in_json_are_judged_too(recorder):
    with (
        connected('{"cat": "a\\nCat"}') as model,
        serving_model(model, shadow=PETS, recorder=recorder) as server,
    ):
        server.post(CHAT, json={"model": "first", "messages": user("?"), "stream": True})
    assert sorted(text for _, _, text in found(recorder.lines()[0])) == ["Cat", "cat"]


def test_of_a_long_stream_only_the_ends_are_kept(recorder, monkeypatch):
    monkeypatch.setattr(transcript, "_MOST_JUDGED_BYTES", 100)
    monkeypatch.setattr(transcript, "_LAST_PIECES", 4)
    with (
        connected("cat|" + " on|" * 30 + " cat", pace=0.01) as model,
        serving_model(model, shadow=PETS, recorder=recorder) as server,
    ):
        server.post(CHAT, json={"model": "first", "messages": user("?"), "stream": True})
    (line,) = recorder.lines()
    assert (line["finish_reason"], line["shadow_skipped"]) == ("stop", True)


def test_a_real_model_says_the_same_in_shadow(model, recorder):
    shadow = rules_of(Rules().ban(words=["Paris"], name="cities"))
    with serving_model(model, shadow=shadow, recorder=recorder) as server:
        reply = server.ok(CHAT, messages=user(FRANCE), temperature=0, max_tokens=9)
    assert "Paris" in reply["choices"][0]["message"]["content"]
    assert found(recorder.lines()[0]) == [("cities", "answer", "Paris")]
