"""Scripts in which one word is written in several ways."""

import pytest

from logitsmith import Rules

from support import codes
from support.scripted import say

SAME = [
    ("كتاب", "كِتَابٌ"),
    ("كتاب", "كتـــاب"),
    ("الله", "ٱلله"),
    ("שלום", "שָׁלוֹם"),
    ("カード", "ｶｰﾄﾞ"),
    ("AI", "ＡＩ"),
]


@pytest.mark.parametrize(("entry", "text"), [*SAME, *(pair[::-1] for pair in SAME)])
def test_marks_and_widths_are_ignored(entry, text):
    rules = Rules().ban(words=[entry])
    assert [found.text for found in rules.violations(f"({text})")] == [text]
    assert say("|".join(f"({text})"), "(|ok|)", rules=rules).text == "(ok)"
    assert not Rules().ban(words=[entry], exact=True).violations(text)


@pytest.mark.parametrize(
    ("entry", "text"),
    [("كتاب", "الـكتاب"), ("كتاب", "كتابـة"), ("سال", "سأل"), ("カート", "ｶｰﾄﾞ"), ("，", "a, b")],
)
def test_other_words_stay_apart(entry, text):
    assert not Rules().ban(words=[entry]).violations(text)


@pytest.mark.parametrize(
    ("entry", "text"), [("اً", "كتاب"), ("بـ", "كتاب"), ("ٱ", "كتاب"), ("Ａ", "cat"), ("ﻻ", "سلام")]
)
def test_a_form_of_one_letter_does_not_ban_the_letter(entry, text):
    found = Rules().ban(substrings=[entry]).violations(f"{text} {entry}")
    assert [violation.text for violation in found] == [entry]


def test_a_long_text_has_the_matches_of_its_pieces():
    rules = Rules().ban(words=["cat", "ss", "كتاب", "кот", "AI"])
    piece = "Cat scat é\u200bcat ß ss الـكتاب كِتَابٌ скот “кот” 猫cat ＡＩ e\u0301cat.\n"
    starts = [found.start for found in rules.violations(piece)]
    assert len(starts) == 8
    expected = [n * len(piece) + start for n in range(100) for start in starts]
    assert [found.start for found in rules.violations(piece * 100)] == expected


def test_digits_are_also_the_raised_and_the_circled():
    assert [v.text for v in Rules().ban(classes=["digits"]).violations("m³ ① ½ x")] == [*"³①½"]


def test_a_korean_word_warns_of_its_particles():
    assert codes(say("a", bad_words=["서울"])) == ["misses_particles"]
    assert codes(say("a", banned_strings=["서울"])) == []


def test_a_bare_spelling_that_is_a_common_word_is_named(model):
    (warning,) = model.chat("Hi", max_tokens=1, bad_words=["péter", "señorío"]).warnings
    assert (warning.code, "'Peter'" in warning.message) == ("bans_bare_spelling", True)
    exact = Rules().ban(words=["péter"], exact=True)
    assert not model.chat("Hi", max_tokens=1, rules=exact).warnings
