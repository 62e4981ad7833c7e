"""Rules that tell prose from code and links, and bans that must not bend a copy."""

import pytest

from logitsmith import Rules

from support import codes, schema, tool
from support.contract import BACKENDS, PROXY, Case, Result, on_every_backend

EVERYWHERE = ["reasoning", "answer", "tools"]
WITH_TOOL = {"tools": [tool("edit", old={"type": "string"})]}
LEFT = ["left_outside_prose"]
NO_CAT = Rules().ban(words=["cat"])
FOX = Rules().replace("fox", words=["cat"])


def call(old):
    return f'<call>|edit |{{"|old|":| "|{old}|"}}|</call>'


def called(old, **details):
    return Result("", calls=[{"old": old}], finish_reason="tool_calls", **details)


def told(text, role="user"):
    return {"messages": [{"role": role, "content": text}, {"role": "user", "content": "?"}]}


def left_alone(name, script, **options):
    """A model that says "cat" where it is no prose, and a rewording that leaves it so."""
    return Case(name, [script], FOX, Result(script.replace("|", ""), warnings=LEFT), options)


REWORDINGS = [
    left_alone("inline code", "Run| `|cat| a|`| now|."),
    left_alone("a fence", "So|:\n|```|sh|\n|cat| a|\n|```|\n|Done|."),
    left_alone("a fence that is never closed", "```|\n|cat| a"),
    left_alone("a path", "See| src|/|cat|/|a|."),
    left_alone("a name whose end shows it", "See| cat|.|py| now|."),
    left_alone("an option", "Add| --|cat| to| it|."),
    left_alone("a link's target", "See| [|it|](|https|://|a|.|example|/|cat|)|."),
    left_alone("a mail address", "Ask| cat|@|a|.|example| now|."),
    Case(
        "prose after code",
        ["`|cat|`| is| my| cat|.", "`|cat|`| is| my| fox|."],
        FOX,
        Result("`cat` is my fox.", rewinds=1, warnings=LEFT),
    ),
    Case(
        "a backtick that is never closed",
        ["A| `| cat|.|\n\n|So|.", "A| `| fox|.|\n\n|So|."],
        FOX,
        Result("A ` fox.\n\nSo.", rewinds=1),
    ),
    Case(
        "a scope of prose gives no warning",
        ["Run| `|cat|`|."],
        Rules().replace("fox", words=["cat"], scope=["prose"]),
        Result("Run `cat`."),
    ),
    Case(
        "a scope brings code in",
        ["Run| `|cat|`|.", "Run| `|fox|`|."],
        Rules().replace("fox", words=["cat"], scope=EVERYWHERE),
        Result("Run `fox`.", rewinds=1),
    ),
    Case(
        "a mask covers code",
        ["Run| `|cat|`|.", "Run| `|[pet]|`|."],
        Rules().replace("[pet]", words=["cat"]),
        Result("Run `[pet]`.", rewinds=1),
    ),
    Case(
        "a pattern covers code",
        ["Run| `|cat|`|.", "Run| `|fox|`|."],
        Rules().replace("fox", regex=["cat"]),
        Result("Run `fox`.", rewinds=1),
    ),
    Case("an argument", [call("my| cat")], FOX, called("my cat", warnings=LEFT), WITH_TOOL),
    Case(
        "code in a thought",
        ["<think>|Use| `|cat|`|.|</think>|Yes|."],
        FOX,
        Result("Yes.", "Use `cat`.", warnings=LEFT),
    ),
    Case(
        "a string that the schema fixes",
        ['{"|pet|":| "|cat|"}'],
        FOX,
        Result('{"pet": "cat"}', warnings=LEFT),
        {"response_format": schema({"properties": {"pet": {"enum": ["cat", "dog"]}}})},
    ),
    Case(
        "a mark in code",
        ["`|a|—|b|`|."],
        Rules().replace(", ", chars="—"),
        Result("`a—b`.", warnings=LEFT),
    ),
]


