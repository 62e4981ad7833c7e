"""gitleaks' configuration as a list. The rules and keys here are made up."""

import json

import pytest

from logitsmith import RequestError, Rules
from logitsmith.checking.checker import Checker
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.lists import files
from logitsmith.rules.rules import rules_of

CONFIG = r"""
title = "Acme's secrets"

[allowlist]
stopwords = ["sample"]

[[allowlists]]
targetRules = ["acme-pin"]
regexes = ['''^1234''']

[[rules]]
id = "acme-key"
regex = '''(?i)(acme)[_ ]key\s*[:=]\s*([a-z0-9]{12})(?:\s|$)'''
secretGroup = 2
entropy = 3
keywords = ["ACME"]
[[rules.allowlists]]
regexTarget = "line"
regexes = ['''^# demo''']

[[rules]]
id = "acme-pin"
regex = '''(?:"(\d{6})"|\bpin (\d{6})\b)'''
keywords = ["vault"]

[[rules]]
id = "acme-live"
regex = '''\b(live_[a-z0-9]{8})(?:[\x60'"\s;]|\\[nr]|$)'''

[[rules]]
id = "acme-token"
regex = '''\b[a-z0-9]{4}ZZTOP[a-z0-9]{4}\B'''
keywords = ["zztop"]
"""
TEXTS = {
    "Acme key: q7m2x9r4z8k1 now": ["q7m2x9r4z8k1"],
    "acme_key=1234q7m2x9r4": ["1234q7m2x9r4"],
    "acme_key=aaaabbbbaaaa": [],
    "acme_key=samplex9r4z8": [],
    "# demo acme_key=q7m2x9r4z8k1": [],
    "acme_key=q7m2x9r4z8k1x": [],
    'The vault has pin 918273 or "645372", not pin 123456.': ["918273", "645372"],
    "It is live_q7m2x9r4. Or (**live_z8k1q7m2**), not live_q7m2x9r4.py": [
        "live_q7m2x9r4",
        "live_z8k1q7m2",
    ],
    "The door has pin 918273.": [],
    "Use a1b2ZZTOPc3d4e or a1b2ZZTOPc3d4.": ["a1b2ZZTOPc3d4"],
}


def parse(content, name="gitleaks.toml", format=None):
    return files.parse(content.encode(), name, format)


@pytest.mark.parametrize("text", TEXTS)
def test_keywords_entropy_groups_and_allowlists(text):
    rules = Rules._of(parse(CONFIG).rules)
    assert [found.text for found in rules.violations(text)] == TEXTS[text]
    checker = Checker({"answer": matcher_for(rules_of(rules))})
    streamed = {}
    released = 0
    for piece in [*text, ""]:
        for match in checker.consume(piece.encode(), is_last=not piece).matches:
            assert match.start >= released or match.start in streamed
            streamed[match.start] = text[match.start : match.end]
        released = checker.last.hold
    assert list(streamed.values()) == TEXTS[text]


def test_it_is_told_by_its_content_and_can_be_saved():
    reading = parse(CONFIG, "secrets.txt")
    assert reading.summary.endswith("(gitleaks, UTF-8): bans 4 detectors.")
    assert reading.warnings == []
    rules = Rules._of(reading.rules)
    assert Rules(json.loads(json.dumps(rules.to_json()))) == rules


@pytest.mark.parametrize(
    ("more", "warning"),
    [
        ("[extend]\nuseDefault = true", "[extend] was not followed"),
        ("[[rules]]\nid = 'x'\nregex = 'a'\npath = 'b'", "files with certain names: 'x'"),
        ("[[rules]]\nid = 'x'\nregex = '(a{2}'", "Skipped 'x': '(a{2}' is not a valid pattern"),
        (
            "[[rules]]\nid = 'x'\nregex = 'a'\n[[rules.required]]\nid = 'y'",
            "'required' was not read",
        ),
        ("[[rules.allowlists]]\npaths = ['a']", "Paths and commits in allowlists spare nothing"),
        (
            "[[rules.allowlists]]\ncondition = 'AND'\nregexes = ['a']\nstopwords = ['b']",
            "condition AND spares nothing in: 'acme-token'",
        ),
    ],
)
def test_what_cannot_be_honoured_is_named(more, warning):
    (given,) = parse(f"{CONFIG}\n{more}").warnings
    assert warning in given


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("[[rules]]\nid = ", "not valid TOML"),
        ("words = ['a']", "has no \\[\\[rules"),
        ("[rules]\nid = 'a'", "under \\[\\[rules"),
        ("[[rules]]\nregex = 'a'", "no id"),
    ],
)
def test_a_broken_file_is_refused(content, cause):
    with pytest.raises(RequestError, match=cause):
        parse(content)
