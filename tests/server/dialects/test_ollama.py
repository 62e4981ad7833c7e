"""Ollama's own client, on our engines and in front of other servers than Ollama."""

import json
from contextlib import contextmanager

import ollama
import pytest
from aiohttp import web

from logitsmith import Rules
from logitsmith.rules.rules import rules_of

from support import FRANCE, user
from support.contract import BACKENDS, Models
from support.dialects import ollama_client
from support.hosted import MODEL, Mistral, OpenAi, RefusedError, Turn, proxied
from support.servers import serving_model
from support.upstream import connected

PORT = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TIDE = [{"type": "function", "function": {"name": "tide", "parameters": PORT}}]


@pytest.fixture(scope="module")
def models():
    with Models() as opened:
        yield opened


@pytest.fixture(params=BACKENDS)
def answered(request, models):
    """Gives the thought, text, calls and ending of a scripted reply, whose stream must agree."""

    def answer(scripts, options=None, **fields):
        fields |= {"messages": user("?"), "options": {"temperature": 0, **(options or {})}}
        with (
            models.wanting(scripts, request.param) as model,
            serving_model(model) as server,
            ollama_client(server) as client,
        ):
            whole = client.chat("first", **fields)
            lines = list(client.chat("first", stream=True, **fields))
        assert [line.done for line in lines] == [False] * (len(lines) - 1) + [True]
        assert gist([whole]) == gist(lines)
        return gist(lines)

    return answer


@contextmanager
def in_front_of(service):
    rules = Rules().ban(words=["cat"])
    with proxied(service, rules, "retry") as server, ollama_client(server) as client:
        yield client


def gist(lines):
    messages = [line.message for line in lines]
    return (
        "".join(message.thinking or "" for message in messages),
        "".join(message.content for message in messages),
        [call.function.arguments for message in messages for call in message.tool_calls or ()],
        lines[-1].done_reason,
    )


def test_a_thought_and_a_text_under_a_ban_among_the_options(answered):
    scripts = ["<think>|Hm|.|</think>|a| cat|.", "<think>|Hm|.|</think>|a| dog|."]
    assert answered(scripts, {"bad_words": ["cat"]}) == ("Hm.", "a dog.", [], "stop")


def test_a_call_under_a_ban(answered):
    scripts = [f'<call>|tide |{{"|port|":| "|{port}|"}}|</call>' for port in ("Oban", "Cork")]
    assert answered(scripts, {"bad_words": ["Oban"]}, tools=TIDE)[2:] == (
        [{"port": "Cork"}],
        "stop",
    )


@pytest.mark.parametrize("shape", ["json", PORT])
def test_a_format(answered, shape):
    assert json.loads(answered(['{"|port|":| "|Cork|"}'], format=shape)[1]) == {"port": "Cork"}


def test_stops_limits_and_halts(answered):
    assert answered(["a| big| cat|."], {"stop": [" cat"]})[1::2] == ("a big", "stop")
    assert answered(["a| big| cat|."], {"num_predict": 2})[1::2] == ("a big", "length")
    halt = {"action": "halt", "words": ["cat"], "value": "No."}
    assert answered(["cat|."], {"rules": [halt]})[1::2] == ("No.", "content_filter")


def test_a_real_model_takes_a_raw_prompt_and_gives_logprobs(server):
    options = {"temperature": 0, "num_predict": 1, "num_ctx": 4096}
    body = {"prompt": "The capital of France is", "raw": True, "options": options, "stream": False}
    reply = server.ok("/api/generate", **body, logprobs=True, top_logprobs=2)
    (score,) = ollama.GenerateResponse(**reply).logprobs
    assert (reply["response"], score.token, len(score.top_logprobs)) == (" Paris", " Paris", 2)
    assert (reply["prompt_eval_count"], reply["eval_count"]) == (5, 1)
    assert reply["total_duration"] >= reply["prompt_eval_duration"] > 1
    assert [warning["param"] for warning in reply["logitsmith"]["warnings"]] == ["options.num_ctx"]


def test_our_engines_have_ollamas_default_samplers(server):
    def story(**options):
        with ollama_client(server) as client:
            options |= {"seed": 3, "num_predict": 12, "repeatable": True}
            return client.generate("any", "Tell a story.", options=options).response

    assert story() == story(temperature=0.8, top_k=40, top_p=0.9, repeat_penalty=1.1)
    assert story() != story(temperature=1, top_k=0, top_p=1, repeat_penalty=1)


def test_the_model_is_listed_shown_and_loaded(toy):
    with ollama_client(toy) as client:
        assert [model.model for model in client.list().models] == ["scripted"]
        assert [model.context_length for model in client.ps().models] == [256]
        shown = client.show("scripted")
        assert client.chat("scripted").done_reason == "load"
        assert client.generate("scripted", keep_alive="0s").done_reason == "unload"
        with pytest.raises(ollama.ResponseError, match="manages no models"):
            client.pull("other")
        with pytest.raises(ollama.ResponseError, match="embeddings is not supported"):
            client.embed("scripted", "a")
    family = shown.modelinfo["general.architecture"]
    assert shown.modelinfo[f"{family}.context_length"] == 256
    assert shown.capabilities == ["completion", "tools"]
    assert all(map(str.isdigit, toy.get("/api/version").json()["version"].split(".")))


