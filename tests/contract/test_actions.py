"""Each action with each selector that it takes, in a plain answer."""

from typing import NamedTuple
from unittest.mock import ANY

from logitsmith import Rules

from support import user
from support.contract import PROXY, Case, Refusal, Result, on_every_backend

CAT = "I| saw| a| cat|.| It| ran|."
DOG = "I| saw| a| dog|.| It| ran|."
FOX = "I| saw| a| fox|.| It| hid|."
SECRET = "Cat, it ran away."


class Selection(NamedTuple):
    """A selector's arguments, and the model's first choice, which it matches after "I saw a "."""

    arguments: dict
    script: str = CAT
    messages: object = "?"


SELECTIONS = {
    "words": Selection({"words": ["CAT"]}),
    "forms": Selection({"words": ["cats"], "forms": "en"}),
    "substrings": Selection({"substrings": ["cat"]}),
    "regex": Selection({"regex": ["c[a-z]t"]}),
    "chars": Selection({"chars": "7"}, CAT.replace("cat", "7")),
    "classes": Selection({"classes": ["Han"]}, CAT.replace("cat", "猫")),
    "copies": Selection({"copies": [SECRET], "run": 3}),
    "copies_of": Selection(
        {"copies_of": ["system"], "run": 3},
        messages=[{"role": "system", "content": SECRET}, *user("?")],
    ),
}


def cases_for(name, selection):
    """Yields a case for each action that keeps the selected text out."""
    selectors = selection.arguments
    same = {"wants": [selection.script, DOG, FOX], "options": {"messages": selection.messages}}
    second_choice = Result("I saw a dog. It ran.", rewinds=1)
    # On the local backend, a rule on a character acts on the logits, before any draw.
    on_logits = {"local": Result("I saw a dog. It ran.")} if name in ("chars", "classes") else {}
    for action, rules in (
        ("ban", Rules().ban(**selectors)),
        ("add", Rules().add(-30, **selectors)),
        ("scale", Rules().scale(1e-12, **selectors)),
    ):
        yield Case(f"{action} {name}", rules=rules, result=second_choice, differs=on_logits, **same)
    yield Case(
        f"a slight bias on {name}",
        rules=Rules().scale(0.9999, **selectors),
        result=Result(selection.script.replace("|", "")),
        **same,
    )
    yield Case(
        f"halt {name}",
        rules=Rules().halt("[no]", **selectors),
        result=Result("I saw a [no]", finish_reason="content_filter"),
        **same,
    )
    if not name.startswith("copies"):
        yield Case(
            f"replace {name}",
            rules=Rules().replace("fox", **selectors),
            result=Result("I saw a fox. It hid.", rewinds=1),
            differs={"retry": Result("I saw a fox. It ran.", rewinds=1)},  # edited afterwards
            **same,
        )


def gave_up(text, warning, rewinds):
    return Result(text, finish_reason="content_filter", rewinds=rewinds, warnings=[warning])


EACH_SELECTOR = [case for name in SELECTIONS for case in cases_for(name, SELECTIONS[name])]

