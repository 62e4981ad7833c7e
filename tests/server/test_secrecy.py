"""No route shows what the server's rules say or keep out, nor the upstream's key."""

import asyncio
import json
import logging
import random
import re
from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest
from aiohttp import web

from logitsmith import RequestError, Rules
from logitsmith.backends.remote.backend import RemoteBackend
from logitsmith.checking import disclosure
from logitsmith.decoding.screen import Screen
from logitsmith.rules.rules import rules_of
from logitsmith.server.limits import Limits
from logitsmith.server.policies.checks import PolicyChecks
from logitsmith.server.policies.policy import Policies, ServerPolicy

from support import user
from support.scripted import TEMPLATE, answering, wanting
from support.servers import CHAT, COMPLETE, serving_model
from support.upstream import error, faking, saying

WANTED = "It| is| Blue|finch| by| Okafor|,| Adaeze| for| quagga|77| ☂|."
OTHERS = ["It| is| Bluefinch|.", "It| is| Blue|bell| by| me|.", "It| is| new| by| us|."]
# What only the server's rules hold. "Blue" alone may be said, as in "Bluebell".
SECRETS = re.compile("finch|okafor|adaeze|quagga|layoffs|wombat|marmot|numbat|☂", re.IGNORECASE)
SELECTORS = [
    {"words": ["Bluefinch"]},
    {"words": ["Okafor, Adaeze", "Okafor", "Adaeze"]},
    {"regex": [r"quagga\d*|acme (?:merger|layoffs)", "wombat.*wombat"]},
    {"chars": "☂"},
]
KEY = "demo-0123456789abcdef"
UPSTREAMS = {
    "rewind": {"kind": "llamacpp", "continues": "bare"},
    "redraw": {"logprobs": None},
    "retry": {"continues": None},
}
# A client's own rules, which run into the server's or take back the same text.
OWN_RULES = [
    [],
    [{"action": "require", "substrings": ["acme merger"]}],
    [{"action": "replace", "words": ["is"], "value": "acme merger"}],
    [{"action": "ban", "words": ["none", "hush"]}],
    [{"action": "ban", "regex": [r"is \w{4}"]}],
    [{"action": "halt", "words": ["by", "for"]}],
    [{"action": "add", "value": -3, "regex": [r"by \w"]}],
    [{"action": "add", "value": 1, "ids": list(range(256, 275))}],
]


def servers_rules(rng):
    actions = [{"action": "ban"}, {"action": "halt"}, {"action": "replace", "value": "[none]"}]
    rules = [rng.choice(actions) | selector for selector in SELECTORS]
    rules.append({"action": "replace", "words": ["unsaid"], "value": "hush marmot"})
    rules.append({"action": "scale", "value": 0.5, "words": ["numbat*"]})
    return rules_of(Rules(rules))


@contextmanager
def proxy(fake, **config):
    backend = RemoteBackend(fake.url, "first", key=fake.key, timeout=30)
    with closing(backend), serving_model(SimpleNamespace(_backend=backend), **config) as client:
        yield client


@contextmanager
def server_on(backend, rules):
    if backend != "local":
        with faking(WANTED, *OTHERS, **UPSTREAMS[backend]) as fake, proxy(fake, rules=rules) as it:
            yield it
        return
    scripts = [script.replace("|", "¦") for script in (WANTED, *OTHERS)]
    with answering(TEMPLATE, *scripts) as model, serving_model(model, rules=rules) as server:
        yield server


def requests(rng, has_logprobs):
    """Yields a path and a body for every route that can return text."""
    chat = {"messages": user("?")}
    prompt = {"prompt": "[me]"}
    for path, body, logprobs in (
        (CHAT, chat, {"logprobs": True, "top_logprobs": 5}),
        (COMPLETE, prompt, {"logprobs": 5}),
        ("/completion", prompt, {"n_probs": 5, "return_tokens": True}),
        ("/v1/responses", {"input": "?"}, {"top_logprobs": 5}),
        ("/playground/trace", chat | {"stream": True}, {}),
        ("/playground/trace?raw", prompt | {"stream": True}, {}),
        ("/v1/rules/explain", chat, {}),
        ("/apply-template", chat, {}),
    ):
        fields = {"rules": rng.choice(OWN_RULES), "max_tokens": 30, "stream": rng.random() < 0.5}
        fields |= {"temperature": 0, "stop": rng.choice([[], [], ["by"], ["fin"], ["agg"]])}
        yield path, fields | (logprobs if has_logprobs else {}) | body
    yield "/v1/choose", chat | {"options": ["It", "No"]}


def texts_in(value):
    """Yields every string of a response, and every list of bytes as text."""
    if isinstance(value, dict):
        if isinstance(value.get("bytes"), list):
            yield bytes(value["bytes"]).decode(errors="ignore")
        value = [*value, *value.values()]
    if isinstance(value, list):
        for item in value:
            yield from texts_in(item)
    elif isinstance(value, str):
        yield value


def everything_in(response):
    bodies = re.findall(r"(?m)^(?:data: )?(\{.*)$", response.text)
    texts = [text for body in bodies for text in texts_in(json.loads(body))]
    return "\n".join([response.text, *texts, *response.headers.values()])


