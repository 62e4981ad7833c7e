"""Vale's rules, on texts in Markdown."""

import pytest

from logitsmith import RequestError, Rules
from logitsmith.rules.lists import files

PAGE = """# Well done

Well, it ran. Well enough
Well past noon.

- Well made
  1. **Well kept**

> Well said

| Well met | b |
|---|---|
"""


def parse(body, kind="existence", message="Use '%s' instead of '%s'."):
    content = f'# A style\nextends: {kind}\nmessage: "{message}"\n{body}\n'
    return files.parse(content.encode(), "Rule.yml")


def found(body, text):
    rules = Rules._of(parse(body).rules)
    return [violation.text for violation in rules.violations(text)]


def swapped(body, text, **options):
    rules = Rules._of(parse(body, "substitution", **options).rules)
    return [(violation.text, violation.replacement) for violation in rules.violations(text)]


@pytest.mark.parametrize(
    ("body", "text", "expected"),
    [
        ("ignorecase: true\ntokens: [no, 'total(?:ly)?']", "No, Totally not", ["No", "Totally"]),
        ("IgnoreCase: on\ntokens: very", "Very", ["Very"]),
        ("tokens: [very, ' ']", "Very very every", ["very"]),
        ("nonword: true\ntokens: ['\\.{3}']", "so...", ["..."]),
        ("raw: ['(?:am|is)', '\\s']\ntokens: [done, said]", "is said, done", ["is said"]),
        ("append: true\nraw: [' of']\ntokens: [all]", "all of all", ["all of"]),
        ("tokens: ['[1-9]']", "1. Add 2 eggs\n  3) Stir", ["2"]),
        ("raw: ['a+', b]", "caab", ["aab"]),
        ("raw: '\\d%%'", "5%", ["5%"]),
        ("nonword: true\ntokens: ['\\Bish\\b']", "ish, newish", ["ish"]),
        ("nonword: true\ntokens: ['\\x{2014}', '(?<a>o)\\k<a>']", "too—so", ["oo", "—"]),
        ("nonword: true\ntokens: ['\"']", 'A “b” "', ['"']),
        ("tokens: ['[A-Z]{3}']\nexceptions: [PDF]", "A PDF or a GIF", ["GIF"]),
        ("tokens: ['very \\w+']\nexceptions: [much]", "very much, very muchly", ["very muchly"]),
        ("ignorecase: true\ntokens: [may]\nexceptions: [May]", "It may in May", ["may"]),
    ],
)
def test_an_existence_rule(body, text, expected):
    assert found(body, text) == expected


def test_plain_tokens_that_ignore_case_are_words_and_come_with_no_warning():
    reading = parse("ignorecase: true\ntokens: [very, may]\nexceptions: [May]")
    assert reading.rules[0].words == ("very",)
    assert reading.warnings == []


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        ("text", "done enough past made kept said met"),
        ("'~heading'", "enough past made kept said met"),
        ("'~list & ~table'", "done enough past said"),
        ("paragraph", "enough past"),
        ("sentence", "enough past"),
        ("[paragraph, list]", "enough past made kept"),
        ("raw", "done enough past made kept said met"),
    ],
)
def test_a_scope_leaves_other_blocks_alone(scope, expected):
    assert found(f"scope: {scope}\ntokens: ['(?<=Well )\\w+']", PAGE) == expected.split()


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("tokens: [^Well]", 7),
        ("raw: [^Well]", 6),  # which is not in multi-line mode
        ("scope: sentence\nraw: [^Well]", 2),
        ("scope: raw\ntokens: [^Well]", 2),
        ("scope: raw\nraw: [^Well]", 0),
        ("tokens: ['\\w+$']", 7),
        ("raw: ['\\w+$']", 6),
        ("scope: sentence\nraw: ['\\w+\\.$']", 2),
        ("raw: ['^\\d']", 0),
    ],
)
def test_anchors_hold_where_they_do_in_vale(body, count):
    assert len(found(body, PAGE)) == count


