"""`Rules.apply`, and through it how every replacement reads."""

import random

import pytest

from logitsmith import RequestError, Rules

STYLE = (
    Rules()
    .replace("allowlist", words=["whitelist"])
    .replace("sign in", words=["log in", "login"])
    .replace("the city", words=["London"])
    .replace("another provider", words=["AWS"])
    .replace("iPhone", words=["handset"])
    .replace("[name]", words=["Okafor"])
    .replace("", words=["just", "suddenly", "very", "of course", "however"])
    .replace(", ", chars="—")
)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("She left London. London slept.", "She left the city. The city slept."),
        ('He said, "London is cold."', 'He said, "The city is cold."'),
        (
            "The London bus, a London day, that London is",
            "The city bus, a city day, that the city is",
        ),
        ("Dr. Lee and London's mayor", "Dr. Lee and the city's mayor"),
        ("- London\n## London\n1. **London**", "- The city\n## The city\n1. **The city**"),
        ("Try AWS today. AWS is big.", "Try another provider today. Another provider is big."),
        ("Press Log in or LOG IN to log in.", "Press Sign in or SIGN IN to sign in."),
        ("Handset sales. It is a HANDSET.", "iPhone sales. It is an iPhone."),
        ("OKAFOR wrote `okafor.txt`.", "[name] wrote `[name].txt`."),
    ],
)
def test_capitals(before, after):
    assert STYLE.apply(before) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("It opened. Suddenly the lamp died.", "It opened. The lamp died."),
        ("Suddenly, it fell.", "It fell."),
        ('"Just go," she said.', '"Go," she said.'),
        ("Just os.path is left.", "os.path is left."),
        ("It is a very old oak.", "It is an old oak."),
        ("Just\u00a0add it\u00a0just so.", "Add it\u00a0so."),
        (
            "# The oak\n\nA very old one, of type A very often.",
            "# The oak\n\nAn old one, of type A often.",
        ),
        ("It was very, very old.", "It was old."),
        ("She was, of course, late.", "She was late."),
        ("She was late, of course.", "She was late."),
        ("It fell suddenly, and she ran.", "It fell, and she ran."),
        ("It fell suddenly.", "It fell."),
        ("It is *very* old (just so).", "It is old (so)."),
        ("- Just add salt\n- just add oil", "- Add salt\n- add oil"),
        ("Suddenly just very old trees fell.", "Old trees fell."),
    ],
)
def test_deletions(before, after):
    assert STYLE.apply(before) == after


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("She was late — again.", "She was late, again."),
        ('"I never meant to—" She left.', '"I never meant to" She left.'),
        ("She waited—. Then—(well)—no", "She waited. Then, (well), no"),
        ("Well,—no", "Well, no"),
        ("“—and then,” he said.", "“and then,” he said."),
    ],
)
def test_marks(before, after):
    assert STYLE.apply(before) == after


@pytest.mark.parametrize("pattern", [r"\sutilise", r"utilise\s", r"\s*utilise\s*"])
def test_a_pattern_gives_back_the_spaces_that_it_takes_in(pattern):
    assert Rules().replace("use", regex=[pattern]).apply("We utilise it.") == "We use it."


@pytest.mark.parametrize(
    "text",
    [
        "rm -rf ./login",
        "if ip in IP_WHITELIST or `whitelist`: see src/whitelist.py",
        "~~~\n# just—return the whitelist\n~~~",
        '<a href="/login" class="very">',
        "https://a.example/login?very=1 and login@a.example",
    ],
)
def test_code_and_links_stay(text):
    assert STYLE.apply(text) == text
    assert not STYLE.violations(text)


def test_other_rules_change_nothing():
    rules = Rules().ban(words=["a"]).halt("[no]", words=["b"]).replace("d", words=["c"])
    assert rules.apply("a b c") == "a b d"


def test_rules_that_undo_each_other_come_to_an_end():
    rules = Rules().replace("dog", words=["cat"]).replace("cat", words=["dog"])
    assert rules.apply("my cat") in ("my cat", "my dog")


@pytest.mark.parametrize(("given", "cause"), [(b"a", "a string"), ("a\ud800", "surrogate at 1")])
def test_what_is_no_text_is_refused(given, cause):
    with pytest.raises(RequestError, match=cause):
        STYLE.apply(given)


def test_what_it_returns_breaks_no_rule():
    words = [
        "a",
        "A",
        "the",
        "London",
        "very",
        "Just",
        "login",
        "whitelist",
        "oak",
        "—",
        ",",
        ".",
        "`",
        "*",
        '"',
        "\n",
        "\n\n",
        "- ",
        "```\n",
    ]
    rng = random.Random(1)
    for _ in range(400):
        text = "".join(rng.choice(words) + rng.choice(["", " ", " "]) for _ in range(14))
        assert not STYLE.violations(STYLE.apply(text)), text


@pytest.mark.parametrize(
    "text",
    [
        "## Error log\n\nIn this part.",
        "## Error log\nIn this part.",
        "See localhost:3000/login or 127.0.0.1/login.",
        "Set ${login}, {{ login }} and login[0].",
        '<a\n  href="/a" id="login">Go</a> <!-- login --> <code>login</code> <pre>\n\nlogin</pre>',
    ],
)
def test_what_only_looks_like_a_phrase_stays(text):
    assert STYLE.apply(text) == text
    assert STYLE.apply(f"{text}\n\nNow log\nin[1].") == f"{text}\n\nNow sign in[1]."


@pytest.mark.parametrize(
    ("rules", "before", "after"),
    [
        (
            Rules().replace(".", chars="!"),
            "Go! ![a](b) [!NOTE] a != b",
            "Go. ![a](b) [!NOTE] a != b",
        ),
        (STYLE, "Just https://a.example works.", "https://a.example works."),
        (STYLE, "„Ich—“ sagte er.", "„Ich“ sagte er."),
        (STYLE, "| a | — | b— |", "| a | | b |"),
        (Rules().replace("", classes=["emoji"]), "Hi 👩\u200d💻 you", "Hi you"),
    ],
)
def test_marks_that_are_markup(rules, before, after):
    assert rules.apply(before) == after


@pytest.mark.parametrize("entry", ["Code", "Visual", "studio"])
def test_a_text_that_has_the_value_is_right(entry):
    rules = Rules().replace("Visual Studio Code", words=[entry])
    right = "Use Visual Studio Code now."
    assert rules.apply(f"Use {entry} now.") == rules.apply(right) == right
    assert not rules.violations(right)