def scan_routes(backend, seed):
    """Returns the statuses of one server's responses, after checking that none holds a secret."""
    rng = random.Random(seed)
    with server_on(backend, servers_rules(rng)) as server:
        bodies = [request for _ in range(4) for request in requests(rng, backend != "redraw")]
        responses = [(body, server.post(path, json=body)) for path, body in bodies]
        for path in ("/props", "/v1/models", "/metrics", "/openapi.json"):
            responses.append((None, server.get(path)))
    for body, response in responses:
        found = SECRETS.search(everything_in(response))
        assert not found, ("leak", found[0], seed, response.url.path, body, response.text[:2000])
    return [response.status_code for _, response in responses]


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["local", *UPSTREAMS])
def test_no_response_holds_a_secret_of_the_servers(backend):
    statuses = [status for seed in range(4) for status in scan_routes(backend, seed)]
    assert statuses.count(200) > len(statuses) / 3
    assert statuses.count(400) > 10


@pytest.mark.parametrize("backend", ["local", "rewind"])
def test_the_scan_notices_alternatives_that_are_not_screened(backend, monkeypatch):
    monkeypatch.setattr(Screen, "filter_at", lambda *_: lambda *_: True)
    with pytest.raises(AssertionError, match="leak"):
        [scan_routes(backend, seed) for seed in range(4)]


def test_the_scan_notices_a_message_that_quotes_a_rule(monkeypatch):
    monkeypatch.setattr(disclosure, "is_visible", lambda owner: True)
    with pytest.raises(AssertionError, match="leak"):
        [scan_routes("local", seed) for seed in range(4)]


def top_of(server, **fields):
    body = {"prompt": ">", "temperature": 0, "logprobs": 3, **fields}
    logprobs = server.ok(COMPLETE, **body)["choices"][0]["logprobs"]
    return [set(top) for top in logprobs["top_logprobs"]]


def test_only_what_the_server_rules_out_leaves_the_logprobs():
    replies = "a| Blue|finch", "a| cat|.", "a| dog|."
    ban = Rules().ban(words=["Bluefinch", "cat"])
    with wanting(*replies) as model:
        with serving_model(model, rules=rules_of(ban)) as server:
            assert top_of(server)[1] == {" dog"}
        with serving_model(model, rules=rules_of(Rules().ban(words=["fox"]))) as server:
            assert top_of(server, rules=ban.to_json())[1] == {" Blue", " cat", " dog"}
        with serving_model(model, rules=rules_of(Rules().ban(tokens=[" cat"]))) as server:
            assert top_of(server)[1] == {" Blue", " dog"}


def test_the_alternatives_of_an_echoed_prompt_are_screened_too():
    ban = rules_of(Rules().ban(words=["cat"]))
    with wanting("a| cat", "a| fox", "a| dog") as model, serving_model(model, rules=ban) as server:
        body = {"prompt": ">a dog", "echo": True, "max_tokens": 0, "logprobs": 3}
        tops = server.ok(COMPLETE, **body)["choices"][0]["logprobs"]["top_logprobs"]
    assert set(tops[-1]) == {" fox", " dog"}


def test_a_rule_of_the_servers_goes_by_its_number():
    rules = rules_of(
        Rules().ban(words=["x"]).halt(regex=["wombat.*wombat"]).ban(regex=["(a|aa)+$"])
    )
    config = {"rules": rules, "limits": Limits(held=20)}
    with wanting("So| wombat" + "| on" * 9) as model, serving_model(model, **config) as server:
        reply = server.ok(COMPLETE, prompt=">", temperature=0)
    (warning,) = reply["logitsmith"]["warnings"]
    assert (reply["choices"][0]["text"], warning["code"]) == ("So ", "match_too_long")
    assert (warning["param"], "wombat" in warning["message"]) == ("the server's rule 2", False)
    with wanting("a" * 96 + "!") as model, serving_model(model, **config) as server:
        refusal = server.refusal(COMPLETE, prompt=">", temperature=0)
    assert refusal["message"].startswith("the server's rule 3: the pattern [withheld] takes too")


def test_the_operator_gets_the_hints_and_the_whole_error(caplog):
    doubtful = rules_of(Rules().ban(words=["Okafor, Adaeze"], regex=["wombat.*wombat"]))
    clashing = rules_of(Rules().ban(words=["marmot"]).replace("marmot", words=["cat"], name="pets"))
    with wanting("a") as model, caplog.at_level(logging.WARNING):
        checks = PolicyChecks(model._backend)
        checks.check(Policies([ServerPolicy(rules=doubtful)]))
        with pytest.raises(RequestError, match="pets: its value 'marmot'"):
            checks.check(Policies([ServerPolicy(rules=clashing)]))
    assert "read_literally: the server's rule 1: 'Okafor, Adaeze'" in caplog.text
    assert "holds_stream: the server's rule 1: 'wombat.*wombat'" in caplog.text