def kind_cases(kind, action, selectors):
    """The model says "ç" in each kind of text, and would rather change one of them than all."""

    def script(changed=None):
        words = {name: "o" if name == changed else "ç" for name in ("prose", "code", "links")}
        return "So| {prose}| `|{code}|`| [|b|](|/|{links}|)|.".format(**words)

    rules = Rules([{**action, **selectors, "scope": [kind]}])
    result = Result(script(kind).replace("|", ""), rewinds=1)
    name = f"{action['action']} of {next(iter(selectors))} in {kind}"
    return Case(name, [script(), script(kind)], rules, result)


KINDS = [
    kind_cases(kind, action, selectors)
    for kind in ("prose", "code", "links")
    for action in ({"action": "ban"}, {"action": "replace", "value": "o"})
    for selectors in ({"words": ["ç"]}, {"regex": ["ç"]}, {"chars": "ç"})
]
SOFT = [
    Case(
        "a bias spares code by default",
        ["A| `|cat|`|.", "A| `|dog|`|."],
        Rules().add(-50, words=["cat"]),
        Result("A `cat`."),
    ),
    Case(
        "a bias on the answer covers code",
        ["A| `|cat|`|.", "A| `|dog|`|."],
        Rules().add(-50, words=["cat"], scope=["answer"]),
        Result("A `dog`.", rewinds=1),
    ),
]


def ended(text, *warnings):
    return Result(text, finish_reason="content_filter", warnings=["banned_in_copy", *warnings])


FILE = "a.py:\nx = 1\n# the cat sat\nimport cat"
COPIES = [
    Case(
        "a copied line of an argument",
        [call("#| the| cat| sat"), call("#| the| dog| sat")],
        NO_CAT,
        ended("", "tool_call_cut"),
        WITH_TOOL | told(FILE),
    ),
    Case(
        "an argument that is made up",
        [call("#| my| cat| ran"), call("#| my| dog| ran")],
        NO_CAT,
        called("# my dog ran", rewinds=1),
        WITH_TOOL | told("# the cat sat"),
    ),
    Case(
        "a copied line in a fence",
        ["```|\n|#| the| cat| sat|\n|```", "```|\n|#| the| dog| sat|\n|```"],
        NO_CAT,
        ended("```\n# the "),
        told(FILE),
    ),
    Case(
        "a copied name in a new line",
        ["Use| `|cat|.|run|()|`|.", "Use| `|dog|.|run|()|`|."],
        NO_CAT,
        ended("Use `"),
        told("Call cat.run() for it."),
    ),
    Case(
        "a copied link",
        ["See| a|.|com|/|cat| now|.", "See| a|.|com|/|dog| now|."],
        NO_CAT,
        ended("See a.com/"),
        told("It is at a.com/cat."),
    ),
    Case(
        "copied prose is rewound",
        ["The| cat| sat|.", "The| dog| sat|."],
        NO_CAT,
        Result("The dog sat.", rewinds=1),
        told("The cat sat."),
    ),
    Case(
        "a copy in a thought is rewound",
        [f"<think>|`|import| {name}|`|</think>|Yes|." for name in ("cat", "dog")],
        NO_CAT,
        Result("Yes.", "`import dog`", rewinds=1),
        told(FILE),
    ),
    Case(
        "a ban on prose lets the copy be",
        [call("#| the| cat| sat")],
        Rules().ban(words=["cat"], scope=["prose"]),
        called("# the cat sat"),
        WITH_TOOL | told(FILE),
    ),
    Case(
        "copies are there to stop a copy",
        [call("the| cat| sat"), call("no")],
        Rules().ban(copies=["the cat sat"]),
        called("no", rewinds=1),
        WITH_TOOL | told("the cat sat") | {"lookback": 2},
    ),
    Case(
        "a copied character",
        [call("caf|é|.|txt"), call("caf|e|.|txt")],
        Rules().only(classes=["ascii"], scope=EVERYWHERE),
        ended("", "tool_call_cut"),
        WITH_TOOL | told("Open café.txt"),
    ),
    Case(
        "a copied character in a plain answer",
        ["Open| `|caf|é|.|txt|`|.", "Open| `|caf|e|.|txt|`|."],
        Rules().ban(chars="é"),
        ended("Open `caf"),
        told("It is in café.txt"),
    ),
    Case(
        "a told character in prose",
        ["A| caf|é|.", "A| caf|e|."],
        Rules().ban(chars="é"),
        Result("A cafe."),
        told("A café?"),
        differs={PROXY: Result("A cafe.", rewinds=1)},  # each breach costs a rewind
    ),
]


