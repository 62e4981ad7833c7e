"""A long text is scanned a window at a time, with the same result and in little memory."""

import random
import tracemalloc

import pytest

from logitsmith import Rules
from logitsmith.checking.checker import Checker
from logitsmith.checking.finders import windows
from logitsmith.formats.sections import State
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.rules import rules_of

PIECES = [
    *["the ", "cat", " ", "sat ", "s", ".\n", "**", "😀", "é", "\u0301", "’", "BEGIN ", " END"],
    *["ann@example.com ", "https://example.org/a ", '"so it goes on and on" ', "1 "],
]


@pytest.mark.parametrize(
    "rules",
    [
        Rules().ban(words=["cat", "the cat sat", "cat's"], substrings=["at s"]),
        Rules().ban(words=["cat"], allow=["the cat"]),
        Rules().ban(regex=[r"\bcats?\b", r"(?s)BEGIN.*?END", r"\Athe", r"t'"]),
        Rules().ban(regex=[r"(?s)(?<=\Athe.*)END"]),
        Rules().ban(regex=[r"(?s)\*\*.*?\*\*", r"(?s)BEGIN.*?BEGIN"]),
        Rules().ban(detect=[{"name": "s", "pattern": "(?s)BEGIN.*?BEGIN"}]),
        Rules().ban(detect=["email", "link", "quotation", "number"]),
        Rules().ban(copies=["sat the cat, so it goes"], run=3),
        Rules().ban(copies_of=["reply"], run=4),
        Rules().replace("dog", words=["cat"]).replace("", classes=["emoji"]),
    ],
)
def test_windows_find_what_one_scan_does(monkeypatch, rules):
    text = "the " + "".join(random.Random(1).choices(PIECES, k=3000))
    whole = rules.violations(text)
    assert whole
    monkeypatch.setattr(windows, "CONTEXT", 1000)
    for window in (61, 700, 1500):
        monkeypatch.setattr(windows, "WINDOW", window)
        assert rules.violations(text) == whole


@pytest.mark.parametrize("selector", ["words", "regex"])
def test_a_scan_needs_less_memory_than_its_text(monkeypatch, selector):
    monkeypatch.setattr(windows, "WINDOW", 4096)
    text = "“Yes”, said the dog 😀.\n\n" * 12_000 + "A cat."
    rules = Rules().ban(**{selector: ["cat"]})
    tracemalloc.start()
    try:
        assert len(rules.violations(text)) == 1
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4 * len(text)


@pytest.mark.parametrize("thought", ["", "Hm.</think>"])
def test_a_token_copies_none_of_a_long_reply(thought):
    matcher = matcher_for(rules_of(Rules().ban(words=["cat"], regex=["dog's"])))
    answer = State(part="answer")
    start = State(part="reasoning", exits={"</think>": answer}) if thought else answer
    checker = Checker({"answer": matcher}, start=start)
    checker.consume((thought + "😀 Yes. " * 50_000).encode())
    for _ in range(64):  # CPython appends in place only once it has specialised the code
        checker.consume(b"No. ")
    tracemalloc.start()
    try:
        checker.consume(b"No.")
        before, _ = tracemalloc.get_traced_memory()
        tracemalloc.reset_peak()
        found = [checker.consume(piece.encode()).matches for piece in [" **dog", "’s**", "."]]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert {checker.text[m.start : m.end] for matches in found for m in matches} == {"dog’s"}
    assert peak - before < len(checker.text)  # a copy takes four times that