def test_a_mistyped_prompt_only_loads_the_model_and_is_named(toy):
    reply = toy.ok("/api/chat", mesages=user(FRANCE))
    assert (reply["done_reason"], reply["logitsmith"]["warnings"][0]["param"]) == (
        "load",
        "mesages",
    )


def test_an_upstreams_models_are_listed():
    with connected() as model, serving_model(model) as server, ollama_client(server) as client:
        model._backend.is_open_to_any_model = True
        assert [listed.model for listed in client.list().models] == ["first", "second"]


def test_results_find_their_calls_by_name_or_else_by_order():
    service = Mistral("Fine.")
    calls = [{"function": {"name": name, "arguments": {"n": 1}}} for name in ("a", "b", "c")]
    results = [{"role": "tool", "content": "?"}] * 2
    chat = [*user("Hi"), {"role": "assistant", "tool_calls": calls}]
    with in_front_of(service) as client:
        client.chat(MODEL, [*chat, {"role": "tool", "content": "?", "tool_name": "b"}, *results])
    _, turn, *sent = service.bodies[0]["messages"]
    names = {call["id"]: call["function"]["name"] for call in turn["tool_calls"]}
    assert [names[result["tool_call_id"]] for result in sent] == ["b", "a", "c"]


def test_an_image_passes_with_its_type_and_ollamas_own_fields_do_not():
    service = OpenAi("Fine.")
    options = {"num_ctx": 8192, "top_k": 40, "temperature": 0.5, "num_predict": -2, "seed": -1}
    with in_front_of(service) as client:
        client.generate(
            MODEL, "What?", images=[b"\x89PNG\r\n\x1a\n\0"], options=options, keep_alive=5
        )
    (body,) = service.bodies
    assert body.keys() == {"model", "messages", "temperature", "stream", "stream_options"}
    picture, words = body["messages"][0]["content"]
    assert picture["image_url"]["url"].startswith("data:image/png;base64,iVBOR")
    assert words == {"type": "text", "text": "What?"}


def test_an_upstreams_refusal_is_no_finished_answer():
    with in_front_of(OpenAi(Turn(refusal="I cannot."))) as client:
        assert gist([client.chat(MODEL, user("Hi"))]) == ("", "", [], "content_filter")


def test_in_front_of_ollama_our_options_hold_and_the_model_stays_loaded_between_requests():
    with connected(kind="ollama") as model, serving_model(model) as server:
        body = {"messages": user("?"), "stream": False, "keep_alive": 0}
        reply = server.ok("/api/chat", **body, options={"max_tokens": 1, "temperature": 0})
    assert reply["message"]["content"] == "a"
    assert {body["keep_alive"] for body in model.fake.bodies} == {"5s"}


def test_what_ollama_shows_of_a_model_is_masked():
    async def show(request):
        about = {"general.architecture": "cat", "general.description": "A cat."}
        return web.json_response({"system": "Be a cat.", "model_info": about})

    rules = rules_of(Rules().ban(words=["cat"]))
    with connected(kind="ollama") as model, serving_model(model, rules=rules) as server:
        model.fake.fault = show
        shown = server.ok("/api/show", model="first")
    assert shown["model_info"].pop("general.architecture") == "cat"
    assert "cat" not in json.dumps(shown)


def test_an_upstreams_error_keeps_its_status():
    service = OpenAi("Fine.")
    with in_front_of(service) as client:
        client.chat(MODEL, user("Hi"))
        service.troubles = [RefusedError("Slow down.", 429)]
        with pytest.raises(ollama.ResponseError, match="Slow down") as raised:
            list(client.chat(MODEL, user("Hi"), stream=True))
    assert raised.value.status_code == 429


@pytest.mark.parametrize(
    ("path", "body", "cause"),
    [
        ("/api/chat", {"messages": "Hi"}, "messages: give a list"),
        ("/api/chat", {"messages": [{"role": "user", "content": 5}]}, "content"),
        ("/api/chat", {"messages": user("?"), "options": 5}, "options: give an object"),
        ("/api/chat", {"messages": user("?"), "format": "xml"}, "format"),
        ("/api/chat", {"messages": user("?"), "seed": 1, "options": {"seed": 2}}, "disagrees"),
        ("/api/generate", {"prompt": "?", "context": [1]}, "context is not supported"),
        ("/api/generate", {"prompt": "?", "suffix": "!"}, "suffix is not supported"),
        ("/api/generate", {"prompt": "?", "raw": True, "system": "!"}, "system and images"),
    ],
)
def test_a_bad_request_names_its_cause(toy, path, body, cause):
    assert cause in toy.refusal(path, **body)