@pytest.mark.parametrize(
    ("scope", "text", "is_found"),
    [
        ("text", "one\ntwo", True),
        ("text", "one. Or two", True),
        ("text", "one\n\ntwo", False),
        ("text", "- one\n- two", False),
        ("text", "# one\ntwo", False),
        ("sentence", "one or two", True),
        ("sentence", "one. Or two", False),
        ("raw", "one\n\ntwo", True),
    ],
)
def test_a_match_stays_in_its_block(scope, text, is_found):
    assert bool(found(f"scope: {scope}\ntokens: ['one[^,]+two']", text)) == is_found


@pytest.mark.parametrize(
    ("kind", "body", "named"),
    [
        ("existence", "scope: heading\ntokens: [a]", "scope, 'heading'"),
        ("existence", "scope: [list, table.cell]\ntokens: [a]", "scope, 'list', 'table.cell'"),
        ("existence", "scope: '~heading.h1'\ntokens: [a]", "scope, '~heading.h1'"),
        ("capitalization", "match: $title", "extends 'capitalization'"),
    ],
)
def test_a_rule_that_cannot_be_honoured_is_skipped_by_name(kind, body, named):
    reading = parse(body, kind)
    (warning,) = reading.warnings
    assert not reading.rules
    assert named in warning


def test_a_token_that_cannot_be_matched_is_skipped_by_name():
    body = "nonword: true\ntokens: ['x*', 'y{1,99999}', z]"
    assert found(body, "x y z") == ["z"]
    first, second = parse(body).warnings
    assert first.startswith("Skipped 'x*': it matches empty text")
    assert second.startswith("Skipped 'y{1,99999}'")


@pytest.mark.parametrize(
    ("body", "text", "expected"),
    [
        ("swap:\n  log ?in: sign in", "Login, login, blog in", [("login", "sign in")]),
        ("swap:\n  very: ''", "a very big", [("very", "")]),
        ("swap:\n  (?:dis[ck]|drive): disk|drive", "a drive, a disc", [("disc", "disk")]),
        ("ignorecase: true\nswap:\n  ok: OK|Ok", "so Ok, ok", [("ok", "OK")]),
        ("swap:\n  (?:the )?web: web", "on web, on the web", [("the web", "web")]),
        ("swap:\n  'web(?: site)?': web", "a web, a web site", [("web site", "web")]),
        ("ignorecase: true\nswap:\n  oauth: O[aA]uth", "a Oauth, oauth", [("oauth", None)]),
        ("ignorecase: true\nswap:\n  it's: it’s", "so it’s, it's", [("it's", "it’s")]),
        ("swap:\n  5 dollars: $5", "just 5 dollars", [("5 dollars", "$5")]),
        ("swap:\n  drafts?m[ae]n: drafter(s)", "a draftsman", [("draftsman", None)]),
        ("swap:\n  kindly: Leave this word out.", "do kindly", [("kindly", None)]),
        ("swap:\n  kindly: try 'do' or \"please\"", "do kindly", [("kindly", None)]),
        ("swap:\n  stateside: in the U.S.", "go stateside", [("stateside", "in the U.S.")]),
    ],
)
def test_a_swap(body, text, expected):
    assert swapped(body, text) == expected


@pytest.mark.parametrize(
    ("message", "action", "replacement"),
    [
        ("%s", "", None),
        ("Avoid '%[2]s'. %[1]s", "", None),
        ("%s is better than %s", "", "be specific"),
        ("%s", "action:\n  name: replace\n", "be specific"),
    ],
)
def test_a_value_that_the_message_shows_as_a_sentence_is_advice(message, action, replacement):
    body = f"{action}swap:\n  stuff: be specific"
    assert swapped(body, "some stuff", message=message) == [("stuff", replacement)]
    warnings = parse(body, "substitution", message).warnings
    assert bool(warnings) == (replacement is None)


def test_an_unknown_key_is_named():
    assert parse("tokens: [b]\nignore_case: true").warnings == [
        "These keys were not read: 'ignore_case'."
    ]


def test_tokens_must_be_texts():
    with pytest.raises(RequestError, match="its tokens must be a list of texts"):
        parse("tokens:\n  - a: b")
