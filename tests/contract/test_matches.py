"""A reply says which rules acted on it, on every backend."""

import pytest

from logitsmith import RuleMatches, Rules

from support import tool
from support.contract import BACKENDS

CAT_OR_DOG = ["a| cat|.", "a| dog|."]
CALL = '<call>|say |{"|text|":| "|cat|"}|</call>'


def said_with_masks(script):
    """The model goes on alike after each of two replacements."""
    return [script.replace("cat", "[pet]", count) for count in range(3)]


CASES = {
    "no match": (["a| dog|."], Rules().ban(words=["cat"]), []),
    "a word that only begins alike": (["a| cat|egory|."], Rules().ban(words=["cat"]), []),
    "ban": (
        CAT_OR_DOG,
        Rules().ban(words=["fox"]).ban(words=["cat"]),
        [RuleMatches("rules[1]", "ban", "answer", 1)],
    ),
    "each replacement counts": (
        said_with_masks("a| cat|,| a| cat|,| a| hen|."),
        Rules().replace("[pet]", words=["cat"], name="pets").halt(regex=["h.n"], name="birds"),
        [RuleMatches("pets", "replace", "answer", 2), RuleMatches("birds", "halt", "answer", 1)],
    ),
    "a bias that takes a phrase back": (
        CAT_OR_DOG,
        Rules().add(-50, regex=["c.t"], name="soft"),
        [RuleMatches("soft", "add", "answer", 1)],
    ),
    "a thought and a call": (
        said_with_masks(f"<think>|a| cat|.|</think>|{CALL}"),
        Rules().replace("[pet]", words=["cat"], name="pets"),
        [
            RuleMatches("pets", "replace", "reasoning", 1),
            RuleMatches("pets", "replace", "tools", 1),
        ],
    ),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("case", CASES)
def test_the_rules_that_acted(models, case, backend):
    scripts, rules, expected = CASES[case]
    options = {"rules": rules, "temperature": 0, "seed": 1}
    if "<call>" in scripts[0]:
        options["tools"] = [tool("say", text={"type": "string"})]
    with models.wanting(scripts, backend) as model:
        assert model.chat("?", **options).matches == expected


@pytest.mark.parametrize("backend", BACKENDS[1:])
def test_a_character_is_put_down_to_its_own_rule(models, backend):
    rules = Rules().ban(chars=";", name="semicolons").only(classes=["ascii"], name="plain")
    with models.wanting(["a| café|.", "a| bar|."], backend) as model:
        reply = model.chat("?", rules=rules, temperature=0, seed=1)
    assert reply.matches == [RuleMatches("plain", "only", "answer", 1)]


def test_a_real_model(model):
    rules = Rules().replace("[city]", words=["Paris"], name="cities")
    reply = model.complete(
        "The capital of France is", rules=rules, temperature=0, max_tokens=20, stop=["."]
    )
    assert reply.matches == [RuleMatches("cities", "replace", "answer", reply.text.count("[city]"))]
