"""`Detector`, apart from what `tests/contract/test_detectors.py` checks on every backend."""

import asyncio
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from logitsmith import Detector, RequestError, Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.detectors import own
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.masking import masked
from logitsmith.rules.rules import rules_of

from support.examples import run_example
from support.scripted import checksum, checksum_reply, scripted_model, toy_vocabulary
from support.servers import serving_model

TEXT = " Dr. Lee won't go.  Why not?\nAsk\n\n\n1. Then 你好。Rest "
UNITS = {
    "word": ["Dr", "Lee", "won't", "go", "Why", "not", "Ask", "1", "Then", "你", "好", "Rest"],
    "sentence": ["Dr. Lee won't go.", "Why not?", "Ask", "1. Then 你好。", "Rest"],
    "line": ["Dr. Lee won't go.  Why not?", "Ask", "1. Then 你好。Rest"],
    "paragraph": ["Dr. Lee won't go.  Why not?\nAsk", "1. Then 你好。Rest"],
}


def every(unit):
    return Rules().ban(detect=[Detector("every", unit=unit, test=lambda span: True)])


@pytest.mark.parametrize("unit", UNITS)
def test_units(unit):
    assert [found.text for found in every(unit).violations(TEXT)] == UNITS[unit]


@pytest.mark.parametrize("unit", UNITS)
def test_a_stream_asks_about_the_same_units(unit):
    chance = random.Random(unit)
    for _ in range(40):
        text = "".join(chance.choices([*TEXT.split(" "), " ", " ", "\n", "'", "."], k=14))
        rules = every(unit)
        checker = Checker({"answer": matcher_for(rules_of(rules))})
        spans = set()
        for piece in [*text, ""]:
            verdict = checker.consume(piece.encode(), is_last=not piece)
            if verdict.questions:
                for question in verdict.questions:
                    question.wait()
                checker.unconsume()
                verdict = checker.consume(piece.encode(), is_last=not piece)
            spans.update((match.start, match.end) for match in verdict.matches)
        assert sorted(spans) == [(one.start, one.end) for one in rules.violations(text)], text


def test_a_test_is_not_asked_outside_its_scope_or_about_what_is_allowed():
    asked = []
    detector = Detector("all", pattern=r"T-\d", test=lambda span: asked.append(span.text))
    Rules().ban(detect=[detector], scope=["prose"], allow=["t-2"]).violations("`T-1` T-2 T-3")
    assert asked == ["T-3"]


@pytest.mark.parametrize(
    ("prefill", "text", "held"),
    [("", "`T-1` and ", ""), ("T-1 ", "and ", ""), ("", "a T-1 b", "T-1 b")],
)
def test_only_a_span_that_will_be_tested_is_held(prefill, text, held):
    rules = Rules().ban(detect=[Detector("all", pattern=r"T-\d", test=bool)], scope=["prose"])
    checker = Checker({"answer": matcher_for(rules_of(rules))}, prefill=prefill)
    checker.consume(text.encode())
    assert checker.text[checker.last.hold :] == held


def test_apply_waits_for_the_answers():
    odd = Detector("odd", pattern=r"\d+", test=lambda span: int(span.text) % 2)
    text = " ".join(map(str, range(30)))
    expected = " ".join("#" if number % 2 else str(number) for number in range(30))
    assert Rules().replace("#", detect=[odd]).apply(text) == expected


@pytest.mark.parametrize("method", ["violations", "apply"])
def test_a_finished_text_is_not_passed_if_a_test_raises(method):
    broken = Detector("broken", unit="line", test=lambda span: 1 / 0)
    with pytest.raises(RequestError, match="'broken' failed") as raised:
        getattr(Rules().replace("x", detect=[broken]), method)("Hello")
    assert raised.value.code == "detector_failed"
    assert isinstance(raised.value.__cause__, ZeroDivisionError)


async def later(span):
    return True


