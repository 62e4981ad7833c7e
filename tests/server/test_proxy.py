"""The server in front of a scripted upstream: what passes, what fails, and what is kept out."""

import asyncio
import json
import logging
import subprocess
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web

from logitsmith import Model, ModelError, RequestError, Rules, UpstreamError
from logitsmith.backends.remote.backend import RemoteBackend
from logitsmith.backends.remote.job import Budget
from logitsmith.rules.rules import rules_of
from logitsmith.server.serving import reserve

from support import tool, user
from support.servers import CHAT, COMMAND, COMPLETE, serving, serving_model, until
from support.upstream import connected, error, faking, saying

SCRIPTS = ("I| saw| a| cat|.", "I| saw| a| dog|.")
RULED = {"messages": user("?"), "bad_words": ["cat"], "temperature": 0}
FREE = {"messages": user("?"), "temperature": 0}
KEY = "sk-upstream-0123456789"


@contextmanager
def proxy(fake, model="first", timeout=30, budget=Budget(), **config):  # noqa: B008
    backend = RemoteBackend(fake.url, model, key=fake.key, timeout=timeout, budget=budget)
    with closing(backend), serving_model(SimpleNamespace(_backend=backend), **config) as client:
        yield client


@pytest.fixture
def fake():
    with faking(*SCRIPTS, kind="llamacpp", continues="bare") as running:
        yield running


def content(events):
    return "".join(c["delta"].get("content", "") for e in events for c in e.get("choices", ()))


def test_a_request_under_no_rule_passes_through_unchanged(fake):
    body = FREE | {"model": "second", "odd": {"a": 1}, "audio": {"voice": "x"}, "stream": True}
    with proxy(fake, model=None) as server:
        direct = server.post(fake.url + CHAT, json=body)
        passed = server.post(CHAT, json=body | {"rules": []})
        assert server.get("/v1/models").json() == server.get(f"{fake.url}/v1/models").json()
        assert server.refusal(CHAT, 404, **FREE, model="third") == {"message": "No such model"}
    assert (passed.content, passed.headers["content-type"]) == (direct.content, "text/event-stream")
    assert fake.bodies[1] == body


@pytest.mark.parametrize("rules", [{}, {"bad_words": ["x"]}])
def test_a_mistyped_rule_is_refused_as_on_our_own_engine(fake, rules):
    with proxy(fake) as server:
        for name in ("banned_words", "bad_word", "my_blocklist", "temprature"):
            assert server.refusal(CHAT, **FREE, **rules, **{name: ["cat"]})["param"] == name
    with proxy(fake, strict=True) as server:
        assert server.refusal(CHAT, **FREE, **rules, odd=1)["param"] == "odd"
    assert not fake.bodies


def test_under_a_rule_fields_pass_on_and_only_judged_ones_come_back(fake):
    passed = {"odd": {"a": 1}, "user": "me", "rep_pen": 1.2, "top_k": 7, "samplers": "kt"}
    with proxy(fake, model=None, rules=rules_of(Rules().ban(words=["cat"]))) as server:
        response = server.post(CHAT, json=FREE | passed | {"model": "second"})
        events = server.events(CHAT, **FREE, stream_options={"include_usage": True})
    assert fake.bodies[0].items() >= (passed | {"repeat_penalty": 1.2, "model": "second"}).items()
    assert "secret" not in response.text + json.dumps(events)
    reply = response.json()
    assert (reply["model"], reply["choices"][0]["message"]["content"]) == ("second", "I saw a dog.")
    assert content(events) == "I saw a dog."
    assert reply["usage"] == events[-1]["usage"]
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (10, 6)
    assert reply["logitsmith"].pop("upstream_tokens") >= 7
    matches = [{"rule": "1", "action": "ban", "part": "answer", "count": 1}]
    assert reply["logitsmith"] == {"warnings": [], "rewinds": 1, "matches": matches}


@pytest.mark.parametrize("kind", ["llamacpp", "vllm"])
def test_the_prompt_is_counted_though_no_stream_is_read_to_its_end(kind):
    with faking("a|," + "| b" * 50, kind=kind) as fake, proxy(fake) as server:
        fake.pace = 0.002
        assert server.ok(CHAT, **RULED, stop=[","])["usage"]["prompt_tokens"] == 10


