"""Looking patterns up by their literals changes the cost, and nothing else."""

import random
from itertools import islice, pairwise, product

import pytest

from logitsmith import RequestError, Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.finders import pattern_index
from logitsmith.checking.match import Entry
from logitsmith.checking.matcher import Matcher

from support.scripted import say

PARTS = [*"abAé ſ", "ab", "ba ", r"\b", r"\w", r"\s+", r"\.", "[ab]", "[^a]", "a?", "b+", "a*?"]
PARTS += ["(ab|b)", "(?:a|)", "(?:ab){2}", "b{0,2}", "(?!a)", "(?=b )", "(?<=a)", "(?i:s)", "|ab"]
PARTS += [
    r"[\W_]*",
    "[a.]+",
    "[ab]+",
    "(?i)",
    "(?P<x>a b)",
    "(?:a|b|s)",
    r"[^\w]",
    "(?:a ?)+",
    "[ -b]",
]
NAMES = ["".join(letters) for letters in product("bcdfghk", "aeou", "mnprstvwxz", "aeou", "bc")]
SHAPES = [
    lambda name: rf"(?i)\w+ {name}\b",
    lambda name: rf"\b(?:a|the)\s+{name}\b",
    lambda name: rf"\band \w+ {name}\b",
    lambda name: r"\b" + "+".join(name) + r"+\b",
    lambda name: r"\b" + r"[\W_]*".join(name),
    lambda name: "+".join(name).replace("a", "[a4@]").replace("e", "[e3]"),
    lambda name: rf"\b(?i)(?P<name>{name.upper()})\b",
    lambda name: f".*{name}.*",
]
WORDS = [rf"(?i)\bword{n}(?:s|ed)?\b" for n in range(2000)]


def matcher_of(patterns):
    return Matcher().extended((0, Entry(pattern, "regex")) for pattern in patterns)


def random_patterns(draw):
    while True:
        parts = draw.choices(PARTS, k=draw.randint(2, 5))
        pattern = draw.choice(["", "", "(?i)"]) + "".join(parts)
        try:
            Rules().ban(regex=[pattern])
        except RequestError:  # it matches empty text
            continue
        yield pattern


def first_sightings(matcher, pieces):
    """For each pattern: the piece at which it first matched, and where that match began."""
    checker, found = Checker({"answer": matcher}, is_masked=True), {}
    for number, piece in enumerate(pieces, 1):
        held = checker.last.hold
        for match in checker.consume(piece.encode(), is_last=number == len(pieces)).matches:
            if match.entry.text not in found:
                found[match.entry.text] = number, match.start
                assert held <= match.start
    return found


@pytest.mark.parametrize("seed", range(40))
def test_it_finds_what_running_every_pattern_finds(seed, monkeypatch):
    draw = random.Random(seed)
    patterns = [*islice(random_patterns(draw), 12)]
    monkeypatch.setattr(pattern_index, "_FEW", 0)
    for pair in pairwise(patterns):
        indexed = matcher_of(pair)
        with monkeypatch.context() as patch:
            patch.setattr(pattern_index, "_FEW", 99)
            plain = matcher_of(pair)
        for _ in range(6):
            pieces = draw.choices([*"aabbB SÉ.", "ab", " a", "b "], k=10)
            assert first_sightings(indexed, pieces) == first_sightings(plain, pieces), (
                pair,
                pieces,
            )


@pytest.mark.parametrize("shape", SHAPES, ids=[shape("word") for shape in SHAPES])
def test_of_hundreds_only_those_with_their_literal_in_the_text_are_run(shape):
    (index,) = matcher_of(map(shape, NAMES[::5])).patterns
    _, candidates = index.candidates(f"Some prose, and a {NAMES[35]} in it.", 0)
    assert [entry.text for _, entry in candidates] == [shape(NAMES[35])]
    assert len(index.crowd) == 1


@pytest.mark.parametrize("shape", [".?".join, lambda name: rf"shared(?={name})"])
def test_too_many_that_cannot_be_looked_up_are_refused_before_the_reply(shape):
    rules = Rules().ban(regex=[*map(shape, NAMES[:300])])
    with pytest.raises(RequestError, match=r"300 patterns, such as .* plain letters"):
        say("a", rules=rules)
    assert not rules.violations("a")


def test_text_that_no_literal_begins_with_is_not_held():
    matcher = matcher_of(WORDS[:20])
    assert [matcher.scan(text).hold for text in ("a cat, ", "a wwo-r")] == [7, 2]


def test_an_edge_that_comes_after_the_literal_is_waited_for():
    rules = Rules().ban(regex=[*WORDS[:20], r"www\.\b"])
    assert say("www|.|a", "ftp|.|a", rules=rules).text == "ftp.a"


def test_thousands_are_enforced():
    reply = say("a| Word|19|99|ed|.", "a| dog|.", rules=Rules().ban(regex=WORDS))
    assert reply.text == "a dog."


def test_the_slow_one_is_named():
    slow = r"(.*)*(.*)*(.*)*(.*)*\1\2\3\4\d{9}"
    with pytest.raises(RequestError, match=r"4.*\{9\}. takes too long"):
        say("|".join("word7 and more " * 20), rules=Rules().ban(regex=[*WORDS[8:600], slow, "xy"]))


def test_thousands_on_a_real_model(model):
    rules = Rules().ban(regex=[*WORDS, r"(?i)\bpar(?:is|isian)\b"])
    reply = model.chat("What is the capital of France?", temperature=0, max_tokens=20, rules=rules)
    assert reply.rewinds
    assert not rules.violations(reply.text)


@pytest.mark.parametrize(
    "pattern", [r"not .*? but", r"not [^.]+?, but", r"(?i)NOT .{0,900}? but", r"not (?:\w| )*?but"]
)
def test_a_lazy_repeat_holds_nothing_past_where_it_can_reach(pattern):
    checker = Checker({"answer": matcher_of([pattern])})
    checker.consume(b"It is not so")
    assert checker.last.hold == len("It is ")
    checker.consume(b".\nAnd yet.")
    assert checker.last.hold == len(checker.text)


@pytest.mark.parametrize(
    ("pattern", "text", "is_found"),
    [
        (r"\d{3}-\d{4}", "555\u20110134", True),
        (r"\d{3}-\d{4}", "555–0134", False),  # a dash is no hyphen
        ("it's so", "it’s\u00a0so", True),
        (r"it’s \d-\d", "it’s 5\u20115", True),
        ("it’s", "it's", False),
    ],
)
def test_a_pattern_sees_plain_typography_but_for_the_marks_that_it_names(pattern, text, is_found):
    assert bool(Rules().ban(regex=[pattern]).violations(text)) == is_found
