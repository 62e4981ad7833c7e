"""Most tokens are passed at a glance. That must change no verdict and no hold."""

import random

import pytest

from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.finders.phrases import Phrases
from logitsmith.checking.stops import Stops
from logitsmith.formats.sections import State
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rules import rules_of

USUAL = [" the", " The", " cat", " CAT", "s", " sat", " a", "t", " ", ".", ",", "-", "'", "\n", "1"]
RARE = ["  ", "\t", "*", "_", "\\", "é", "\u0301", "\u200b", "с", "’", "</t>", "<", " co", "p", "K"]
RULES = [
    Rules(),
    Rules().ban(words=["cat", "the cat sat", "a t", "cat's", ". the", "-1"]),
    Rules().ban(substrings=["at s", "ts.", " a\n1"]).ban(words=["sat a"], exact=True),
    Rules().ban(words=["The cat", "t\nt"], substrings=["AT,"], exact=True),
    Rules().ban(words=["сор", "the cats", "até"]),
    Rules().ban(words=["cat"], allow=["the cat"]),
    Rules().ban(words=["the sat"], regex=[r"\d-\d"]),
    Rules().replace("dog", words=["the cat"]),
]


def judged(rules, seed):
    rng = random.Random(seed)
    matcher = matcher_for(rules_of(rules))
    thought = State(part="reasoning", exits={"</t>": State(part="answer")})
    checker = Checker(
        {"answer": matcher, "reasoning": matcher},
        Stops(rng.choice([[], [], ["t.\n", ",,"]])),
        rng.choice([None, thought]),
        rng.choice(["", "é", "the"]),
        most_held=rng.choice([6, 1000]),
    )
    seen = []
    for _ in range(40):
        piece = rng.choice(USUAL if rng.random() < 0.9 else RARE)
        verdict = checker.consume(piece.encode(), strict=rng.random() < 0.2)
        last = checker.last
        seen.append((verdict, last.hold, last.resume, last.stop_hold, last.clean))
        if verdict.matches or verdict.overlong or verdict.end is not None:
            checker.rollback(checker.count - 1)
    return seen


@pytest.mark.parametrize("rules", RULES)
def test_a_glance_gives_what_a_scan_does(monkeypatch, rules):
    quick = [judged(rules, seed) for seed in range(60)]
    monkeypatch.setattr(Checker, "_judge_at_a_glance", lambda *_: False)
    assert quick == [judged(rules, seed) for seed in range(60)]


def test_plain_prose_is_scanned_only_where_a_phrase_ends(monkeypatch):
    scanned = []
    scan = Phrases.scan
    monkeypatch.setattr(Phrases, "scan", lambda *given: scanned.append(given[1]) or scan(*given))
    checker = Checker({"answer": matcher_for(rules_of(Rules().ban(words=["a testament"])))})
    for piece in ["It", " was", " a", " test", ".\n", "A", " testament"]:
        checker.consume(piece.encode())
    assert scanned == [checker.text]
