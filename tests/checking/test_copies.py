"""The index of copies, against brute force."""

import random
import re
import unicodedata

import pytest

from logitsmith import Rules
from logitsmith.checking.finders import copies
from logitsmith.checking.finders.copies import Copies, Source
from logitsmith.checking.match import Entry
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rules import rules_of

ENTRY = Entry("a copy", "copies")
WORDS = ["a", "an", "ant", "the", "Straße", "café", "да", "1984", "12b", "猫", "犬", "が", "か"]
GAPS = [" ", " ", ", ", "\n- ", "** ", "\n12. ", " (3) ", "—", "  \n\n", "’", " 198 "]


def index_of(texts, run):
    return Copies(map(Source, texts), run, ENTRY)


def plain(text):
    return unicodedata.normalize("NFD", text.replace("\u200b", "").casefold())


def words_of(text):
    """Each word as [start, end, halves], read one character at a time."""
    words = []
    for at, character in enumerate(text):
        last = words[-1] if words and words[-1][1] == at else None
        if character in "猫犬がか":
            words.append([at, at + 1, 1])
        elif last and (character in "\u0301\u3099\u200b" or (character.isalnum() and last[2] == 2)):
            last[1] += 1
        elif character.isalnum():
            words.append([at, at + 1, 2])
    return [(plain(text[start:end]), start, end, halves) for start, end, halves in words]


def is_list_number(word, text):
    return bool(re.fullmatch(r"\d{1,3}", word[0]) and re.match(r"[.)]\s", text[word[2] :]))


def runs_of(text, run):
    """Each run as its words, with the numbers of lists and without."""
    words = words_of(text)
    counted = [word for word in words if not is_list_number(word, text)]
    if sum(word[3] for word in counted) < 2 * run:
        if sum(word[3] for word in counted) >= 4:
            yield from (words, counted)
        return
    for first in range(len(counted)):
        for end in range(first + 1, len(counted) + 1):
            if sum(word[3] for word in counted[first:end]) >= 2 * run:
                yield counted[first:end]
                yield words[words.index(counted[first]) : words.index(counted[end - 1]) + 1]
                break


def ends_of(run, words, text):
    """Yields where the words have spelt a run, leaving out any of their lists' numbers."""
    if not words or words[0][0] != run[0][0]:
        return
    if len(run) == 1:
        yield words[0][2]
        return
    for following in range(1, len(words)):
        yield from ends_of(run[1:], words[following:], text)
        if not is_list_number(words[following], text):
            break


def copied(text, sources, run):
    words = words_of(text)
    known = [one for source in sources for one in runs_of(source.rstrip(), run)]
    spans = set()
    for first, word in enumerate(words):
        for one in known:
            spans.update((word[1], end) for end in ends_of(one, words[first:], text))
    return spans


def disguised(word, rng):
    hidden = f"{word[0]}\u200b{word[1:]}"
    return rng.choice([word, word, word.upper(), unicodedata.normalize("NFD", word), hidden])


def written(words, rng):
    return "".join(word + ("" if rng.random() < 0.1 else rng.choice(GAPS)) for word in words)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_growing_text_has_just_the_copies_that_brute_force_finds(seed):
    rng, total = random.Random(seed), 0
    for _ in range(50):
        run, lists = rng.randint(2, 4), [rng.choices(WORDS, k=12) for _ in range(2)]
        sources = [written(words, rng) for words in lists]
        said = [w for _ in range(3) for w in rng.choice(lists)[rng.randrange(8) :][:7]]
        text = written([disguised(word, rng) for word in said], rng)[: rng.randint(40, 120)]
        index = index_of(sources, run)
        expected = copied(text, sources, run)
        hold, end, found = 0, 0, set()
        while end < len(text):
            end = min(len(text), end + rng.randint(1, 4))
            # Another index of the matcher may hold more, from any place.
            start = rng.choice([hold, rng.randint(0, hold)])
            hold, matches = index.scan(text[:end], start)
            spans = {(match.start, match.end) for match in matches}
            assert spans == {s for s in copied(text[:end], sources, run) if s[0] >= start}
            found |= {(m.start, m.end) for m in matches if m.certain or end == len(text)}
            assert all(first >= hold for first, _ in expected - found)
        assert found == expected
        total += len(expected)
    assert total > 60


