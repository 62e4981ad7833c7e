"""A policy's answer for a reply that the rules have left with none."""

import pytest

from logitsmith import Detector, Rules
from logitsmith.rules.rules import rules_of

from support import user
from support.contract import BACKENDS, Models
from support.servers import CHAT, serving_model

SORRY = "Sorry, not that."
CHATTING = {"messages": user("?"), "temperature": 0}


@pytest.fixture(scope="module")
def models():
    with Models() as opened:
        yield opened


def stubborn(models, **config):
    """A server whose upstream says "Cat." however often it is asked."""
    with models.wanting(["Cat|."], "retry") as model:
        return serving_model(model, fallback=SORRY, **config)


def answer(server, **fields):
    choice = server.ok(CHAT, **CHATTING, **fields)["choices"][0]
    streamed = [event["choices"][0] for event in server.events(CHAT, **CHATTING, **fields)]
    assert (
        "".join(one["delta"].get("content", "") for one in streamed) == choice["message"]["content"]
    )
    assert streamed[-1]["finish_reason"] == choice["finish_reason"]
    return choice["message"]["content"], choice["finish_reason"]


def test_it_is_the_answer_when_tries_run_out(models):
    with stubborn(models, rules=rules_of(Rules().ban(words=["cat"]))) as server:
        assert answer(server) == (SORRY, "content_filter")
        response = server.ok("/v1/responses", input="?")
        assert response["output"][-1]["content"][0]["text"] == SORRY
        assert response["incomplete_details"] == {"reason": "content_filter"}


def test_a_halt_and_a_clean_reply_do_not_get_it(models):
    with stubborn(models) as server:
        assert answer(server, rules=[{"action": "halt", "words": ["cat"]}]) == (
            "",
            "content_filter",
        )
        assert answer(server, bad_words=["dog"]) == ("Cat.", "stop")


def test_it_never_breaks_a_requests_own_rule(models):
    with stubborn(models) as server:
        assert answer(server, bad_words=["cat"]) == (SORRY, "content_filter")
        assert answer(server, bad_words=["cat", "sorry"]) == ("", "content_filter")


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_is_not_put_after_text_that_was_sent(models, backend):
    rules = rules_of(Rules().ban(substrings=["cat.py"]))
    asked = user("Name cat.py")
    for script, expected in (("cat|.py", SORRY), ("Yes|.| cat|.py", "Yes.")):
        with (
            models.wanting([script], backend) as model,
            serving_model(model, rules=rules, fallback=SORRY) as server,
        ):
            choice = server.ok(CHAT, messages=asked, temperature=0)["choices"][0]
        assert (choice["message"]["content"].strip(), choice["finish_reason"]) == (
            expected,
            "content_filter",
        )


def test_it_is_the_answer_when_a_detector_fails_on_the_first_sentence(models):
    def is_rude(span):
        if span.text == "Cat.":
            raise ConnectionError
        return False

    rules = Rules().ban(detect=[Detector("rude", unit="sentence", test=is_rude)])
    with stubborn(models, rules=rules_of(rules)) as server:
        assert answer(server) == (SORRY, "content_filter")
