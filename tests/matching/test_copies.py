"""The index of copies, against brute force."""

import random
import unicodedata

import pytest

from logitsmith.matching import copies
from logitsmith.matching.copies import Copies
from logitsmith.matching.match import Entry

ENTRY = Entry("a copy", "copies")
WORDS = ["a", "an", "ant", "the", "Straße", "café", "да", "1984", "12b", "猫", "犬", "が", "か"]
GAPS = [" ", " ", ", ", "\n- ", "** _", "\n12. ", " (3) ", "—", "  \n\n", "’", " 198 "]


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
    spelt = [(plain(text[start:end]), start, end, halves) for start, end, halves in words]
    return [word for word in spelt if not (word[0].isdigit() and len(word[0]) < 4)]


def runs_of(text, run):
    words = words_of(text)
    for first in range(len(words)):
        for end in range(first + 1, len(words) + 1):
            if sum(word[3] for word in words[first:end]) >= 2 * run:
                yield [word[0] for word in words[first:end]], words[first][1], words[end - 1][2]
                break


def copied(text, sources, run):
    known = [words for source in sources for words, _, _ in runs_of(source, run)]
    return {(start, end) for words, start, end in runs_of(text, run) if words in known}


def disguised(word, rng):
    hidden = f"{word[0]}\u200b{word[1:]}"
    return rng.choice([word, word, word.upper(), unicodedata.normalize("NFD", word), hidden])


def written(words, rng):
    return "".join(word + ("" if rng.random() < 0.1 else rng.choice(GAPS)) for word in words)


@pytest.mark.parametrize("seed", range(6))
def test_a_growing_text_has_just_the_copies_that_brute_force_finds(seed):
    rng, total = random.Random(seed), 0
    for _ in range(100):
        run, lists = rng.randint(2, 4), [rng.choices(WORDS, k=12) for _ in range(2)]
        sources = [written(words, rng) for words in lists]
        said = [w for _ in range(3) for w in rng.choice(lists)[rng.randrange(8) :][:7]]
        text = written([disguised(word, rng) for word in said], rng)[: rng.randint(40, 120)]
        index, expected = Copies(sources, run, ENTRY), copied(text, sources, run)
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
    assert total > 200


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
    ],
)
def test_only_what_could_become_a_copy_is_held(text, held):
    index = Copies(["4711: the door opens at 1984"], 3, ENTRY)
    assert text[index.scan(text, 0).hold :] == held


def test_a_word_is_held_while_an_accent_could_come_before_its_last():
    index = Copies(["tiếng Việt"], 2, ENTRY)
    assert index.scan("tiếng Viê", 0).hold == 0
    assert index.scan("tiếng Viê\u0323t", 0).matches


def test_a_copy_does_not_run_from_one_text_into_the_next():
    assert not Copies(["a b c", "d e f"], 3, ENTRY).scan("b c d e", 0).matches


def test_a_chats_next_turn_indexes_only_its_new_message(monkeypatch):
    indexed, runs_in = [], copies._runs_in
    monkeypatch.setattr(
        copies, "_runs_in", lambda *given: indexed.append(given[0]) or runs_in(*given)
    )
    turns = ["the first turn of it", "the second turn of it", "the third turn of it"]
    for count in (2, 3, 3):
        index = Copies(turns[:count], 4, ENTRY)
    assert indexed == turns
    assert all(index.scan(turn, 0).matches for turn in turns)
