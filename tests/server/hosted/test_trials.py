"""Trials are never fatal, and never final."""

import json
from contextlib import closing
from types import SimpleNamespace

import pytest

from logitsmith import Model, RequestError, Rules
from logitsmith.backends.remote import trials
from logitsmith.backends.remote.backend import RemoteBackend
from logitsmith.backends.remote.upstream import abilities
from logitsmith.server.serving import reserve

from support import user
from support.hosted import (
    KEY,
    MODEL,
    AzureDeployment,
    Mistral,
    OpenAi,
    RefusedError,
    hosting,
    proxied,
)
from support.servers import CHAT, serving, serving_model
from support.upstream import Fake, connected, on_loopback, saying

BAN = Rules().ban(words=["delve"])
TEMPTED = "Hello there. We delve in."
MENDED = "Hello there. We dig in."


def content(reply):
    return reply["choices"][0]["message"]["content"]


def test_the_proxy_starts_without_its_upstream_and_says_when_that_is_there(monkeypatch):
    monkeypatch.setattr(trials, "_BETWEEN_PINGS", 0)
    with reserve("127.0.0.1", 0) as listener:
        port = listener.getsockname()[1]
    backend = RemoteBackend(f"http://127.0.0.1:{port}", "first", outlives_upstream=True)
    body = {"messages": user("?"), "bad_words": ["cat"], "temperature": 0}
    with closing(backend), serving_model(SimpleNamespace(_backend=backend)) as server:
        assert [server.get(path).status_code for path in ("/health", "/ready")] == [200, 503]
        assert server.refusal(CHAT, 502, **body)["code"] == "upstream_unreachable"
        fake = Fake(kind="llamacpp", continues="bare")
        with on_loopback(fake.answer, port=port):
            assert server.get("/ready").status_code == 200
            assert content(server.ok(CHAT, **body)) == "a dog."
        assert "Do not write" not in json.dumps(fake.bodies)  # so the trials were made
        assert server.get("/ready").status_code == 503


@pytest.mark.parametrize("status", [429, 403, 500, 503])
def test_a_trial_that_failed_for_a_passing_cause_is_made_again(status, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    now = 0
    monkeypatch.setattr(abilities, "time", clock)
    service = Mistral(TEMPTED, MENDED)
    service.troubles = [None, *[RefusedError("Not now.", status)] * 30]
    with proxied(service, BAN) as server:
        service.troubles.clear()
        tried = len(service.trials)
        assert content(server.ok(CHAT, messages=user("Hi"))) == MENDED
        assert (service.bodies[1]["messages"][-1]["role"], len(service.trials)) == ("user", tried)
        service.bodies.clear()
        now = 60
        assert content(server.ok(CHAT, messages=user("Hi"))) == MENDED
    assert service.bodies[1]["messages"][-1]["prefix"]


def test_a_rate_limit_ends_the_trials_at_once():
    service = Mistral(MENDED)
    service.troubles = [RefusedError("Slow down.", 429)] * 30
    with proxied(service, BAN):
        assert len(service.trials) == 1


@pytest.mark.parametrize("habits", [{}, {"logprobs": None}], ids=["rewind", "redraw"])
def test_a_swapped_upstream_costs_few_requests_and_is_tried_again(habits):
    opening = "We| looked| into| your| order| on| Monday|.| It| is| late|.| We"
    obeys = saying("We| dig| in|.")
    with connected(f"{opening}| delve| in|.", f"{opening}| dig| in|.", **habits) as model:
        model.fake.continues = None
        model.fake.obeys = obeys
        reply = model.chat("?", rules=BAN, temperature=0)
        assert reply.text == "We looked into your order on Monday. It is late. We dig in."
        assert len(model.fake.bodies) <= 4
        model.fake.bodies.clear()
        assert model.chat("?", rules=BAN, temperature=0).text == reply.text
        assert [body["messages"][-1]["role"] for body in model.fake.bodies] == ["user", "user"]


@pytest.mark.parametrize(
    ("method", "last_role", "has_logprobs"),
    [("rewind", "assistant", True), ("redraw", "assistant", False), ("retry", "user", False)],
)
def test_the_method_can_be_named(method, last_role, has_logprobs):
    fake = Fake(when_warm=saying("a| dog|."))
    with (
        on_loopback(fake.answer) as port,
        Model.connect(f"http://127.0.0.1:{port}", "first", method=method) as model,
    ):
        assert model.chat("?", bad_words=["cat"], temperature=0).text == "a dog."
    assert fake.bodies[1]["messages"][-1]["role"] == last_role
    assert any(body.get("logprobs") for body in fake.bodies) == has_logprobs


def test_a_mistyped_method_is_refused():
    with hosting(Mistral()) as service, pytest.raises(RequestError, match="retry"):
        Model.connect(service.url, MODEL, api_key=KEY, method="rety")


def test_the_command_takes_a_method_a_header_and_a_query():
    with hosting(AzureDeployment(TEMPTED, MENDED)) as service:
        flags = ["--upstream-method", "retry", "--upstream-header", f"api-key={KEY}"]
        with serving("--upstream", service.url, "--model", MODEL, *flags) as server:
            assert content(server.ok(CHAT, messages=user("Hi"), bad_words=["delve"])) == MENDED
            assert server.get("/ready").status_code == 200
            assert KEY not in server.log()
    assert service.trials == []


def test_a_model_that_has_only_the_responses_route_is_served_there():
    class OnlyResponses(OpenAi):
        def check(self, body):
            raise RefusedError("This model is only supported in v1/responses.", 404)

    with proxied(OnlyResponses(TEMPTED, MENDED), BAN) as server:
        assert server.openai.responses.create(model=MODEL, input="Hi").output_text == MENDED
        assert "only supported" in server.refusal(CHAT, 404, messages=user("Hi"))["message"]


def test_a_route_whose_trial_failed_is_tried_again():
    service = OpenAi(MENDED)
    service.troubles = [RefusedError("Something went wrong.", 500)]
    with proxied(service, BAN, "retry") as server:
        for _ in range(2):
            assert server.openai.responses.create(model=MODEL, input="Hi").output_text == MENDED
    assert ["input" in body for body in service.bodies] == [False, True]