BANS = [
    Case("no rule", [CAT, DOG], Rules(), Result("I saw a cat. It ran.")),
    Case(
        "a word inside another stays",
        ["A| cat|egory|.", "A| dog|."],
        Rules().ban(words=["cat"]),
        Result("A category."),
    ),
    Case(
        "a substring inside a word",
        ["A| bobcat|.", "A| lynx|."],
        Rules().ban(substrings=["cat"]),
        Result("A lynx.", rewinds=1),
    ),
    Case(
        "a word in several tokens",
        ["A| c|a|t|.", "A| dog|."],
        Rules().ban(words=["cat"]),
        Result("A dog.", rewinds=1),
    ),
    Case(
        "a phrase keeps its innocent beginning",
        ["It| is| a| testament| to| hope|.", "It| is| a| sign| of| hope|."],
        Rules().ban(words=["a testament to"]),
        Result("It is a sign of hope.", rewinds=1),
        gap=0.5,
    ),
    Case(
        "the first word",
        ["Cat|.", "Dog|."],
        Rules().ban(words=["cat"]),
        Result("Dog.", rewinds=1),
    ),
    Case(
        "the last word",
        ["A| cat", "A| dog"],
        Rules().ban(words=["cat"]),
        Result("A dog", rewinds=1),
    ),
    Case(
        "a model that has nothing else to say",
        ["I|7"],
        Rules().ban(chars="7"),
        Result("I"),
        differs={
            "rewind": gave_up("I", "too_many_tries", rewinds=24),
            "redraw": gave_up("I", "too_many_tries", rewinds=8),  # that upstream may bill each
            "retry": gave_up("", "too_many_tries", rewinds=3),  # the open sentence is dropped
        },
    ),
    Case(
        "a soft phrase that the model insists on",
        [CAT],
        Rules().add(-30, words=["cat"]),
        Result("I saw a cat. It ran.", rewinds=ANY),
        differs={
            "retry": Result("I saw a cat. It ran.", rewinds=1, warnings=["soft_budget_spent"])
        },
    ),
    Case(
        "an exact entry spares another case",
        ["Cat|.", "Dog|."],
        Rules().ban(words=["cat"], exact=True),
        Result("Cat."),
    ),
    Case(
        "an accent is folded",
        ["A| CAFE|.", "A| bar|."],
        Rules().ban(words=["café"]),
        Result("A bar.", rewinds=1),
    ),
    Case(
        "fewer words than a run are no copy",
        ["The| cat|,| it| sat|.", "No|."],
        Rules().ban(copies=[SECRET], run=3),
        Result("The cat, it sat."),
    ),
]

ONLY = [
    Case(
        "only classes",
        [CAT.replace("cat", "猫"), DOG],
        Rules().only(classes=["Latin"]),
        Result("I saw a dog. It ran."),
        differs={PROXY: Result("I saw a dog. It ran.", rewinds=1)},  # each breach costs a rewind
    ),
    Case(
        "only chars",
        ["1|2|x|4", "1|2|3|4"],
        Rules().only(chars="1234"),
        Result("1234"),
        differs={PROXY: Result("1234", rewinds=1)},
    ),
    Case(
        "several only rules leave what all allow",
        ["1|9", "1|2"],
        Rules().only(classes=["digits"]).only(chars="12x"),
        Result("12"),
        differs={PROXY: Result("12", rewinds=1)},
    ),
]

BOOSTS = [
    Case(
        f"a positive bias on {name}",
        [CAT, DOG],
        rules,
        Result("I saw a dog. It ran."),
        differs={PROXY: Refusal("unsupported")},  # it needs the vocabulary
    )
    for name, rules in {
        "words": Rules().add(5, words=["dog"]),
        "substrings": Rules().scale(100, substrings=["dog"]),
        "chars": Rules().add(5, chars="g"),
    }.items()
]

REPLACEMENTS = [
    Case(
        "a value takes the capital of its match",
        ["Cat|!", "Fox|!"],
        Rules().replace("fox", words=["cat"]),
        Result("Fox!", rewinds=1),
    ),
    Case(
        "a mask is written as it was typed",
        ["CAT| and| Cat|!", "[pet]| and| Cat|!", "[pet]| and| [pet]|!"],
        Rules().replace("[pet]", words=["cat"]),
        Result("[pet] and [pet]!", rewinds=2),
    ),
    Case(
        "an article suits the value",
        ["I| saw| a| cat|.", "I| saw| an| owl|."],
        Rules().replace("owl", words=["cat"]),
        Result("I saw an owl.", rewinds=1),
    ),
    Case(
        "an empty value deletes",
        ["A| very| big| dog|.", "A| big| dog|."],
        Rules().replace("", words=["very"]),
        Result("A big dog.", rewinds=1),
    ),
    Case(
        "a mark is replaced without doubled spaces",
        ["Yes| —| no|.", "Yes|,| no|."],
        Rules().replace(", ", chars="—"),
        Result("Yes, no.", rewinds=1),
    ),
    Case(
        "each match is replaced",
        ["A| cat| met| my| cat|.", "A| fox| met| my| cat|.", "A| fox| met| my| fox|."],
        Rules().replace("fox", words=["cat"]),
        Result("A fox met my fox.", rewinds=2),
    ),
    Case(
        "a value is not replaced by its own rule",
        ["A| cat|.", "A| big| cat|."],
        Rules().replace("big cat", words=["cat"]),
        Result("A big cat.", rewinds=1),
    ),
    Case(
        "a value that would double a word is a ban",
        ["My| user| login|.", "My| user| name|."],
        Rules().replace("user", words=["login"]),
        Result("My user name.", rewinds=1),
        gap=0.5,
        # Without alternatives, it is not known that the model has something else to say.
        differs={("redraw", "retry"): Result("My user user.", rewinds=1)},
    ),
]