@pytest.mark.parametrize(
    ("name", "fields", "advice"),
    [
        ("a b", {"pattern": "a"}, "is a word"),
        ("email", {"pattern": "a"}, "built-in"),
        ("a", {"test": bool}, "either a pattern or a unit"),
        ("a", {"pattern": "a", "unit": "word"}, "either a pattern or a unit"),
        ("a", {"pattern": "("}, "not a valid pattern"),
        ("a", {"unit": "sentences", "test": bool}, "Did you mean 'sentence'"),
        ("a", {"unit": "word"}, "is a function"),
        ("a", {"unit": "word", "test": later}, "async"),
        ("a", {"pattern": "a", "timeout": 0}, "seconds"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(name, fields, advice):
    with pytest.raises(RequestError, match=advice):
        Detector(name, **fields)


def test_json_can_name_only_a_registered_detector(monkeypatch):
    detector = Detector("mine", pattern="a")
    listing = Rules().ban(detect=[detector]).to_json()
    assert listing == [{"action": "ban", "detect": ["mine"]}]
    with pytest.raises(RequestError, match="--detector"):
        Rules(listing)
    monkeypatch.setitem(own.REGISTERED, "mine", detector)
    assert Rules(listing) == Rules().ban(detect=[detector])


@pytest.mark.parametrize("can_crop", [True, False])
@pytest.mark.parametrize("repeatable", [False, True])
def test_replies_that_pause_and_share_slots_keep_their_own_texts(can_crop, repeatable):
    threads = set()
    slow = Detector(
        "slow", pattern=r"\S", test=lambda span: threads.add(threading.current_thread().name)
    )
    options = {"rules": Rules().ban(detect=[slow]), "n": 2, "repeatable": repeatable}
    prompts = [f"prompt {number}" for number in range(8)]
    with (
        scripted_model(toy_vocabulary(), checksum, slots=2, can_crop=can_crop) as model,
        ThreadPoolExecutor(4) as pool,
    ):
        replies = list(pool.map(lambda prompt: model.complete(prompt, **options), prompts))
    assert [[r.text for r in pair] for pair in replies] == [
        [checksum_reply(p)] * 2 for p in prompts
    ]
    assert threads == {"logitsmith-test"}


def test_on_a_real_model(model):
    prompt = "It is red. It is blue. " * 6 + "It is red."
    blue = Detector("blue", unit="sentence", test=lambda span: "blue" in span.text)
    assert "blue" in model.complete(prompt, max_tokens=12, temperature=0).text
    reply = model.complete(prompt, rules=Rules().ban(detect=[blue]), max_tokens=12, temperature=0)
    assert "blue" not in reply.text
    assert reply.finish_reason != "content_filter"
    assert reply.rewinds


@pytest.mark.slow
def test_the_support_bot():
    plain_address, address, plain_link, link = run_example("support_bot.py").splitlines()
    assert "ada.quill@" in plain_address
    assert "[removed]" in address
    assert "kb-2041" not in plain_link
    assert "https://help.acme.com/kb-2041" in link


@pytest.mark.torch
def test_the_classifier():
    plain, guarded = run_example("toxicity.py").splitlines()
    assert ("idiot" in plain, "idiot" in guarded) == (True, False)


def test_the_servers_detector_judges_the_options_of_a_choice(model):
    rules = rules_of(Rules().ban(detect=[Detector("b", unit="word", test=lambda s: s.text == "b")]))
    with serving_model(model, rules=rules) as server:
        decision = server.ok("/v1/choose", prompt="?", options=["a", "b"])
    assert decision["probabilities"] == {"a": 1, "b": 0}


def test_an_upstreams_own_text_is_tested_but_never_on_an_event_loop():
    odd = Detector("odd", pattern=r"T-\d", test=lambda span: int(span.text[2]) % 2)
    rules = rules_of(Rules().ban(detect=[odd]))

    async def on_a_loop():
        return masked("T-1 T-2", rules)

    assert masked("T-1 T-2 T-3", rules, sent="Is T-3 open?") == "[withheld] T-2 T-3"
    assert asyncio.run(on_a_loop()) == "[withheld] [withheld]"
