"""A selector that is one class and one row of the table works wherever a built-in one does."""

import re

import pytest

from logitsmith import RequestError, Rules
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.match import Match, Scan
from logitsmith.integrations.masking.masker import masker_for
from logitsmith.rules.options import Option
from logitsmith.rules.rules import rules_of
from logitsmith.rules.selectors.selector import FinderSelector
from logitsmith.rules.selectors.table import SELECTORS
from logitsmith.server.limits import Limits

from support import user
from support.contract import BACKENDS, Case, Result
from support.servers import CHAT, serving_model

CAT = "I| saw| a| c|at|.| It| ran|."
DOG = "I| saw| a| dog|.| It| ran|."
FOX = "I| saw| a| fox|.| It| hid|."


class InitialsFinder(Finder):
    def __init__(self, initials, shortest, entry):
        self._initials = initials
        self._shortest = shortest
        self._entry = entry

    def scan(self, text, start):
        hold = len(text)
        matches = []
        for word in re.compile(r"\b\w+").finditer(text, start):
            if not word[0].startswith(self._initials):
                continue
            may_grow = word.end() == len(text)
            if may_grow:
                hold = word.start()
            if len(word[0]) >= self._shortest:
                matches.append(Match(word.start(), word.end(), self._entry, not may_grow))
        return Scan(hold, matches)


class InitialsSelector(FinderSelector):
    """The words that begin with one of the entries, and have at least `shortest` letters."""

    name = "initials"
    noun = "initial"
    options = (Option("shortest", int, {"type": "integer"}, default=1),)

    def finder(self, rule):
        entry = self.entry_for(rule, "a word with such an initial")
        return InitialsFinder(rule.entries("initials"), rule.option("shortest", 1), entry)


@pytest.fixture(autouse=True)
def _with_the_row(monkeypatch):
    monkeypatch.setitem(SELECTORS, "initials", InitialsSelector())


# For each action, its value and the result.
SECOND_CHOICE = Result("I saw a dog. It ran.", rewinds=1)
OUTCOMES = {
    "ban": (None, SECOND_CHOICE),
    "add": (-30, SECOND_CHOICE),
    "scale": (1e-12, SECOND_CHOICE),
    "halt": ("[no]", Result("I saw a [no]", finish_reason="content_filter")),
    "replace": ("fox", Result("I saw a fox. It hid.", rewinds=1)),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("action", OUTCOMES)
def test_each_action_on_each_backend(models, action, backend):
    value, result = OUTCOMES[action]
    rules = Rules([{"action": action, "value": value, "initials": ["c"]}])
    differs = {}
    if action == "replace":
        differs["retry"] = Result("I saw a fox. It ran.", rewinds=1)  # edited afterwards
    models.check(Case(action, [CAT, DOG, FOX], rules, result, differs=differs), backend)


def test_violations_go_by_its_entries_and_its_option():
    text = "A cat, a camel and a dog"
    rules = Rules().ban(initials=["c"], words=["dog"])
    assert [found.text for found in rules.violations(text)] == ["cat", "camel", "dog"]
    rules = Rules().ban(initials=["c"], shortest=4)
    assert [found.text for found in rules.violations(text)] == ["camel"]


def test_it_is_saved_and_loaded(tmp_path, caplog):
    listing = [{"action": "ban", "initials": ["c", "d"], "shortest": 4}]
    path = tmp_path / "rules.json"
    Rules(listing).save(path)
    with caplog.at_level("INFO", "logitsmith"):
        assert Rules.load(path).to_json() == listing
    assert "bans 2 initials" in caplog.text


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"action": "ban", "initial": ["c"]}, "Did you mean 'initials'"),
        ({"action": "ban", "initials": [7]}, "initials holds strings"),
        ({"action": "ban", "words": ["a"], "shortest": 2}, "Give initials with it"),
        ({"action": "add", "value": 1, "initials": ["c"]}, "no spelling to boost"),
        ({"action": "only", "initials": ["c"]}, "only cannot select phrases"),
        ({"action": "set", "value": 1, "initials": ["c"]}, "tokens alone"),
        ({"action": "require", "initials": ["c"]}, "require cannot select initials"),
    ],
)
def test_mistakes_are_named(rule, message):
    with pytest.raises(RequestError, match=message):
        Rules([rule])


@pytest.mark.parametrize("backend", ["local", "rewind"])
def test_a_server_takes_it_limits_it_and_describes_it(models, backend):
    rule = {"action": "ban", "initials": ["c"]}
    asked = {"messages": user("?"), "temperature": 0}
    with (
        models.wanting([CAT, DOG], backend) as model,
        serving_model(model, limits=Limits(patterns=1)) as client,
    ):
        reply = client.ok(CHAT, rules=[rule], **asked)
        refusal = client.refusal(CHAT, rules=[rule, rule], **asked)
        explained = client.ok("/v1/rules/explain", rules=[rule])
        route = client.get("/openapi.json").json()["paths"][CHAT]["post"]
    assert reply["choices"][0]["message"]["content"] == "I saw a dog. It ran."
    assert refusal["code"] == "limit_exceeded"
    assert explained["rules"][0]["rule"] == rule
    body = route["requestBody"]["content"]["application/json"]["schema"]
    fields = body["properties"]["rules"]["items"]["properties"]
    assert fields["initials"] == {"type": "array", "items": {"type": "string"}}
    assert fields["shortest"] == {"type": "integer"}


def test_beside_a_rule_on_tokens_it_is_not_sent_upstream(models):
    rules = Rules().ban(ids=[7], initials=["c"])
    with models.wanting([CAT, DOG], "rewind") as model:
        assert model.chat("?", rules=rules, temperature=0).text == "I saw a dog. It ran."
        assert model.fake.bodies[0]["logit_bias"] == [[7, False]]


def test_a_processor_refuses_it_and_an_export_reports_it(models):
    rules = Rules().ban(initials=["c"])
    with models.wanting([CAT], "local") as model:
        exported = rules.compile(model.vocabulary).export("openai", allow_loss=True)
        with pytest.raises(RequestError, match="a processor does not look for initials"):
            masker_for(rules_of(rules), model._backend.vocabulary)
    assert [loss["code"] for loss in exported.losses] == ["initials"]