@pytest.mark.parametrize("kind", ["vllm", "sglang"])
def test_llama_cpps_route_has_no_limit_by_default(kind):
    with faking("a" + "| b" * 30, kind=kind) as fake, proxy(fake) as server:
        assert server.ok("/completion", prompt="[me]")["content"] == "a" + " b" * 30


def test_a_list_that_sillytavern_encodes_twice_reaches_the_upstream_as_a_list(fake):
    with proxy(fake) as server:
        server.ok(CHAT, **RULED, dry_sequence_breakers='["*"]')
    assert fake.bodies[-1]["dry_sequence_breakers"] == ["*"]


def test_every_route_works_without_a_vocabulary(fake):
    rules = {"bad_words": ["cat"], "temperature": 0}
    with proxy(fake) as server:
        texts = server.ok(COMPLETE, prompt=["[me]", "[me]I"], n=2, echo=True, **rules)["choices"]
        assert [choice["text"] for choice in texts] == ["[me]I saw a dog."] * 4
        assert server.ok("/completion", prompt="[me]", **rules)["content"] == "I saw a dog."
        assert server.ok("/completion", prompt="[me]", temperature=0)["content"] == "I saw a cat."
        (item,) = server.ok("/v1/responses", input="?", **rules)["output"]
        assert item["content"][0]["text"] == "I saw a dog."
        assert server.ok("/apply-template", **FREE)["prompt"] == "[user] ?\n[me]"
        assert server.get("/props").json()["eos_token"] == "<|im_end|>"
        assert server.ok("/v1/choose", messages=user("?"), options=["I saw a dog."])["coverage"]
        assert server.ok("/v1/rules/explain", **rules)["rules"][0]["rule"]["words"] == ["cat"]
        assert [model["id"] for model in server.get("/v1/models").json()["data"]] == ["first"]
        assert server.metric("logitsmith_rewinds_total") == 6
        steps = [s for e in server.events("/playground/trace", **RULED) for s in e.get("trace", ())]
    assert [step["text"] for step in steps] == ["I", " saw", " a", " dog", ".", ""]
    assert [(u["text"], u["cause"]["text"]) for u in steps[3]["undone"]] == [(" cat.", "cat")]
    assert {bytes(o["bytes"]): round(o["after"]) for o in steps[3]["odds"]} == {
        b" cat": 0,
        b" dog": 1,
    }
    with faking(kind="vllm") as vllm, proxy(vllm) as server:
        assert server.ok("/tokenize", prompt="ab")["tokens"] == [97, 98]


