"""The files of codespell, SillyTavern, pandas and R, YAML, code, and lists typed with symbols."""

import json

import pytest

from logitsmith import RequestError, Rules
from logitsmith.rules.lists import files


def parse(content, name="list.txt", format=None):
    return files.parse(content.encode(), name, format)


def changes(content, text):
    rules = Rules._of(parse(content).rules)
    return [(violation.text, violation.replacement) for violation in rules.violations(text)]


def preset(*texts, value=-100):
    return json.dumps([{"id": "1", "text": text, "value": value} for text in texts])


def test_codespell_replaces_what_it_would_correct_and_bans_the_rest():
    content = "kerb->curb\nalot->a lot\nwich->which, witch,\ncant->can't, a rare word\n"
    assert changes(content, "a kerb, alot, wich, cant") == [
        ("kerb", "curb"),
        ("alot", "a lot"),
        ("wich", None),
        ("cant", None),
    ]
    assert parse(content).warnings == ["Banned, for want of a single correction: 'wich', 'cant'."]


@pytest.mark.parametrize(
    ("old", "new", "right"),
    [
        ("didn", "didn't", "didn’t"),
        ("doesn'", "doesn't", "doesn't"),
        ("ons", "owns", "add-ons"),
        ("résume", "résumé", "resume"),
    ],
)
def test_a_misspelling_does_not_match_in_a_right_word(old, new, right):
    assert changes(f"{old}->{new}", f"so {right} and {old} too") == [(old, new)]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (preset(" Of", " velvet"), ["Of", "Velvet", "velvet"]),
        (preset(" Of", " of"), ["Of", "of"]),
        (json.dumps({"banned_tokens": "Of"}), ["Of"]),
        ('"glow"\nOf', ["Of", "of"]),  # which may be a plain list
    ],
)
def test_a_capital_in_sillytavern_names_that_spelling_alone(content, expected):
    found = changes(content, "Of Velvet, of velvet")
    assert sorted(text for text, _ in found) == sorted(expected)


def test_a_data_frame_without_rows_bans_nothing():
    assert parse(",word,genre\n", "words.csv").rules == ()


def test_what_sillytavern_would_fill_in_is_skipped_by_name():
    reading = parse(preset("{{char}}", "\n", "", "glow"))
    assert [(rule.words, rule.pieces) for rule in reading.rules] == [(("glow",), ())]
    assert reading.warnings == ["Skipped for being blank or holding a macro: '{{char}}', '\\n'."]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yml", "---\n- delve # stale\n- no"),
        ("a.txt", "banned_words:\n  - delve\n  - 'no'"),
        ("a.yaml", "avoid: [delve, no]"),
        ("a.cjs", "'use strict';\nmodule.exports.flagged = [\n  'delve',\n  'no',\n];"),
        ("a.js", "/**\n * Words [1].\n */\nexport const words = ['delve', /* 'a' */ 'no']"),
        ("a.mjs", 'export default new Set(["delve", "no"]);'),
        ("a.ts", 'const words: string[] = [\n"delve",\n"no"\n] as const;\nexport default words;'),
        ("a.py", 'WORDS: list[str] = [  # stale\n    "delve",\n    "no",\n]'),
        ("a.txt", "❌ delve\n🚫no"),
        ("a.txt", "- ✖️ delve\n- ✖️ no"),
        ("a.txt", "✅ delve\n✅ no"),
        ("a.txt", "– delve\n– no"),
        ("a.txt", "1.delve\n2)no"),
        ("a.csv", ",word,genre\n7,delve,travel\n3,no,"),
        ("a.csv", ";lemma;genre\n0;delve;travel\n1;no;essay"),
        ("a.csv", "Spring report\n\n,word,genre\n0,delve,travel\n1,no,essay"),
        ("a.csv", ",0\n0,delve\n1,no"),
        ("a.csv", ",Unnamed: 0,word\n0,4,delve\n1,9,no"),
        ("a.csv", ",count\ndelve,12\nno,3"),
        ("a.csv", '"","word","n","bias"\n"1","delve",12,NA\n"2","no",3,-100'),
        ("a.csv", '"","word","n"\n"1","delve",12\n"2","no",3'),
        ("a.txt", '"word" "genre"\n"4" "delve" "a b"\n"2" "no" NA'),
        ("a.tsv", "word\tgenre\n1\tdelve\ttravel\n2\tno\tessay"),
    ],
)
def test_a_list_is_read_by_the_rules_of_its_format(name, content):
    assert Rules._of(parse(content, name).rules) == Rules().ban(words=["delve", "no"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("rules:\n  - terms: [manpower]\n    alternatives: [staff]", "YAML, with the keys 'rules'"),
        ("avoid:\n- manpower\nprefer:\n- staff", "YAML, with the keys 'avoid', 'prefer'"),
        ("allowed:\n  - staff", "YAML, with the keys 'allowed'"),
        ("- bad: manpower\n  good: staff", "YAML, with the keys 'bad', 'good'"),
        ("words:\n  - delve\nwords:\n  - realm", "'words' is there twice"),
        ("words:\n  - 'delve", "no valid YAML"),
        ("extends: default\nrules:\n  tabs: disable", "no valid Vale rule"),
        ('const bad = ["a"];\nconst good = ["b"];', "line 1: .* is code"),
        ('module.exports = {\n  bad: ["a"],\n  good: ["b"]\n};', "line 1: .* is code"),
        ('import re\nWORDS = [\n"a",\n]', "line 2: .* is code"),
        ("Spellings\nkerb->curb\ntyre->tire", "line 1: 'Spellings' is not old->new"),
        ("kerb -> curb\ntyre → tire", "line 1: .* a word to prefer.* replacements"),
        ("kerb: curb\ntyre: tire", "line 1: .* a word to prefer.* replacements"),
        ('[words]\nkerb = "curb"\ntyre = "tire"', "line 2: .* a word to prefer"),
        ("❌ utilise\n✅ use", "line 2: '✅ use' could show a word to prefer"),
    ],
)
def test_a_file_that_may_also_hold_words_to_keep_is_refused(content, message):
    with pytest.raises(RequestError, match=message):
        parse(content)
    assert parse(content, format="lines").rules


@pytest.mark.parametrize(
    "content",
    ["— and\n— but", "3.x\n2.x", "let me\nvar\nmodule.exports", "delve\nthis->next\nrealm"],
)
def test_phrases_that_only_resemble_those_formats_stay(content):
    assert parse(content).rules[0].words == tuple(content.split("\n"))


@pytest.mark.parametrize(
    ("content", "is_warned"),
    [
        ('[["The", 0.5], ["glow", 0.1]]', True),
        ("the\nglow", True),
        (preset(" the", value=-5), True),
        (preset(" The", value=-5), False),
        (preset(" the", value=5), False),
        ("the glow\ntheme", False),
        ("avoid,use\nthe,that", False),
    ],
)
def test_a_list_that_lowers_very_common_words_says_so(content, is_warned):
    assert ("very common words" in " ".join(parse(content).warnings)) == is_warned
