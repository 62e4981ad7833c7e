"""What the playground asks of the server, without a browser."""

import json

import pytest

from logitsmith import Rules
from logitsmith.rules.rules import rules_of
from logitsmith.server.limits import Limits

from support.scripted import wanting
from support.servers import serving_model

TRACE, VIOLATIONS, SAVE = "/playground/trace?raw", "/playground/violations", "/playground/save"
SECRET = "zebra quartz violin"
PROTECTIONS = {
    "ban": Rules().ban(copies=[SECRET], run=3),
    "halt": Rules().halt("No.", copies=[SECRET], run=3),
    "password": Rules().ban(substrings=[SECRET]),
    "replace": Rules().replace("", substrings=[SECRET]),
}
OWN_RULES = {
    "none": [],
    "earlier": [{"action": "ban", "regex": [r"Say( \w+){2} v"]}],
    "alike": [{"action": "add", "value": -50, "regex": [r"z\w+ q\w+ v"]}],
}


def steps_of(server, **fields):
    events = server.events(TRACE, **{"prompt": ">", "temperature": 0, **fields})
    return [step for event in events for step in event.get("trace", ())]


def text_of(steps):
    return "".join(step["text"] for step in steps)


@pytest.mark.parametrize("own", OWN_RULES)
@pytest.mark.parametrize("protection", PROTECTIONS)
def test_a_trace_does_not_show_what_the_servers_rules_keep_out(protection, own):
    rules = rules_of(PROTECTIONS[protection])
    replies = "Say| zebra| quartz| violin|.", "Say| zebra| quartz| ring|."
    with wanting(*replies, gap=0.5) as model, serving_model(model, rules=rules) as server:
        steps = steps_of(server, rules=OWN_RULES[own])
    assert {"effect": "server"} in [undone["cause"] for step in steps for undone in step["undone"]]
    rivals = [bytes(rival["bytes"]) for step in steps for rival in step["odds"]]
    assert "violin" not in json.dumps(steps)
    assert b" violin" not in rivals


def test_no_other_route_shows_or_tests_the_servers_protected_text(scripted):
    with serving_model(scripted, rules=rules_of(PROTECTIONS["ban"])) as server:
        own = [{"action": "ban", "words": ["cat"]}]
        assert server.ok(VIOLATIONS, text=SECRET, rules=own) == {"violations": [], "count": 0}
        for route in (SAVE, "/v1/rules/explain"):
            for rules in (own, []):
                assert "zebra" not in json.dumps(server.ok(route, rules=rules))


def test_sampled_odds_are_how_often_a_thinned_word_is_said():
    rules = [{"action": "scale", "value": 0.25, "words": ["cat"]}]
    with wanting("a| cat|.", "a| dog|.", gap=1) as model, serving_model(model) as server:
        traces = [steps_of(server, rules=rules, temperature=1, seed=seed) for seed in range(150)]
    said = sum("cat" in text_of(steps) for steps in traces) / len(traces)
    shown = [o["after"] for s in traces for o in s[1]["odds"] if bytes(o["bytes"]) == b" cat"]
    assert shown == pytest.approx([0.731 * 0.25] * len(traces), abs=0.002)
    assert said == pytest.approx(shown[0], abs=0.08)


def test_a_sampled_token_is_marked_exactly_where_a_bias_changed_it():
    rules, outcomes = [{"action": "add", "value": 1, "words": ["dog"]}], set()
    with wanting("a| cat|.", "a| dog|.", gap=1) as model, serving_model(model) as server:
        for seed in range(20):
            free, ruled = (steps_of(server, rules=r, temperature=1, seed=seed) for r in ([], rules))
            outcomes.add((text_of(free) != text_of(ruled), ruled[1]["is_changed"]))
            assert not any(step["is_changed"] for step in free)
    assert outcomes == {(True, True), (False, False)}


def test_a_pasted_text_and_its_matches_are_limited(scripted):
    rules = [{"action": "ban", "chars": "a"}]
    with serving_model(scripted, limits=Limits(pasted=2000, regexes=1)) as server:
        found = server.ok(VIOLATIONS, text="a" * 2000, rules=rules)
        assert (len(found["violations"]), found["count"]) == (1000, 2000)
        assert server.refusal(VIOLATIONS, text="a" * 2001)["code"] == "limit_exceeded"
        for route in (VIOLATIONS, SAVE):
            error = server.refusal(route, text="a", rules=[{"action": "ban", "regex": ["a", "b"]}])
            assert error["code"] == "limit_exceeded"


def test_a_pattern_that_takes_too_long_is_refused(toy):
    rules = [{"action": "ban", "regex": ["(a|aa)+$"]}]
    assert toy.refusal(VIOLATIONS, text=("a" * 200 + "!") * 400, rules=rules)["param"] == "rules[0]"


def test_pasted_text_is_read_as_prose_and_code(toy):
    rules = [{"action": "replace", "words": ["cat"], "value": "fox"}]
    found = toy.ok(VIOLATIONS, text="Run `cat`. Cat naps.", rules=rules)["violations"]
    assert [(one["start"], one["replacement"]) for one in found] == [(11, "Fox")]


def test_explain_says_that_a_rewording_keeps_to_prose(toy):
    rewording = {"action": "replace", "words": ["cat"], "value": "fox"}
    for rule, is_said in ((rewording, True), ({**rewording, "value": "[pet]"}, False)):
        explained = json.dumps(toy.ok("/v1/rules/explain", rules=[rule]))
        assert ("It is for prose" in explained) == is_said
