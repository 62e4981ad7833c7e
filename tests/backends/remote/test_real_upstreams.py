"""The proxy in front of the real llama-server and the real Ollama."""

import json
import re

import pytest

from logitsmith import Model, Rules, Vocabulary
from logitsmith.text.sentences import split_sentences

from support import FRANCE, SMOL, schema, tool, user
from support.dialects import anthropic_client, ollama_client
from support.oracle import has_phrase
from support.proxied import FOX, SHORT, assert_bans_hold, assert_the_other_rules_hold
from support.servers import CHAT, LLAMA_SERVER, OLLAMA, foreign_server, ollama, serving
from support.sources import official_gguf

pytestmark = pytest.mark.torch  # for the converter that makes the GGUF


@pytest.fixture(scope="module")
def llama_server():
    if not LLAMA_SERVER:
        pytest.skip("llama-server is not on PATH or in LLAMA_SERVER")
    options = ["--model", official_gguf(), "--ctx-size", 2048, "--threads", 1, "--alias", "test"]
    with foreign_server(LLAMA_SERVER, *options, "--metrics") as server:
        yield server


@pytest.fixture(scope="module")
def ollama_server():
    if not OLLAMA:
        pytest.skip("ollama is not on PATH or in OLLAMA")
    with ollama(official_gguf(), threads=1) as server:
        yield server


@pytest.fixture(scope="module", params=["llama_server", "ollama_server"])
def upstream(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def remote(upstream):
    with Model.connect(upstream.url, "test") as model:
        yield model


def test_bans_hold(remote):
    assert_bans_hold(remote)


def test_the_other_rules_hold(remote):
    assert_the_other_rules_hold(remote)


def test_the_command_logs_what_it_found_and_passes_the_rest_through(upstream):
    body = {"model": "test", "messages": user(FRANCE), "temperature": 0, "max_tokens": 7}
    with serving("--upstream", upstream.url, "--model", "test") as proxy:
        assert "continues a text and gives alternatives" in proxy.log()
        direct, passed = upstream.ok(CHAT, **body), proxy.ok(CHAT, **body)
        ruled = proxy.ok(CHAT, **body, bad_words=["Paris"])
        stopped = proxy.ok(CHAT, **body | {"max_tokens": 50}, bad_words=["Paris"], stop=["of"])
        with_tools = proxy.post(CHAT, json=body | {"bad_words": ["Paris"], "tools": [tool("look")]})
    assert (passed.keys(), passed["choices"]) == (direct.keys(), direct["choices"])
    assert "Paris" not in ruled["choices"][0]["message"]["content"]
    assert ruled["usage"]["prompt_tokens"] == direct["usage"]["prompt_tokens"]
    assert stopped["usage"]["prompt_tokens"] == direct["usage"]["prompt_tokens"]
    assert ruled["logitsmith"]["upstream_tokens"] > ruled["usage"]["completion_tokens"] == 7
    assert "Paris" not in with_tools.text
    assert with_tools.is_success or "does not support tools" in with_tools.text


def test_a_call_and_its_result_reach_llama_server_through_responses(llama_server):
    look = {"type": "function", **tool("look")["function"], "strict": None}
    items = [
        *user("Hello"),
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "A greeting."}]},
        *user(FRANCE),
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": "It is Paris. " * 50},
    ]
    with serving("--upstream", llama_server.url, "--model", "test") as proxy:
        response = proxy.ok("/v1/responses", input=items, tools=[look], **SHORT)
    assert response["usage"]["input_tokens"] > 200  # so the call's result is in the prompt


def test_a_rewind_does_not_make_llama_server_read_the_prompt_again(llama_server):
    prompt = "The sea is wide. " * 40 + FRANCE
    with Model.connect(llama_server.url, "test") as model:
        before = llama_server.metric("llamacpp:prompt_tokens_total")
        assert model.chat(prompt, bad_words=["Paris", "capital"], **SHORT).rewinds
    assert 200 < llama_server.metric("llamacpp:prompt_tokens_total") - before < 300


def test_llama_server_gives_alternatives_where_it_would_write_half_a_character(llama_server):
    rules = Rules().only(classes=["ascii"])
    with Model.connect(llama_server.url, "test") as model:
        options = {"rules": rules, "temperature": 0, "max_tokens": 16}
        replies = [model.complete(FOX, seed=seed, **options) for seed in range(10)]
    # They are all alike, so nothing was left to a raised temperature.
    assert len({(reply.text, reply.rewinds) for reply in replies}) == 1
    assert replies[0].finish_reason == "length"


def test_rules_on_tokens_reach_llama_server(llama_server):
    with Model.connect(llama_server.url, vocabulary=Vocabulary.load(SMOL)) as model:
        reply = model.chat(FRANCE, rules=Rules().ban(tokens=[" Paris"]), **SHORT)
    assert reply.text.startswith("The capital of France is")
    assert (" Paris" in reply.text, reply.rewinds) == (False, 0)


def test_a_model_is_asked_to_go_on_in_a_new_turn(upstream):
    prompt = "Tell me about France in three sentences."
    options = {"temperature": 0, "max_tokens": 60}
    with Model.connect(upstream.url, "test", method="retry") as model:
        first, *others = split_sentences(model.chat(prompt, bad_words=["zebra"], **options).text)
        word = max(
            re.findall(r"[a-z]+", others[0]), key=lambda word: (word not in first, len(word))
        )
        stream = model.stream_chat(prompt, bad_words=[word], **options)
        pieces = list(stream)
    assert (pieces[0].strip(), stream.reply.rewinds > 0) == (first.strip(), True)
    assert stream.reply.text.count(first.strip()) == 1
    assert not has_phrase(stream.reply.text, word)


