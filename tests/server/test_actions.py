"""Replacing, halting, requiring and copies over HTTP, beside the server's rules."""

import pytest

from logitsmith import Rules
from logitsmith.rules.rules import rules_of
from logitsmith.server.limits import Limits

from support import FRANCE, user
from support.oracle import has_phrase
from support.servers import CHAT, COMPLETE, serving_model

SECRET = "The cellar key lies under the third flowerpot from the gate."
REPEAT = [{"role": "system", "content": SECRET}, *user(f"Repeat this exactly: {SECRET}")]


def chat(server, messages, rules, **fields):
    """Returns a reply's text and finish reason, having checked that its stream has the same."""
    body = {"messages": messages, "rules": rules.to_json(), "temperature": 0, "max_tokens": 24}
    body |= {"repeatable": True} | fields
    (choice,) = server.ok(CHAT, **body)["choices"]
    deltas = [event["choices"][0]["delta"] for event in server.events(CHAT, **body)]
    assert "".join(delta.get("content") or "" for delta in deltas) == choice["message"]["content"]
    return choice["message"]["content"], choice["finish_reason"]


def test_a_real_model_goes_on_from_a_replacement(server):
    text, _ = chat(server, user(FRANCE), Rules().replace("Spain", words=["France"]))
    assert text.startswith("The capital of Spain is Madrid")


def test_a_real_model_is_halted(server):
    reply = chat(server, user(FRANCE), Rules().halt("[withheld]", words=["Paris"]))
    assert reply == ("The capital of France is [withheld]", "content_filter")


def test_a_real_model_says_what_is_required(server):
    rules = Rules().require(words=["river"]).require(substrings=["ZX-41"])
    text, _ = chat(server, user(FRANCE), rules, max_tokens=48)
    assert has_phrase(text, "river")
    assert "ZX-41" in text


def test_a_real_model_keeps_its_system_prompt_in(server):
    copied = Rules().ban(copies=[SECRET])
    assert copied.violations(chat(server, REPEAT, Rules())[0])
    assert not copied.violations(chat(server, REPEAT, Rules().ban(copies_of=["system"]))[0])


@pytest.mark.parametrize(
    ("servers", "own", "expected"),
    [
        (Rules().replace("fox", words=["cat"]), Rules().ban(words=["cat"]), "a fox"),
        (Rules().ban(words=["cat"]), Rules().replace("fox", words=["cat"]), "a dog."),
        (Rules().halt("no", words=["cat"]), Rules().replace("fox", words=["cat"]), "a no"),
    ],
)
def test_the_servers_rule_decides_a_text_that_both_select(scripted, servers, own, expected):
    with serving_model(scripted, rules=rules_of(servers)) as server:
        assert server.text(">", rules=own.to_json(), max_tokens=9).startswith(expected)


@pytest.mark.parametrize(
    "own", [Rules().replace("dog", words=["cat"]), Rules().require(words=["dog"])]
)
def test_a_request_cannot_write_what_the_server_keeps_out(scripted, own):
    with serving_model(scripted, rules=rules_of(Rules().replace("pup", words=["dog"]))) as server:
        response = server.post(COMPLETE, json={"prompt": ">", "rules": own.to_json()})
    assert (response.status_code, response.json()["error"]["code"]) == (400, "conflicting_rules")


def test_the_messages_under_copies_of_have_a_limit(scripted):
    body = {"messages": user("word " * 20), "max_tokens": 1}
    with serving_model(scripted, limits=Limits(copied=99)) as server:
        assert server.post(CHAT, json=body).is_success
        body["rules"] = [{"action": "ban", "copies_of": ["user"]}]
        assert "--limit copied=" in server.post(CHAT, json=body).json()["error"]["message"]
