"""In real vLLM, whose Python is named by VLLM_PYTHON, with logitsmith installed beside it."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from logitsmith import Model, ModelError, RequestError, Rules, Vocabulary, hub
from logitsmith.api.messages import Message
from logitsmith.backends.backend import Chat
from logitsmith.integrations import vllm
from logitsmith.rules.rule_set import RuleSet

from support import FRANCE, SMOL, TEMPTATIONS, user
from support.examples import assert_keeps_the_rules, run_example
from support.oracle import has_phrase
from support.proxied import assert_bans_hold, assert_the_other_rules_hold
from support.servers import CHAT, foreign_server

NOT_A_TOKEN = Rules().ban(tokens=["Rumpelstiltskin"])
SETUPS = {"one rank": [], "two ranks": ["--pipeline-parallel-size", 2]}
# Without these, vLLM looks for a public address and sends usage statistics.
PRIVATE = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_LOOPBACK_IP": "127.0.0.1", "GLOO_SOCKET_IFNAME": "lo"}
PRIVATE |= {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1"}


def test_the_helper_needs_no_vllm(smol):
    rules = Rules().ban(words=["café"])
    assert Rules(json.loads(vllm.xargs(rules)["logitsmith_rules"])) == rules
    with pytest.raises(RequestError, match="not one token"):
        vllm.xargs(NOT_A_TOKEN, Vocabulary(smol))
    with pytest.raises(ModelError, match="inside vLLM"):
        _ = vllm.RulesProcessor


def vllm_server(*options, v2_runner):
    command = [os.environ["VLLM_PYTHON"], "-m", "vllm.entrypoints.openai.api_server"]
    command += ["--model", hub.locate(SMOL, weights=True), "--served-model-name", SMOL]
    command += ["--dtype", "bfloat16", "--max-model-len", 512, "--max-num-seqs", 4]
    env = os.environ | PRIVATE | {"VLLM_USE_V2_MODEL_RUNNER": str(int(v2_runner))}
    return foreign_server(*command, "--enforce-eager", *options, env=env)


@pytest.fixture(scope="module", params=SETUPS)
def server(request):
    processor = ["--logits-processors", "logitsmith.integrations.vllm:RulesProcessor"]
    with vllm_server(*processor, *SETUPS[request.param], v2_runner=True) as started:
        yield started


def chat(server, prompt, rules=None, **fields):
    fields |= {"vllm_xargs": vllm.xargs(rules)} if rules else {}
    reply = server.ok(CHAT, messages=user(prompt), temperature=0, max_tokens=16, **fields)
    return reply["choices"][0]["message"]["content"]


@pytest.mark.vllm
def test_concurrent_requests_keep_their_own_rules_in_recycled_slots(server):
    cases = [(phrase, prompt, ruled) for phrase, prompt in TEMPTATIONS for ruled in (True, False)]

    def says_it(phrase, prompt, ruled):
        return has_phrase(chat(server, prompt, ruled and Rules().ban(words=[phrase])), phrase)

    with ThreadPoolExecutor(8) as pool:
        said = list(pool.map(says_it, *zip(*cases, strict=True)))
    assert not any(said[::2])
    assert sum(said[1::2]) >= 6


@pytest.mark.vllm
def test_bad_rules_fail_their_request_and_never_the_engine(server):
    for source in ("[", '[{"action": "ban", "regex": ["a+"]}]', 5):
        server.refusal(CHAT, messages=user("Hi"), vllm_xargs={"logitsmith_rules": source})
    error = server.refusal(CHAT, messages=user("Hi"), vllm_xargs=vllm.xargs(NOT_A_TOKEN))
    assert "not one token" in error["message"]
    assert "Paris" in chat(server, FRANCE)


@pytest.mark.vllm
def test_exports_at_their_caps_hold(server, smol):
    words = ["Paris", *(f"phrase {n} of many" for n in range(99))]
    rules = Rules().ban(words=words).add(-0.5, ids=range(40000, 42000))
    fields = rules.compile(Vocabulary(smol)).export("vllm", allow_loss=True).fields
    assert len(fields["logit_bias"]) == 1024
    assert "Paris" not in chat(server, FRANCE, **fields)
    fields = Rules().only(classes=["digits"]).compile(Vocabulary(smol)).export("vllm").fields
    assert chat(server, "What is 3+5?", **fields).isdecimal()


@pytest.mark.vllm
def test_the_example(server):
    assert_keeps_the_rules(run_example("in_vllm.py", server.url))


@pytest.fixture(scope="module")
def proxied():
    # Under Triton's interpreter, which the V2 runner uses on a CPU, a JSON schema ends the engine.
    with vllm_server(v2_runner=False) as plain, Model.connect(plain.url, SMOL) as model:
        yield model


@pytest.mark.vllm
def test_the_proxy_rewinds_in_front_of_a_vllm_without_the_processor(proxied):
    assert_bans_hold(proxied)
    assert_the_other_rules_hold(proxied)
    assert "Paris" in proxied._backend.render(Chat([Message("user", "Paris")]), RuleSet())[0]


@pytest.mark.vllm
def test_a_reply_without_a_limit_fills_the_context_through_the_proxy(proxied, smol):
    prompt = "The sea is wide. " * 88 + FRANCE
    options = {"bad_words": ["Paris"], "temperature": 0, "ignore_eos": True}
    # A variable for the template makes the proxy send the chat as a completion.
    reply = proxied.chat(prompt, chat_template_kwargs={"enable_thinking": True}, **options)
    raw = proxied.complete(prompt, max_tokens=-1, **options)
    for one in (reply, raw):
        assert one.finish_reason == "length"
        assert one.completion_tokens > 16
    assert len(smol.encode(prompt)) + raw.completion_tokens == pytest.approx(512, abs=2)