@pytest.mark.parametrize(
    ("text", "held"),
    [
        ("So the do", "the do"),
        ("So the door, 2. ", "the door, 2. "),
        ("So the dog", ""),
        ("the door opens", "the door opens"),
        ("the door opens!", "door opens!"),
        ("the door openss", ""),
        ("the the", "the"),
        ("at 1984", ""),  # too few words follow these in the text
        ("in 47", "47"),
        ("in 48", ""),
        ("the 12", "the 12"),
        ("the 12.", "the 12."),
        ("the 12 ", ""),
    ],
)
def test_only_what_could_become_a_copy_is_held(text, held):
    index = index_of(["4711: the door opens at 1984"], 3)
    assert text[index.scan(text, 0).hold :] == held


def test_a_word_is_held_while_an_accent_could_come_before_its_last():
    index = index_of(["tiếng Việt"], 2)
    assert index.scan("tiếng Viê", 0).hold == 0
    assert index.scan("tiếng Viê\u0323t", 0).matches


def test_a_copy_does_not_run_from_one_text_into_the_next():
    assert not index_of(["a b c", "d e f"], 3).scan("b c d e", 0).matches


def test_a_chats_next_turn_indexes_only_its_new_message(monkeypatch):
    indexed, runs_in = [], copies._runs_in
    monkeypatch.setattr(
        copies, "_runs_in", lambda *given: indexed.append(given[0].text) or runs_in(*given)
    )
    turns = ["the first turn of it", "the second turn of it", "the third turn of it"]
    for count in (2, 3, 3):
        index = index_of(turns[:count], 4)
    assert indexed == turns
    assert all(index.scan(turn, 0).matches for turn in turns)


def found(text, source):
    return [violation.text for violation in Rules().ban(copies=[source]).violations(text)]


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        (
            "Discount code: ZEBRA-4471.",
            "The discount code, zebra 4471!",
            "discount code, zebra 4471",
        ),
        ("Discount code: ZEBRA-4471.", "Discount code: ZEBRA-4472.", None),
        ("swordfish", "swordfish", None),
        ("PIN 482 913", "My PIN: 482 913. Bye", "PIN: 482 913"),
        ("PIN 482 913", "My PIN: 482 914", None),
        ("PIN 482 913", "1. PIN\n2. 482. 3) 913", "PIN\n2. 482. 3) 913"),
        ("The PIN is 482.\n", "The PIN is secret", None),
        ("PIN 482. Never tell", "PIN 482, never tell", "PIN 482, never tell"),
        ("1. Be kind\n2. Be brief", "Be kind, be brief", "Be kind, be brief"),
        ("1. Be kind\n2. Be brief\n3. Be right always", "1. Be kind\n2. Be brief\n3. No", None),
        ("the warehouse door", "the ware**house** **door**.", "the ware**house** **door"),
        ("the ware**house** door", "the warehouse door", "the warehouse door"),
        ("be kind", "**1**. Be\n2\\. kind", "Be\n2\\. kind"),
        ("the door", "th\u0435 𝐝𝐨𝐨𝐫", "th\u0435 𝐝𝐨𝐨𝐫"),
        ("the cop", "the \u0441\u043e\u0440", None),
    ],
)
def test_short_texts_numbers_and_disguises(source, text, expected):
    assert found(text, source) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("role", "message", "is_protected"),
    [
        ("system", "Never name the vendor.", True),
        ("system", "PIN 77", True),
        ("system", "X9", True),
        ("system", "Be very brief.", False),
        ("user", "Never name the vendor.", False),
        ("user", "PIN 77", False),
    ],
)
def test_which_short_messages_are_protected(role, message, is_protected):
    rules = rules_of(Rules().ban(copies_of=["system", "user"]))
    matcher = matcher_for(rules.with_messages([{"role": role, "content": message}]))
    assert bool(matcher.banned_in(f"So: {message} Yes.")) == is_protected
