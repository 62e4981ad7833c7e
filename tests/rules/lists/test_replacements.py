"""Lists that give a preferred word."""

import re

import pytest

from logitsmith import RequestError
from logitsmith.rules.json_form import fields_of
from logitsmith.rules.lists import files

PAIRS = {"utilise": "use", "in order to": "to"}


def parse(content, format=None):
    return files.parse(content.encode(), "style.txt", format)


def swaps(content, format=None):
    """Each entry's preferred text, or None if it is banned."""
    rules = parse(content, format).rules
    assert {rule.action for rule in rules} <= {"replace", "ban"}
    return {entry: rule.value for rule in rules for entry in rule.words + rule.regex}


@pytest.mark.parametrize(
    "content",
    [
        "avoid,use instead\nutilise,use\nin order to,to",
        "AVOID,PREFER\nutilise,use\nin order to,to",
        "word,suggestion\nutilise,use\nin order to,to",
        'Style guide\n\nTerm;Replacement;Notes\nutilise;"use";pompous\nin order to;to;',
        "Preferred\tAvoid\tCount\nuse\tutilise\t120\nto\tin order to\t7",
        "| Use instead | Old |\n|---|---|\n| use | utilise |\n| **to** | in order to |",
        "extends: substitution\nignorecase: true\nswap:\n  utilise: use\n  in order to: to",
        "extends: substitution\nignorecase: true\nswap:\n  - utilise: use\n  - in order to: to",
    ],
)
def test_a_list_that_says_so_gives_replace_rules(content):
    assert swaps(content) == PAIRS


@pytest.mark.parametrize(
    "content",
    [
        *(f"utilise{s}use\nin order to{s}to" for s in (",", "\t", " = ", ": ", " -> ", "→", ";")),
        "avoid -> use\nutilise -> use\nin order to -> to",
        "- utilise => use\n- in order to => to",
        "Notes,Avoid,Use\nsee 2,utilise,use\n,in order to,to",
        "| A | B |\n|---|---|\n| utilise | use |\n| in order to | to |",
        '{"utilise": "use", "in order to": "to"}',
        '[["utilise", "use"], ["in order to", "to"]]',
    ],
)
def test_the_format_can_be_named(content):
    assert swaps(content, "replacements") == PAIRS


@pytest.mark.parametrize(("first", "second"), [("old", "new"), ("Wrong", "Right")])
def test_a_header_of_unknown_names_is_kept_as_a_pair_with_a_warning(first, second):
    content = f"{first},{second}\nutilise,use\nin order to,to"
    assert swaps(content, "replacements") == {first: second} | PAIRS
    assert f"Kept as entries: {first!r}" in parse(content, "replacements").warnings[0]


@pytest.mark.parametrize(
    "content", ['[[10, "ten"]]', '{"10": "ten"}', "id,word,use\n1,10,ten", "10,ten"]
)
def test_a_number_with_a_preferred_word_is_no_token_id(content):
    assert swaps(content, "replacements") == {"10": "ten"}


@pytest.mark.parametrize("name", ["avoid", "word"])
def test_numbers_in_a_row_are_no_index_if_they_are_named_as_the_entries(name):
    assert swaps(f"{name},use\n1,one\n2,two") == {"1": "one", "2": "two"}


def test_entries_with_one_preferred_word_share_a_rule():
    reading = parse("avoid,use\nutilise,use\nleverage,use\nten,10")
    assert [fields_of(rule) for rule in reading.rules] == [
        {"action": "replace", "value": "use", "words": ["utilise", "leverage"]},
        {"action": "replace", "value": "10", "words": ["ten"]},
    ]
    assert reading.summary.endswith("(replacements, UTF-8): replaces 3 phrases.")
    assert not reading.warnings


@pytest.mark.parametrize(
    ("content", "expected", "warning"),
    [
        ("avoid,use\ndelve,\nten,10", {"delve": None, "ten": "10"}, "want of a preferred word"),
        ("avoid,use\ndelve,dig/look", {"delve": "dig/look"}, "seems a choice or a note"),
        ("avoid,use\ndelve,(omit)", {"delve": "(omit)"}, "seems a choice or a note"),
        ("avoid,use\ndelve,dig\nDelve,look", {"delve": "dig"}, "the first was taken"),
        ("Term,Use\ndelve,no", {"delve": None}, "columns were not read: 'Use'"),
        ("Term,Use case\ndelve,essays", {"delve": None}, "columns were not read: 'Use case'"),
        ("phrase,bias,use\ndelve,-100,dig", {"delve": None}, "columns were not read: 'use'"),
        ("extends: substitution\nswap:\n  a:", {r"\b(?:a)\b": ""}, "Deleted, for want"),
        ("extends: substitution\nswap:\n  a: b|c", {r"\b(?:a)\b": "b"}, "first of the choices"),
        ("extends: substitution\nswap:\n  (a)s: $1", {r"\b(?:(a)s)\b": None}, "refer to a group"),
    ],
)
def test_doubts_are_warned_of(content, expected, warning):
    assert swaps(content) == expected
    assert warning in " ".join(parse(content).warnings)


@pytest.mark.parametrize(
    ("content", "format", "message"),
    [
        ("utilise,use\nleverage,use", None, "Name the format: lines or commas or replacements"),
        ('{"utilise": "use"}', None, "name the format: replacements"),
        ("avoid,use\ndelve,dig, look", None, "line 2"),
        ("a,b\nc,d,e", "replacements", "line 2: 'c,d,e' has more cells"),
        ("a -> b\nc -> d -> e", "replacements", "that has a separator in quotes"),
        ('{"a": 1}', "replacements", "key 'a': the value of replace is a text"),
        ('[["a", 1]]', "replacements", "entry 1: the value of replace is a text"),
        ("extends:\u00a0substitution\nswap:\n  a: b", None, "no valid Vale rule"),
        ("extends: substitution\nswap: a", None, "its swap must have lines"),
        ("extends: substitution\nswap:\n  a: [b]", None, "swap, key 'a': the value"),
    ],
)
def test_what_cannot_be_read_is_refused(content, format, message):
    with pytest.raises(RequestError, match=re.escape(message)):
        parse(content, format)
