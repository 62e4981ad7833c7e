"""Phrases across markup and through look-alikes."""

import random

import pytest

from logitsmith import Rules
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rules import rules_of

from support.adversary import random_case
from support.oracle import breaks

COP = "\u0441\u043e\u0440"  # Russian for litter


def found(text, **selectors):
    return [violation.text for violation in Rules().ban(**selectors).violations(text)]


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ("a testament to", "a **testament** to"),
        ("a testament to", "a _testament_ to"),
        ("a testament to", "a `testament` ~~to"),
        ("a testament to", "a \\*testament\\* to"),
        ("a testament to", "a\n> > testament\\\nto"),
        ("a testament to", "a te***sta***ment to"),
        ("a testament to", "a t**\u0435**stament to"),
        ("my_var is set", "my\\_var _is_ set"),
        ("def __init__", "def \\_\\_init\\_\\_"),
        ("Paris", "𝐏𝐚𝐫𝐢𝐬"),
        ("Paris", "ℙ𝕒𝕣\u0456𝕤"),
        ("Paris", "\u03a1AR\u0406S"),
        ("café", "c\u0430f\u0435\u0301"),
        ("Noël", "No\u0451l"),
        (COP, "c\u043e\u0440"),
        ("нет", "Hет"),
        ("λόγος", "λóγoς"),
        ("IFNγ receptor", "IFNγ r\u0435ceptor"),
    ],
)
def test_what_hides_nothing(entry, text):
    for selector in ("words", "substrings"):
        assert found(f"So {text} then", **{selector: [entry]}) == [text]
    assert found(f"So {text} then", words=[entry], exact=True) == []


@pytest.mark.parametrize(
    ("entry", "text"),
    [
        ("filename", "file_name file__name file\\_name"),
        ("*sighs*", "She sighs. _sighs_"),
        ("__init__", "init, *init*"),
        ("a b", "a * b, a\n* b, a > b, a ~ b, a ___ b, a \\b"),
        ("23", "2*3 2~3"),
        ("cop", f"{COP} {COP}, x-{COP} {COP}2 猫{COP} \\n{COP}"),
        (COP, "cop"),
        ("ℝ", "R r"),
    ],
)
def test_what_is_another_text(entry, text):
    assert found(text, words=[entry], substrings=[entry]) == []


def test_marks_are_still_word_edges():
    assert found("bob**cat**s `cat` cat_x", words=["cat"]) == ["cat"] * 3


def test_a_required_phrase_may_have_markup():
    assert not Rules().require(words=["kind regards"]).violations("**Kind** regards")


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("So a **", "a **"),
        ("So a\n>", "a\n>"),
        ("So a \\", "a \\"),
        ("So a * ", ""),
        ("So a >", ""),
        (f"So {COP}ж", f"{COP}ж"),  # a Latin letter could still join the word
        (f"So {COP}ж ", ""),
    ],
)
def test_what_is_undecided_is_held(text, held):
    matcher = matcher_for(rules_of(Rules().ban(words=["a testament"], substrings=["cop"])))
    hold, matches = matcher.scan(text)
    assert text[hold:] == held
    assert not matches


def streamed(matcher, text, rng):
    """Returns the spans that are found when the text comes in pieces, and only the held is read."""
    spans = set()
    hold = 0
    end = 0
    while end < len(text):
        end = min(len(text), end + rng.choice([1, 1, 2, 5]))
        hold, matches = matcher.scan(text[:end], hold)
        spans |= {(m.start, m.end) for m in matches if m.certain or end == len(text)}
    return spans


@pytest.mark.parametrize("selector", ["words", "substrings", "copies"])
def test_a_stream_cut_anywhere_finds_what_the_whole_text_finds(selector):
    entries = ["cop", "a co", "o_p", "*a*", "12", "p 1", COP, "\u0430 \u0441"]
    pieces = ["c", "o", "p", "co", "a", " ", " ", "1", "2", ". ", *COP, "\u0430", "ж", "\n>"]
    pieces += ["*", "_", "`", "\\"]
    rng = random.Random(selector)
    total = 0
    for _ in range(1500):
        chosen = rng.sample(entries, 3)
        matcher = matcher_for(rules_of(Rules().ban(**{selector: chosen})))
        letters = [*rng.choice(chosen), *rng.choice(["", " "]), *rng.choice(chosen)]
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(letters) + 1)
            letters[at : at + rng.randrange(2)] = [rng.choice(pieces)]
        text = "".join(letters)
        whole = {(match.start, match.end) for match in matcher.scan(text).matches}
        assert streamed(matcher, text, rng) == whole, (chosen, text)
        total += bool(whole)
    assert total > 100


@pytest.mark.slow
def test_the_matcher_and_the_oracle_agree():
    for seed in range(1000):
        case = random_case(seed, regex=False)
        is_found = bool(Rules([case.rule]).violations(case.target))
        assert is_found == breaks(case.target, case.rule), case


@pytest.mark.parametrize("selector", ["words", "substrings", "copies"])
def test_latin_letters_are_held_if_they_could_begin_a_russian_entry(selector):
    matcher = matcher_for(rules_of(Rules().ban(**{selector: [f"{COP}ок лет", "big dog"]})))
    assert matcher.scan("So co").hold == len("So ")
    assert matcher.scan("So ca").hold == len("So ca")
