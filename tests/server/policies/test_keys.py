"""Each key gets its own policy, and learns nothing of another."""

import os
import re
import subprocess
from contextlib import closing
from types import SimpleNamespace

import pytest

from logitsmith import Rules
from logitsmith.backends.remote.backend import RemoteBackend
from logitsmith.rules.rules import rules_of
from logitsmith.server.audit.recorder import Recorder
from logitsmith.server.policies.policy import LivePolicies, Policies, ServerPolicy, digest_of

from support import user
from support.hosted import MODEL, OpenAi, hosting
from support.scripted import checksum, checksum_reply, scripted_model, toy_vocabulary
from support.servers import CHAT, COMMAND, COMPLETE, serving, serving_model, until
from support.upstream import faking

FOX = rules_of(Rules().replace("fox", words=["cat"], name="foxes"))
WATCHED = rules_of(Rules().ban(words=["fox"], name="watched"))
POLICIES = Policies(
    [
        ServerPolicy("first", FOX, WATCHED, key_digests=(digest_of(b"one"),)),
        ServerPolicy("second", rule_sets={"pets": FOX}, key_digests=(digest_of(b"two"),)),
    ],
    is_from_file=True,
)


def as_client(server, key):
    server.headers["Authorization"] = f"Bearer {key}"
    return server


def test_rules_and_rule_sets_are_those_of_the_key(scripted):
    with serving_model(scripted, policies=LivePolicies(POLICIES)) as server:
        assert server.refusal(COMPLETE, 401, prompt=">")["code"] == "invalid_api_key"
        assert as_client(server, "one").text(">", max_tokens=9) == "a fox."
        assert "pets" not in server.refusal(COMPLETE, prompt=">", rule_sets=["pet"])["message"]
        assert as_client(server, "two").text(">") == "a cat."
        assert server.text(">", rule_sets=["pets"], max_tokens=9) == "a fox."


@pytest.mark.parametrize("can_crop", [True, False])
@pytest.mark.parametrize("slots", [1, 2])
def test_policies_share_no_prompt_cache(slots, can_crop):
    prompt = "The account of the first policy's customer. " * 10

    def cached(key, ending):
        body = {"prompt": prompt + ending, "temperature": 0, "max_tokens": 16}
        reply = as_client(server, key).ok(COMPLETE, **body)
        assert reply["choices"][0]["text"] == checksum_reply(prompt + ending)
        return reply["usage"]["prompt_tokens_details"]["cached_tokens"]

    policies = Policies(ServerPolicy(key, key_digests=(digest_of(key.encode()),)) for key in "ab")
    with (
        scripted_model(toy_vocabulary(), checksum, slots=slots, can_crop=can_crop) as model,
        serving_model(model, policies=LivePolicies(policies)) as server,
    ):
        assert [cached("a", "1"), cached("b", "1")] == [0, 0]
        assert min(cached("a", "2"), cached("b", "3")) > 300


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("owner", "other"), [("one", "two"), ("two", "one")])
def test_a_stored_response_goes_on_only_under_its_policy(owner, other, stream):
    """The first policy has rules. Under the second, a response passes through."""
    service = OpenAi("Hello.", "Fine.")
    with (
        hosting(service),
        closing(RemoteBackend(service.url, MODEL, **service.credentials)) as backend,
        serving_model(SimpleNamespace(_backend=backend), policies=LivePolicies(POLICIES)) as server,
    ):
        body = {"model": MODEL, "input": "Hi", "stream": stream}
        first = as_client(server, owner).post("/v1/responses", json=body)
        further = {
            "model": MODEL,
            "input": "And?",
            "previous_response_id": re.findall(r"resp_\w+", first.text)[-1],
        }
        assert server.ok("/v1/responses", **further)["status"] == "completed"
        assert (
            server.refusal("/v1/responses", input="Hi", conversation="conv_1")["param"]
            == "conversation"
        )
        refusal = as_client(server, other).refusal("/v1/responses", **further)
    assert (refusal["code"], len(service.bodies)) == ("previous_response_not_found", 2)


def test_the_metrics_of_policies_need_their_own_key(scripted):
    with serving_model(scripted, policies=LivePolicies(POLICIES)) as server:
        refused = as_client(server, "one").get("/metrics")
        assert (refused.status_code, "--metrics-key" in refused.text) == (403, True)
    with serving_model(scripted, policies=LivePolicies(POLICIES), metrics_key="scraper") as server:
        as_client(server, "one").text(">", max_tokens=9)
        assert server.get("/metrics").status_code == 401
        assert as_client(server, "scraper").refusal(COMPLETE, 401, prompt=">")
        name = 'logitsmith_rule_matches_total{action="%s",policy="first",rule="%s",shadow="%s"}'
        assert until(lambda: server.metric(name % ("ban", "watched", "true"))) == 1
        assert server.metric(name % ("replace", "foxes", "false")) == 1


def test_an_api_key_opens_the_metrics_but_for_shadow_rules(scripted):
    recorder = Recorder()
    with serving_model(
        scripted, api_key="one", rules=FOX, shadow=WATCHED, recorder=recorder
    ) as server:
        as_client(server, "one").text(">", max_tokens=9)
        until(lambda: len(recorder.counts()) == 2)
        shown = server.get("/metrics").text
        assert ("foxes" in shown, "watched" in shown) == (True, False)


def test_a_requests_own_rules_share_one_label(scripted):
    with serving_model(scripted) as server:
        for name in ("mine", "yours"):
            server.text(">", rules=[{"action": "halt", "words": ["cat"], "name": name}])
        labels = 'action="halt",policy="default",rule="(request)",shadow="false"'
        until(lambda: server.metric(f"logitsmith_rule_matches_total{{{labels}}}") == 2)


@pytest.mark.parametrize(
    ("flags", "variable", "statuses"),
    [
        (["--api-key", "open", "--api-key", "open sesame"], "", [200, 200, 401]),
        ([], "open sesame", [401, 200, 401]),
    ],
    ids=["several options", "the variable is one key"],
)
def test_api_keys(flags, variable, statuses):
    environment = os.environ | {"LOGITSMITH_API_KEY": variable}
    with faking() as fake, serving("--upstream", fake.url, *flags, env=environment) as server:
        body = {"model": "first", "messages": user("?")}
        keys = ("open", "open sesame", "sesame")
        assert [
            as_client(server, key).post(CHAT, json=body).status_code for key in keys
        ] == statuses
        assert "sesame" not in server.log()


def test_an_api_key_beside_policies_is_refused(save):
    options = ["--api-key", "a", "--policies", save("p.toml", ""), "--port", "0"]
    line = [COMMAND, "serve", "--upstream", "http://127.0.0.1:1", *options]
    result = subprocess.run(line, capture_output=True, text=True, check=False, timeout=60)
    assert (result.returncode, "cannot stand beside --policies" in result.stderr) == (2, True)
