"""Past a limit comes a quick refusal; below it, anything that users really bring is served."""

import json
import resource
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from logitsmith.server.limits import Limits

from support import SMOL
from support.scripted import Gated, scripted_model, wanting
from support.servers import COMPLETE, serving, serving_model, until
from support.sources import real_vocabulary

BIG = 10**6


def ban(**selectors):
    return {"rules": [{"action": "ban", **selectors}]}


def chained_rules(count):
    rules = "".join(f"a{n} ::= a{n + 1}\n" for n in range(count))
    return f'root ::= a0\n{rules}a{count} ::= "x"'


def chained_references(count):
    links = {str(n): {"$ref": f"#/$defs/{n + 1}"} for n in range(count)}
    return {"$ref": "#/$defs/0", "$defs": links | {str(count): {"const": 7}}}


HOSTILE = {
    "body": (413, lambda: {"prompt": "x" * (17 << 20)}),
    "depth": (400, lambda: '{"prompt": ' + "[" * 9999 + "]" * 9999 + "}"),
    "number": (400, lambda: '{"prompt": "a", "seed": ' + "9" * BIG + "}"),
    "not a number": (400, lambda: '{"prompt": "a", "temperature": NaN}'),
    "surrogate": (400, lambda: '{"prompt": "\\ud800"}'),
    "entries": (400, lambda: {"bad_words": ["a"] * (BIG + 1)}),
    "long phrase": (400, lambda: {"bad_words": ["é" * BIG]}),
    "characters": (400, lambda: ban(chars="a" * 2 * BIG)),
    "rules": (400, lambda: {"rules": [{}] * 70000}),
    "entries in a string": (400, lambda: {"custom_token_bans": "1," * BIG + "1"}),
    "entries in lists": (400, lambda: {"bad_words_ids": [[97] * 1000] * 1001}),
    "regexes": (400, lambda: ban(regex=[f"a{n}" for n in range(4097)])),
    "banned regexes": (400, lambda: {"banned_regex": [f"a{n}" for n in range(4097)]}),
    "patterns": (400, lambda: ban(token_regex=[f"a{n}" for n in range(999)])),
    "repeats": (400, lambda: ban(regex=["((a{999}){999}){999}"])),
    "slow token pattern": (400, lambda: ban(token_regex=[r"(.*)*(.*)*(.*)*(.*)*\1\2\3\4\d{9}"])),
    "boosts": (400, lambda: {"rules": [{"action": "add", "value": 1, "words": ["a"] * 20000}]}),
    "required": (400, lambda: {"rules": [{"action": "require", "words": ["a"]}] * 65}),
    "copied": (400, lambda: ban(copies=["a b " * 300_000] * 4)),
    "split keys": (400, lambda: {"logit_bias": {f"a {n}": 1 for n in range(20000)}}),
    "containers": (400, lambda: {"unknown": [[]] * 2 * BIG}),
    "chained rules": (400, lambda: {"grammar": chained_rules(50000)}),
    "chained references": (400, lambda: {"json_schema": chained_references(20000)}),
    "n": (400, lambda: {"n": BIG}),
    "prompts": (400, lambda: {"prompt": ["a"] * BIG}),
    "context": (400, lambda: {"prompt": "x" * 10 * BIG}),
    "stops": (400, lambda: {"stop": [str(n) for n in range(2000)]}),
    "logprobs": (400, lambda: {"n": 128, "logprobs": 100, "max_tokens": 200}),
    "grammar": (400, lambda: {"grammar": "#" * 2 * BIG}),
    "schema": (
        400,
        lambda: {"json_schema": {"type": "string", "pattern": "(a{1000}){1000}(b|a){99999}("}},
    ),
}


@pytest.fixture(scope="module")
def capped():
    """With a gigabyte more than it uses at rest."""
    import psutil

    with serving("--model", SMOL, "--context", 256) as server:
        server.text()
        if sys.platform == "linux":
            cap = psutil.Process(server.process.pid).memory_info().data + (1 << 30)
            resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server