HALTS = [
    Case(
        "a halt with no value",
        [CAT, DOG],
        Rules().halt(words=["ran"]),
        Result("I saw a cat. It ", finish_reason="content_filter"),
    ),
    Case(
        "a halt at the first word",
        ["Cat|."],
        Rules().halt("[no]", words=["cat"]),
        Result("[no]", finish_reason="content_filter"),
    ),
    Case(
        "a ban comes before a halt",
        [CAT, DOG],
        Rules().halt("[no]", words=["cat"]).ban(words=["cat"]),
        Result("I saw a dog. It ran.", rewinds=1),
    ),
    Case(
        "a halt comes before a replacement",
        [CAT, FOX],
        Rules().replace("fox", words=["cat"]).halt("[no]", words=["cat"]),
        Result("I saw a [no]", finish_reason="content_filter"),
    ),
    Case(
        "a halt after a ban",
        [CAT, DOG],
        Rules().ban(words=["cat"]).halt("[no]", words=["ran"]),
        Result("I saw a dog. It [no]", finish_reason="content_filter", rewinds=1),
    ),
]

# The model nearly wants the required word. Only alternatives can show that it does.
FAVOURED = {
    "gap": 0.5,
    "result": Result("I saw a dog. It ran."),
    "differs": {
        "redraw": Result("I saw a cat. It ran. dog", warnings=["requirement_written_in"]),
        "retry": Result("I saw a cat. I saw a dog. It ran.", rewinds=1),  # one sentence was sent
    },
}
REQUIREMENTS = [
    Case(
        "a requirement that the model meets",
        [CAT, DOG],
        Rules().require(words=["owl", "cat"]),
        Result("I saw a cat. It ran."),
    ),
    Case("require words", [CAT, DOG], Rules().require(words=["dog"]), **FAVOURED),
    Case("require substrings", [CAT, DOG], Rules().require(substrings=["dog"]), **FAVOURED),
    Case(
        "require forms",
        [CAT, DOG],
        Rules().require(words=["run"], forms="en"),
        Result("I saw a cat. It ran."),
    ),
    Case(
        "a requirement that the model never meets",
        ["I| saw| it|."],
        Rules().require(words=["T-48"]),
        Result("I saw it. T-48", warnings=["requirement_written_in"]),
        options={"max_tokens": 12},
        differs={
            "local": Result("I saw it. T-48"),  # its logits favour the phrase once it may not end
            "retry": gave_up("I saw it.", "requirement_unmet", rewinds=3),
        },
    ),
    Case(
        "a halt waives a requirement",
        [CAT],
        Rules().require(words=["T-48"]).halt("[no]", words=["cat"]),
        Result("I saw a [no]", finish_reason="content_filter"),
    ),
]


@on_every_backend([*EACH_SELECTOR, *BANS, *ONLY, *BOOSTS, *REPLACEMENTS, *HALTS, *REQUIREMENTS])
def test_an_action(models, case, backend):
    models.check(case, backend)