@pytest.mark.parametrize("habits", [{"kind": "llamacpp"}, {"is_picky": True, "continues": None}])
def test_responses_reach_the_upstream_as_a_valid_chat(habits):
    look = tool("look", at={"type": "string"})
    flat = {"type": "function", **look["function"], "strict": None, "defer_loading": False}
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    items = [
        {"type": "message", "id": "msg_1", "role": "user", "content": "?", "prefix": False},
        thought,
        {"role": "user", "content": "Well?", "prefix": True},
        thought,
        {"type": "function_call", "id": "fc_1", "call_id": "a", "name": "look", "arguments": None},
        {"type": "function_call_output", "call_id": "a", "output": "a dog", "status": None},
    ]
    only_look = [{"type": "function", "name": "look"}]
    with faking(*SCRIPTS, **habits) as fake, proxy(fake) as server:
        response = server.ok(
            "/v1/responses",
            input=items,
            tools=[flat],
            tool_choice={"type": "allowed_tools", "mode": "auto", "tools": only_look},
            client_metadata={"window": "1"},
            context_management=[{"type": "compaction"}],
            include=["reasoning.encrypted_content"],
            store=False,
        )
        nameless = server.refusal("/v1/responses", input=[{"type": "function_call"}])
    (sent,) = fake.bodies
    call = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    assert sent["messages"] == [
        {"role": "user", "content": "?"},
        {"role": "assistant", "reasoning_content": "Hm.", "content": ""},
        {"role": "user", "content": "Well?"},
        {"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "a", "content": "a dog"},
    ]
    assert sent["tools"] == [look]
    assert sent["tool_choice"]["type"] == "allowed_tools"
    assert not sent.keys() & {"input", "client_metadata", "context_management", "include", "store"}
    assert [w["param"] for w in response["logitsmith"]["warnings"]] == ["context_management"]
    assert nameless["param"] == "input"


@pytest.mark.parametrize("continues", ["flag", None])
def test_the_playground_does_not_show_what_the_servers_rules_keep_out(continues):
    secret = rules_of(Rules().ban(words=["cat"]))
    with faking(*SCRIPTS, continues=continues) as fake, proxy(fake, rules=secret) as server:
        events = server.events("/playground/trace", **FREE, banned_regex=["saw a .{4}"])
    steps = [step for event in events for step in event.get("trace", ())]
    assert any(step["undone"] for step in steps)
    assert "cat" not in json.dumps(steps)


@pytest.mark.parametrize("action", ["halt", "ban"])
def test_the_playground_marks_a_required_phrase_in_a_reply_that_a_rule_ended(action):
    rules = [{"action": "require", "words": ["saw"]}, {"action": action, "words": ["cat"]}]
    with faking(SCRIPTS[0], continues="flag") as fake, proxy(fake) as server:
        events = server.events("/playground/trace", **FREE, rules=rules)
    *_, last = (step for event in events for step in event.get("trace", ()))
    assert "content_filter" in json.dumps(events)
    assert last["required"] == [{"start": 2, "end": 5}]


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("body", [RULED, FREE], ids=["ruled", "free"])
def test_the_upstreams_status_and_retry_after_are_kept(fake, body, stream):
    async def refuse(request):
        return error(429, "Slow down", **{"Retry-After": "17"})

    with proxy(fake) as server:
        fake.fault = refuse
        response = server.post(CHAT, json=body | {"stream": stream})
    assert (response.status_code, response.headers["retry-after"]) == (429, "17")
    assert "Slow down" in response.json()["error"]["message"]


async def hang(*_):
    await asyncio.sleep(60)


async def chatter(request, response):
    while True:
        await response.write(b': still here\n\ndata: {"choices": []}\n\n')
        await asyncio.sleep(0.02)


async def drop(request, response):
    request.transport.close()


async def end_early(request, response):
    await response.write_eof(b"data: [DONE]\n\n")


async def babble(request, response):
    await response.write_eof(b'data: {"choices": [{"delta": {"content": 5}}]}\n\n')


async def quote_the_reply(request, response):
    await response.write_eof(b'data: {"error": {"code": 500, "message": "Bad: a cat"}}\n\n')


@pytest.mark.parametrize(
    ("fault", "status", "code"),
    [
        (hang, 504, "upstream_timeout"),
        (chatter, 504, "upstream_timeout"),
        (drop, 502, "upstream_cut_off"),
        (end_early, 502, "upstream_cut_off"),
        (babble, 502, "upstream_unreadable"),
        (quote_the_reply, 500, "upstream_error"),
    ],
)
def test_a_stream_that_fails_gives_an_error_and_no_held_text(fault, status, code):
    with faking(*SCRIPTS) as fake, proxy(fake, timeout=0.5) as server:
        fake.breaks_after = 4, fault  # " cat" is held, since it may yet become " category"
        assert server.refusal(CHAT, status, **RULED)["code"] == code
        events = server.events(CHAT, **RULED)
    assert events[-1]["error"]["code"] == code
    assert "cat" not in json.dumps(events)
    assert "I saw a".startswith(content(events))


def test_a_stream_that_is_passed_through_ends_with_its_error(fake):
    with proxy(fake) as server:
        fake.breaks_after = 2, drop
        *_, last = server.post(CHAT, json=FREE | {"stream": True}).text.split("data: ")
    assert json.loads(last)["error"]["code"] == "upstream_cut_off"


@pytest.mark.parametrize("body", [RULED, FREE], ids=["ruled", "free"])
def test_an_upstream_that_hangs_redirects_or_is_down(body):
    async def redirect(request):
        return web.Response(status=307, headers={"Location": elsewhere.url + CHAT})

    with faking() as elsewhere, faking() as fake, proxy(fake, timeout=0.5) as server:
        fake.fault = hang
        assert "0.5 seconds" in server.refusal(CHAT, 504, **body, stream=True)["message"]
        fake.fault = redirect
        assert server.refusal(CHAT, 502, **body)["code"] == "upstream_redirects"
        assert not elsewhere.bodies
    with faking() as fake:
        model = Model.connect(fake.url, "first")
    with model, serving_model(model) as server:
        assert server.refusal(CHAT, 502, **body)["code"] == "upstream_unreachable"
        with pytest.raises(UpstreamError, match="it is down"):
            model.chat("?")


def test_a_bad_address_model_or_key_is_named_at_the_start():
    with reserve("127.0.0.1", 0) as unused, pytest.raises(ModelError, match="it is down"):
        Model.connect(f"http://127.0.0.1:{unused.getsockname()[1]}")
    for url in ("127.0.0.1:1", "ftp://127.0.0.1", "http://me:secret@127.0.0.1:1", "http://[", None):
        with pytest.raises(RequestError, match="Give the upstream as") as refused:
            Model.connect(url)
        assert "secret" not in str(refused.value)
    with faking(key=KEY) as fake:
        with pytest.raises(ModelError, match=r"No such model\. It lists 'first', 'second'"):
            Model.connect(f"{fake.url}/v1/", "third", api_key=KEY)
        with pytest.raises(ModelError, match=r"401: Incorrect API key: Bearer \[key]"):
            Model.connect(fake.url, api_key="wrong-key")


@pytest.mark.parametrize("habits", [{}, {"continues": None}, {"kind": "ollama"}], ids=str)
@pytest.mark.parametrize("body", [RULED, FREE], ids=["ruled", "free"])
def test_a_client_that_leaves_stops_the_work(habits, body):
    is_ollama = habits.get("kind") == "ollama"
    with faking(model=lambda _: {" word": 0}, pace=0.002, **habits) as fake, proxy(fake) as server:
        most = {"max_tokens": 200} if is_ollama and body is FREE else {}
        with server.stream("POST", CHAT, json=body | most | {"stream": True}):
            until(lambda: fake.written)
        until(lambda: not fake.writing and not server.metric("logitsmith_requests_running"))
        assert fake.closed_early == (not is_ollama)


@pytest.mark.parametrize("habits", [{}, {"continues": None}, {"kind": "ollama"}], ids=str)
def test_what_a_request_spends_is_bounded(habits):
    with faking(model=lambda _: {" word": 0}, **habits) as fake:
        with proxy(fake, budget=Budget(tokens=300)) as server:
            reply = server.ok(CHAT, **RULED, n=2)
        assert 300 <= reply["logitsmith"]["upstream_tokens"] < 1000
        assert {choice["finish_reason"] for choice in reply["choices"]} == {"content_filter"}
        fake.model = lambda text: {" cat": 0, ",": -1} if len(text) < 99 else {"": 0}
        with proxy(fake, budget=Budget(requests=3)) as server:
            fake.bodies.clear()
            reply = server.ok(CHAT, **RULED)
        assert len([body for body in fake.bodies if "_debug_render_only" not in body]) == 3
        assert [w["code"] for w in reply["logitsmith"]["warnings"]] == ["upstream_budget_spent"]


@pytest.mark.parametrize("ending", ["", "|."])
def test_a_match_stays_out_if_the_budget_ends_before_its_alternatives_are_known(ending):
    with faking(f"I| saw| a| cat{ending}", kind="vllm") as fake:
        with proxy(fake, budget=Budget(requests=1)) as server:
            (choice,) = server.ok(CHAT, **RULED)["choices"]
        assert len(fake.bodies) == 1
    assert (choice["message"]["content"], choice["finish_reason"]) == ("I saw a", "content_filter")


def test_closing_fails_the_replies_that_are_under_way():
    with connected(model=lambda _: {" word": 0}, pace=0.002) as model:
        next(stream := model.stream_chat("?"))
        model.close()
        with pytest.raises(Exception, match="has been closed"):
            list(stream)


def test_two_proxies_answer_alike_and_keep_nothing(fake, caplog):
    async def with_cookie(request):
        fake.fault = None
        return error(503, "Busy", **{"Set-Cookie": "who=first"})

    caplog.set_level(logging.INFO)
    fake.model = saying(*(f"{a}| {b}|." for a in "abc" for b in ("cat", "dog", "owl")))
    body = RULED | {"temperature": 9, "seed": 3, "n": 8}
    with proxy(fake, model=None) as one, proxy(fake, model=None) as other:
        fake.fault = with_cookie
        one.refusal(CHAT, 503, **body)
        replies = [server.ok(CHAT, **body)["choices"] for server in (one, other, one)]
    assert replies[0] == replies[1] == replies[2]
    assert not any("Cookie" in headers for headers in fake.headers)
    assert (
        caplog.text.count("For 'first', llama-server continues a text and gives alternatives") == 2
    )


@pytest.mark.slow
def test_the_commands_and_their_keys(tmp_path, monkeypatch):
    async def quote_the_key(request):
        return error(401, f"Bad key {KEY}, or {KEY[:6]}******{KEY[-4:]}")

    (rules := tmp_path / "rules.txt").write_text("cat\n")
    monkeypatch.setenv("LOGITSMITH_UPSTREAM_KEY", KEY)
    monkeypatch.delenv("LOGITSMITH_MODEL", raising=False)
    with faking(*SCRIPTS, key=KEY) as fake:
        line = [COMMAND, "generate", "--upstream", fake.url, "--temperature", "0", "--ban", "cat"]
        assert subprocess.check_output([*line, "?"], text=True) == "I saw a dog.\n"
        refused = subprocess.run([*line, "--threads", "1", "?"], capture_output=True, check=False)
        assert b"--threads is not for --upstream" in refused.stderr
        options = ["--model", "first", "--api-key", "clients-key", "--rule-set", f"pets={rules}"]
        with serving("--upstream", fake.url, *options) as server:
            server.headers["Authorization"] = "Bearer clients-key"
            assert content(server.events(CHAT, **FREE, rule_sets=["pets"])) == "I saw a dog."
            fake.fault = quote_the_key
            seen = [server.post(CHAT, json=body).text for body in (FREE, RULED)]
            assert all("Bad key [key], or [key]" in text for text in seen)
            assert "continues a text and gives alternatives" in (log := server.log())
    assert "clients-key" not in log + str(fake.headers) + str(fake.bodies)
    assert KEY not in log


def test_props_shows_no_folder_of_an_upstreams(fake):
    paths = ["/home/me/a.gguf", "models/a.gguf", r"C:\me\a.gguf", "C:/me/a.gguf"]
    names = ["owner/repo", "owner/repo:big/a.gguf", "llama3.2:1b"]
    shown = dict.fromkeys(paths, "a.gguf") | {"/srv/model/": "model"} | {n: n for n in names}
    backend = RemoteBackend(fake.url)
    with closing(backend), serving_model(SimpleNamespace(_backend=backend)) as server:
        for listed, name in shown.items():
            backend._model_name = listed
            properties = server.get("/props").json()
            assert (properties["model_path"], properties["model_alias"]) == (name, name)


def test_ollama_renders_a_chat_with_the_context_that_it_then_writes_with():
    with faking(*SCRIPTS, kind="ollama", continues=None) as fake, proxy(fake) as server:
        server.ok(CHAT, **RULED, options={"num_ctx": 512})
    assert {body["options"]["num_ctx"] for body in fake.bodies} == {512}


def test_the_servers_flags_shape_every_answer():
    with (
        faking("I| ran|.| It| hid| well|.") as fake,
        serving("--upstream", fake.url, "--max-words", 4, "--finish") as server,
    ):
        reply = server.ok(CHAT, messages=user("?"), temperature=0)
    assert reply["choices"][0]["message"]["content"] == "I ran."
    assert reply["logitsmith"]["matches"][0]["rule"] == "--max-words"