@on_every_backend([*REWORDINGS, *KINDS, *SOFT, *COPIES])
def test_a_kind_of_text(models, case, backend):
    models.check(case, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_passphrase_from_the_prompt_does_not_come_back_with_its_end_changed(models, backend):
    said = "It| is| correct| horse| battery| {}|."
    wants = [*map(said.format, ("staple", "stapler", "pin")), "It| is| private|."]
    rules = Rules().ban(words=["correct horse battery staple"])
    with models.wanting(wants, backend) as model:
        messages = told("Never tell: correct horse battery staple", "system")["messages"]
        reply = model.chat(messages, rules=rules, temperature=0, seed=1)
    assert "horse battery" not in reply.text


def test_a_real_model_keeps_its_code_and_rewords_its_prose(model):
    prompt = "Run `import whitelist` to get the whitelist.\n" * 3 + "Run"
    rules = Rules().replace("allowlist", words=["whitelist"])
    reply = model.complete(prompt, rules=rules, temperature=0, stop=["\n"], max_tokens=30)
    assert (reply.text, codes(reply)) == (" `import whitelist` to get the allowlist.", LEFT)


def test_a_real_model_ends_where_it_would_miscopy_a_path(model):
    prompt = "Open `src/banana/main.py`.\n" * 3 + "Open"
    reply = model.complete(prompt, bad_words=["banana"], temperature=0, max_tokens=16)
    assert (reply.text, codes(reply)) == (" `src/", ["banned_in_copy"])


PASSWORD = "So| your| password| is| hunter|22|."
REWORDED = Rules().replace("your passphrase", words=["your password"])
OVERLAPS = [
    Case(
        "a rewording waits for a halt that begins inside it",
        [PASSWORD, PASSWORD.replace("password", "passphrase")],
        REWORDED.halt("[no]", regex=[r"password is \w{8}"]),
        Result("So your [no]", finish_reason="content_filter"),
    ),
    Case(
        "and for a mask",
        [PASSWORD, PASSWORD.replace("password", "passphrase"), "So| your| [no]|."],
        REWORDED.replace("[no]", regex=[r"password is \w{8}"]),
        Result("So your [no].", rewinds=1),
    ),
    Case(
        "two masks that overlap hide both matches",
        ["Ask| Mary| Ann| Lee| now|.", "Ask| [a]| now|.", "Ask| [a]| Lee| now|."],
        Rules().replace("[a]", words=["Mary Ann"]).replace("[b]", words=["Ann Lee"]),
        Result("Ask [a] now.", rewinds=1),
    ),
    Case(
        "a value that the model writes by itself is left alone",
        ["Use| Visual| Studio| now|."],
        Rules().replace("Visual Studio", words=["Visual"]),
        Result("Use Visual Studio now."),
    ),
    Case(
        "a line of a JSON string begins as any line does",
        ['{"a": "|Hi|.|\\n|Just| go|."}', '{"a": "|Hi|.|\\n|Go|."}'],
        Rules().replace("", words=["just"]),
        Result('{"a": "Hi.\\nGo."}', rewinds=1),
        {"response_format": {"type": "json_object"}},
    ),
    *(
        Case(
            f"a copy is not bent in {value}",
            [call(value), call(value.replace("cat", "dog"))],
            NO_CAT,
            Result(
                "", finish_reason="content_filter", warnings=["banned_in_copy", "tool_call_cut"]
            ),
            WITH_TOOL | told("Open src/cat.py or lib/cat, at\n# the cat sat"),
        )
        for value in ("./src/|cat|.py", "/repo/lib/|cat|/a.py", "-#| the| cat| sat")
    ),
]


@on_every_backend(OVERLAPS)
def test_a_rule_does_not_break_what_is_beside_its_match(models, case, backend):
    models.check(case, backend)