@pytest.mark.parametrize("name", HOSTILE)
def test_past_a_limit(capped, name):
    status, make = HOSTILE[name]
    body = body if isinstance(body := make(), str) else json.dumps({"prompt": "a", **body})
    response = capped.post(COMPLETE, content=body)
    assert response.status_code == status
    assert len(response.json()["error"]["message"]) < 500
    assert capped.text()


def test_a_body_of_no_stated_length_has_the_limit_too(capped):
    assert capped.post(COMPLETE, content=iter([b" " * BIG] * 18)).status_code == 413


def test_a_client_that_sends_before_it_reads_gets_the_413(capped):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with pytest.raises(urllib.error.HTTPError, match="413") as refused:
        opener.open(capped.url + COMPLETE, b" " * (24 << 20))
    refused.value.close()


def test_large_schemas_and_short_chains_are_served(capped):
    assert capped.text(grammar=chained_rules(300)) == "x"
    assert capped.text(json_schema=chained_references(100)) == "7"
    assert capped.text(json_schema={"enum": list(range(10**4, 2 * 10**4))}).startswith("1")


def test_too_many_options(capped):
    options = [str(n) for n in range(2000)]
    assert capped.refusal("/v1/choose", prompt="a", options=options)["code"] == "limit_exceeded"


def test_too_many_rules_to_explain(capped):
    rules = ban(substrings=["e"])["rules"] * 2000
    assert capped.refusal("/v1/rules/explain", rules=rules)["code"] == "limit_exceeded"


def test_tokenize_counts_bytes(capped):
    assert capped.refusal("/tokenize", content="😀" * 300_000)["code"] == "limit_exceeded"


def test_explaining_many_long_phrases_stays_small(capped):
    rules = ban(words=["😀" * 90 + str(n) for n in range(9)])["rules"] * 100
    spelt = [
        s
        for rule in capped.ok("/v1/rules/explain", rules=rules)["rules"]
        for s in rule["spellings"]
    ]
    assert 0 < sum(len(spelling["text"]) for spelling in spelt) <= 100_000


def test_200_000_phrases_are_within_the_limits(capped):
    phrases = [f"phrase number {n} here" for n in range(200_000)]
    assert "Paris" not in capped.text("The capital of France is", bad_words=[*phrases, "paris"])


def test_a_bias_on_every_token_of_a_large_vocabulary_is_too():
    import numpy as np

    gemma = real_vocabulary("gemma-4")
    bias = {str(token): -1.2345678 for token in range(len(gemma))} | {"9000": 99}
    flat = np.zeros(len(gemma), np.float32)
    with scripted_model(gemma, lambda _: flat) as model, serving_model(model) as server:
        assert server.text([5000], logit_bias=bias, max_tokens=1) == gemma[9000].text


def test_a_full_queue_is_a_429_and_empties_again():
    with wanting("a", slots=1) as model, serving_model(model, limits=Limits(queue=1)) as server:
        gate = model.engine.script = Gated(model.engine.script)
        with ThreadPoolExecutor() as pool:
            texts = [pool.submit(server.text, ">") for _ in range(2)]
            until(lambda: server.metric("logitsmith_requests_queued") == 1)
            until(lambda: server.metric("logitsmith_requests_running") == 1)
            response = server.post(COMPLETE, json={"prompt": ">"})
            assert (response.status_code, response.headers["Retry-After"]) == (429, "1")
            assert server.get("/health").status_code == 200
            gate.open()
        assert [text.result() for text in texts] + [server.text(">")] == ["a"] * 3


def test_limits_can_be_set(scripted):
    with serving_model(scripted, limits=Limits.parse(["choices=2"])) as server:
        assert "--limit choices=3" in server.refusal(COMPLETE, prompt=">", n=3)["message"]


def test_the_cache_of_compiled_rules_is_bounded(scripted, toy, monkeypatch):
    cache = scripted._backend.vocabulary.cache
    monkeypatch.setattr(cache, "max_bytes", 8 << 20)
    for code in range(12):  # each holds tables over all of Unicode
        assert toy.text(">", **ban(chars=chr(0x4E00 + code))) == "a cat."
    assert 4 << 20 < toy.metric("logitsmith_rules_cache_bytes") <= 8 << 20