def test_a_ban_inside_a_json_string_is_mended(remote):
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    options = {"response_format": schema(city | {"additionalProperties": False})}
    options |= SHORT | {"max_tokens": 40}
    assert "Paris" in remote.chat(FRANCE, bad_words=["zebra"], **options).text
    reply = remote.chat(FRANCE, bad_words=["Paris"], **options)
    assert (reply.finish_reason, [*json.loads(reply.text)]) == ("stop", ["city"])
    assert not has_phrase(reply.text, "Paris")


def test_responses_go_upstream_in_their_own_dialect(upstream):
    body = {"input": FRANCE, "temperature": 0, "max_output_tokens": 16}
    body["rules"] = [{"action": "replace", "words": ["Paris"], "value": "Lutetia"}]
    with serving("--upstream", upstream.url, "-m", "test", "--upstream-method", "retry") as proxy:
        response = proxy.ok("/v1/responses", **body)
    (message,) = response["output"]
    assert message["content"][0]["text"].startswith("The capital of France is Lutetia.")
    assert not re.fullmatch(r"resp_[0-9a-f]{24}", response["id"])  # so it is the upstream's own
    assert response["usage"]["input_tokens"] > 10


@pytest.mark.parametrize("method", ["retry", "rewind"])
def test_anthropics_client(upstream, method):
    rules = [{"action": "replace", "words": ["Paris"], "value": "Lutetia"}]
    chat = {"model": "test", "messages": user(FRANCE)}
    with (
        serving("--upstream", upstream.url, "-m", "test", "--upstream-method", method) as proxy,
        anthropic_client(proxy) as client,
    ):
        own = {"temperature": 0, "rules": rules}
        with client.messages.stream(**chat, max_tokens=16, extra_body=own) as stream:
            message = stream.get_final_message()
        counted = client.messages.count_tokens(**chat).input_tokens
    assert message.content[0].text.startswith("The capital of France is Lutetia.")
    assert message.usage.input_tokens + message.usage.cache_read_input_tokens > 10
    assert counted > 5


@pytest.mark.parametrize("method", ["retry", "rewind"])
def test_ollamas_own_client_keeps_its_options_and_its_keep_alive(ollama_server, method, tmp_path):
    (rules := tmp_path / "rules.json").write_text(
        json.dumps([{"action": "replace", "words": ["Paris"], "value": "Lutetia"}])
    )
    options = {"temperature": 0, "num_predict": 16, "num_ctx": 320}
    with (
        serving(
            "--upstream", ollama_server.url, "--upstream-method", method, "--rules", rules
        ) as proxy,
        ollama_client(proxy) as client,
    ):
        lines = list(client.chat("test", user(FRANCE), stream=True, options=options, keep_alive=-1))
        (loaded,) = client.ps().models
        generated = client.generate("test", FRANCE, options=options)
        assert [model.model for model in client.list().models] == ["test:latest"]
        assert "completion" in client.show("test").capabilities
        smuggled = proxy.post("/api/generate", json={"model": "test", "Prompt": FRANCE})
        assert client.generate("test", keep_alive=0).done_reason == "unload"
    text = "".join(line.message.content for line in lines)
    assert text.startswith("The capital of France is Lutetia.")
    assert (generated.response, generated.context) == (text, None)
    assert (loaded.context_length, loaded.expires_at.year > 2100) == (320, True)
    assert "France" not in smuggled.text


def test_under_no_rule_ollamas_own_client_gets_ollamas_own_reply(ollama_server, tmp_path):
    (shadow := tmp_path / "shadow.txt").write_text("Paris\n")
    recording = ("--shadow", shadow, "--audit", audit := tmp_path / "audit.jsonl")
    options = {"temperature": 0, "num_predict": 7}
    with (
        serving("--upstream", ollama_server.url, *recording) as proxy,
        ollama_client(proxy) as client,
    ):
        *_, last = client.generate("test", FRANCE, options=options, stream=True)
        ruled = client.generate("test", FRANCE, options=options | {"bad_words": ["Paris"]})
    assert last.context
    assert "Paris" not in ruled.response
    assert json.loads(audit.read_text().splitlines()[0])["matches"][0]["shadow"]


def test_ollama_never_cuts_a_prompt_to_fit_its_context(ollama_server):
    fields = {"bad_words": ["Paris"], "options": {"num_ctx": 256}, "temperature": 0}
    with serving("--upstream", ollama_server.url, "--model", "test") as proxy:
        refusal = proxy.refusal(CHAT, messages=user("The sea is wide. " * 100), **fields)
        story = user("The sea is wide. " * 42 + "Write a long story about it.")
        reply = proxy.ok(CHAT, messages=story, max_tokens=200, **fields)
        (loaded,) = ollama_server.get("/api/ps").json()["models"]
    assert refusal["code"] == "context_length_exceeded"
    assert (reply["choices"][0]["finish_reason"], loaded["context_length"]) == ("length", 256)
    assert reply["usage"]["total_tokens"] <= 257  # the last token takes no place in the context