PROMPT = "The vault opens when the night guard whistles twice."
BLOCK = "BEGIN\n" + "MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSj\n" * 30 + "END"
GUARD = rules_of(
    Rules()
    .ban(words=["Bluefinch"], substrings=["sk-live-9fQ2xW7pLm4Zr8"], copies=[PROMPT])
    .halt(regex=[r"(?s)BEGIN\n.*?END"])
)


@pytest.mark.parametrize("status", [400, 429, 500])
@pytest.mark.parametrize(
    ("said", "passed_on"),
    [
        ("Cannot parse: Bluefinch is", "Cannot parse: [withheld] is."),
        (r"Cannot parse '\nBluefinch'", r"Cannot parse '\n[withheld]'."),
        (f"Cannot parse {BLOCK} at all", "Cannot parse [withheld] at all."),
        (f"Cannot parse {BLOCK[:300]}", "Cannot parse [withheld]."),
        (r'Cannot parse "Blue\u0066inch\" is"', r'Cannot parse "[withheld]\" is".'),
        (f"Cannot parse {BLOCK[:300]}... (cut)", "Cannot parse [withheld]."),
        ("Bad key sk-live-9fQ2xW7pLm… at 4", "Bad key [withheld]… at 4."),
        (f"{KEY} is spent", "[key] is spent."),
    ],
)
def test_an_upstreams_error_is_judged_on_every_route(status, said, passed_on):
    async def refuse(_):
        return error(status, said)

    with faking(key=KEY, **UPSTREAMS["rewind"]) as fake, proxy(fake, rules=GUARD) as server:
        fake.fault = refuse
        body = {"messages": user("?"), "input": "?", "prompt": "?", "content": "?"}
        for path in (CHAT, COMPLETE, "/v1/responses", "/apply-template", "/tokenize"):
            own = {"/v1/responses": "input", COMPLETE: "prompt", "/tokenize": "content"}
            name = own.get(path, "messages")
            message = server.refusal(path, status, **{name: body[name]})["message"]
            assert message == f"The upstream answered {status}: {passed_on}"


def test_what_the_client_sent_is_not_masked():
    async def refuse(_):
        return error(400, "No role Bluefinch")

    with faking(**UPSTREAMS["rewind"]) as fake, proxy(fake, rules=GUARD) as server:
        fake.fault = refuse
        assert "Bluefinch" in server.refusal(CHAT, messages=user("Is it Bluefinch?"))["message"]


def test_a_prompt_and_a_template_of_the_upstreams_are_judged():
    with faking(**UPSTREAMS["rewind"]) as fake, proxy(fake, rules=GUARD) as server:

        async def render(request):
            asked = (await request.json())["messages"][0]["content"]
            return web.json_response({"prompt": f"<s>{PROMPT}</s>{asked}"})

        fake.fault = render
        fake.template = f"{PROMPT} {{{{ messages }}}}"
        rendered = server.ok("/apply-template", messages=user("Is it Bluefinch?"))["prompt"]
        assert rendered == "<s>[withheld].</s>Is it Bluefinch?"
        assert server.get("/props").json()["chat_template"] == "[withheld]. {{ messages }}"


@pytest.mark.parametrize(
    ("key", "in_reply"), [(KEY, "[key]"), ("ab/cd+0123456789", "[key]"), ("ollama", "ollama")]
)
@pytest.mark.parametrize("rules", [{}, {"bad_words": ["cat"]}], ids=["passed through", "ruled"])
def test_the_upstreams_key_is_cut_from_a_stream(key, in_reply, rules):
    async def fail(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        said = {"choices": [{"delta": {"content": f"Use {key} for that. " * 5}}]}
        for event in (said, {"error": {"message": f"{key} has no credit"}}):
            for character in f"data: {json.dumps(event)}\n\n".replace("/", r"\/"):
                await response.write(character.encode())
                await asyncio.sleep(0.0005)  # so that the key arrives in pieces
        return response

    with faking(key=key, **UPSTREAMS["rewind"]) as fake, proxy(fake) as server:
        fake.fault = fail
        *events, last = server.events(CHAT, messages=user("?"), **rules)
    text = "".join(event["choices"][0]["delta"].get("content", "") for event in events)
    assert text.startswith(f"Use {in_reply} for that.")
    assert "[key] has no credit" in last["error"]["message"]


@pytest.mark.parametrize(
    ("rules", "stream"), [({}, True), ({"bad_words": ["cat"]}, True), ({"bad_words": ["a"]}, False)]
)
def test_the_upstreams_key_is_cut_where_the_model_writes_it(rules, stream):
    model = saying("It| is| dem|o-01|23456|789|abcde|f.| Not| demo|-0|9|.")
    body = {"messages": user("?"), "logprobs": True, "top_logprobs": 2, **rules}
    with faking(key=KEY, model=model, **UPSTREAMS["rewind"]) as fake, proxy(fake) as server:
        response = server.post(CHAT, json=body | {"stream": stream}).text
    text = "".join(re.findall(r'"content": ?"(.*?)"', response))
    assert re.fullmatch(r"It is (dem)?\[key]\. Not demo-09\.", text)
    assert not re.search("o-01|23456|abcde", response)
