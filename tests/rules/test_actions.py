"""replace, halt, require, copies and forms, up to the point where a decoder takes over."""

import json
import pickle
import re
import sys

import numpy as np
import pytest

from logitsmith import RequestError, Rules, Vocabulary
from logitsmith.checking.editing.capitals import value_for
from logitsmith.checking.goals.goals import before_answer
from logitsmith.cli.rule_options import RuleOptions
from logitsmith.integrations.masking.masker import Masker
from logitsmith.integrations.vllm import xargs
from logitsmith.rules.compiled import forms
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.reports.warnings import warnings_for
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.rules import rules_of

from support.scripted import toy_vocabulary

TOY = toy_vocabulary("cat", "cats", "dog", "—")
CAT, CATS, DOG, DASH = range(258, 262)
NONE = Rules()
SECRET = "Our door opens when the night guard whistles twice."
NEW = [
    {"action": "replace", "value": "sign in", "words": ["log in"], "chars": "—"},
    {"action": "halt", "regex": ["a+b"]},
    {"action": "require", "words": ["refund"], "substrings": ["repay"], "exact": True},
    {"action": "ban", "copies": [SECRET]},
    {"action": "scale", "value": 0.5, "copies_of": ["assistant"], "run": 4},
    {"action": "ban", "words": ["delve"], "forms": "en"},
]


def compiled(request=NONE, server=NONE, messages=()):
    rules = RuleSet.join(rules_of(server).as_servers(), rules_of(request))
    return Constraints(rules.with_messages(messages), TOY)


def effects(constraints, text):
    matches = sorted(
        constraints.matcher.scan(text).matches, key=lambda m: m.entry.effect.precedence
    )
    return [(text[m.start : m.end], m.entry.effect.kind, m.entry.effect.value) for m in matches]


def spans(rules, text, part="answer"):
    return [violation.text for violation in rules.violations(text, part)]


@pytest.mark.parametrize("rule", NEW, ids=str)
def test_each_is_saved_and_comes_back(rule, tmp_path):
    (rules := Rules([rule])).save(path := tmp_path / "rules.json")
    assert json.loads(path.read_bytes()) == {"version": 3, "rules": [rule]}
    assert Rules.load(path) == pickle.loads(pickle.dumps(rules)) == eval(repr(rules)) == rules


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"action": "replace", "words": ["a"]}, "is a text"),
        ({"action": "halt", "words": ["a"], "value": 1}, "is a text"),
        ({"action": "halt", "words": ["a"], "value": "\ud800"}, "is a text"),
        ({"action": "halt", "words": ["a"], "value": "a" * 2001}, "the most is 2,000"),
        ({"action": "replace", "value": "a", "ids": [1]}, "replace cannot select ids"),
        ({"action": "replace", "value": "a", "copies": ["a"]}, "replace cannot select copies"),
        ({"action": "halt", "tokens": ["a"]}, "halt cannot select tokens"),
        ({"action": "require", "chars": "a"}, "Use words, substrings, regex"),
        ({"action": "require", "words": ["a"], "value": 1}, "takes no value"),
        ({"action": "require", "words": ["a"], "scope": ["tools"]}, "the answer alone"),
        ({"action": "only", "copies": ["a"]}, "only cannot select phrases"),
        ({"action": "add", "value": 1, "copies_of": ["user"]}, "cannot be boosted"),
        ({"action": "ban", "copies_of": ["sytem"]}, "Did you mean 'system'"),
        ({"action": "ban", "copies": ["a"], "exact": True}, "never exact"),
        *(({"action": "ban", "copies": ["a"], "run": n}, "2 to 24") for n in (1, 25, 4.0, "4")),
        ({"action": "ban", "words": ["a"], "run": 4}, "Give copies or copies_of"),
        ({"action": "ban", "substrings": ["a"], "forms": "en"}, "Give words"),
        *(({"action": "ban", "words": ["a"], "forms": f}, "code of") for f in (True, "English")),
    ],
)
def test_bad_rules_name_their_place_and_cause(rule, message):
    with pytest.raises(RequestError, match=re.escape(message)) as refused:
        Rules([rule])
    assert refused.value.param == "rules[0]"


def test_default_scopes():
    rules = Rules().replace("[x]", words=["a"]).halt(words=["b"]).require(words=["c"])
    assert spans(rules, "a b") == ["a", "b", ""]
    assert spans(rules, "a b", "reasoning") == spans(rules, "a b", "tools") == ["a", "b"]
    rewording = Rules().replace("x", words=["a"])
    assert [spans(rewording, "a", part) for part in ("reasoning", "tools")] == [["a"], []]
    narrowed = Constraints(rules_of(rules).with_scope(("reasoning",)), TOY)
    assert [len(narrowed.in_part(part).goals) for part in ("reasoning", "answer")] == [0, 1]


@pytest.mark.parametrize(
    ("matched", "value", "written"),
    [
        ("log in", "sign IN", "sign IN"),
        ("Log in", "sign in", "Sign in"),
        ("LOG IN", "sign in", "SIGN IN"),
        ("I", "we all", "We all"),
        ("“Login", " “émile”", " “Émile”"),
        ("Second", "2nd", "2nd"),
        ("4K", "huge", "huge"),
        ("—", ", and", ", and"),
        ("Very", "", ""),
    ],
)
def test_a_replacement_takes_the_capitals_of_its_match(matched, value, written):
    text = f"so {matched} then"
    (violation,) = Rules().replace(value, substrings=[matched.lower()]).violations(text)
    assert violation.replacement.strip() == written.strip()
    (match,) = compiled(Rules().halt(value, substrings=[matched])).matcher.scan(matched).matches
    assert value_for(match.entry, matched, "") == value


def test_a_value_that_goes_on_with_a_sentence_gets_no_capital():
    (violation,) = Rules().replace(", and", substrings=["&"]).violations("Go. & then")
    assert violation.replacement == ", and"


def test_a_text_that_is_its_own_replacement_breaks_no_rule():
    assert spans(Rules().replace("GitHub", words=["github"]), "GitHub Github") == ["Github"]


def test_one_text_goes_to_the_server_and_then_to_ban_halt_and_replace():
    ranked = [
        (True, Rules().halt("1", words=["cat"])),
        (True, Rules().replace("[2]", words=["cat"])),
        (False, Rules().ban(words=["cat"])),
        (False, Rules().halt("4", words=["cat"])),
        (False, Rules().replace("[5]", words=["cat"])),
        (True, Rules().scale(0.5, words=["cat"], scope=["answer"])),
    ]
    winners = [("halt", "1"), ("replace", "[2]"), ("ban", ""), ("halt", "4"), ("replace", "[5]")]
    for first, winner in enumerate([*winners, ("thin", "")]):
        for rest in (ranked[first:], ranked[first:][::-1]):
            sides = (sum((r for own, r in rest if own == side), NONE) for side in (False, True))
            assert effects(compiled(*sides), "cat") == [("cat", *winner)]


def test_characters_are_matched_and_not_masked():
    rules = Rules().replace(", ", chars="—🇫🇷").replace("#", classes=["Nd"]).halt("!", chars="7")
    constraints = compiled(rules)
    assert constraints.tokens.mask.tolist() == compiled().tokens.mask.tolist()
    assert not constraints.tokens.bias.any()
    assert not constraints.has_bans
    assert sorted(effects(constraints, "a—1 7🇫🇷")) == [
        ("1", "replace", "#"),
        ("7", "halt", "!"),
        ("—", "replace", ", "),
        ("🇫🇷", "replace", ", "),
    ]
    matcher = compiled(Rules().halt(chars="—")).matcher
    hold, (match,) = matcher.scan("—a—", 1)
    assert matcher
    assert (hold, match.start, match.certain, match.entry[:2]) == (3, 2, True, ("—", "chars"))


DOG_FOR_CAT = Rules().replace("a dog", words=["cat"])


@pytest.mark.parametrize(
    ("own", "server"),
    [
        (DOG_FOR_CAT.ban(words=["dog"]), NONE),
        (DOG_FOR_CAT.ban(regex=["d.g"]), NONE),
        (DOG_FOR_CAT.ban(words=["dogs"], forms="en"), NONE),
        (DOG_FOR_CAT.only(classes=["digits"]), NONE),
        (DOG_FOR_CAT.ban(words=["dog"], scope="tools"), NONE),
        (DOG_FOR_CAT, Rules().replace("fox", words=["dog"])),
        (DOG_FOR_CAT, Rules().halt(chars="g")),
        (Rules().halt("a dog", words=["cat"]), Rules().ban(words=["dog"])),
        (Rules().ban(words=["dog"]), DOG_FOR_CAT.replace("fox", words=["dog"])),
    ],
)
def test_a_value_that_is_kept_out_is_refused(own, server):
    value = "'a dog'" if any(rule.writes() for rule in rules_of(own)) else r"\[withheld\]"
    with pytest.raises(RequestError, match=f"its value {value} cannot be written") as refused:
        compiled(own, server)
    assert (refused.value.param, refused.value.code) == ("rules[0]", "conflicting_rules")


def test_a_conflict_with_the_servers_value_blames_the_request():
    with pytest.raises(RequestError) as refused:
        compiled(Rules().ban(ids=[1]).ban(words=["dog"]), DOG_FOR_CAT)
    assert refused.value.param == "rules[1]"


def test_a_token_that_is_replaced_can_still_begin_a_reply():
    compiled(DOG_FOR_CAT.only(ids=[CAT])).check_first_token(TOY.ordinary_or_end, is_last=True)


def test_a_value_that_can_stand_somewhere_is_taken():
    compiled(NONE, DOG_FOR_CAT.replace("fox", words=["dog"]))
    compiled(DOG_FOR_CAT.replace("fox", words=["dog"]).ban(regex=["^a dog"]).add(-5, words=["dog"]))
    compiled(Rules().replace("fox", words=["dog"]), DOG_FOR_CAT)
    compiled(
        Rules().replace("dog", words=["cat"], scope="answer").ban(words=["dog"], scope="tools")
    )


def test_requirements_are_apart_from_what_is_kept_out():
    rules = Rules().require(words=["cat"], substrings=["og"]).require(words=["sleep"], forms="en")
    constraints = compiled(rules)
    first, second = before_answer(constraints.goals).debts(0)
    assert first.phrases == ("cat", "og")
    assert (second.phrases[0], "slept" in second.phrases) == ("sleep", True)
    assert [(m.start, m.end) for m in first.matcher.scan("cats, Cat, dogs").matches] == [
        (6, 9),
        (12, 14),
    ]
    assert not any([constraints.matcher, constraints.tokens.selected, constraints.has_bans])
    (missing,) = rules.violations("Dogs.")
    assert (missing.start, missing.end, missing.text, missing.entry) == (5, 5, "", "sleep")
    assert not rules.violations("The cat slept.")


@pytest.mark.parametrize(
    "other",
    [
        Rules().ban(words=["CAT"]),
        Rules().ban(regex=["(?i)c.t"]),
        Rules().only(classes=["digits"]),
        Rules().halt(substrings=["at"]),
        Rules().replace("dog", words=["cat"]),
    ],
    ids=repr,
)
def test_a_required_phrase_that_cannot_be_said(other):
    with pytest.raises(RequestError, match="the required 'cat' cannot be written"):
        compiled(Rules().require(words=["cat"]) + other)
    constraints = compiled(Rules().require(words=["cat", "42"]) + other)
    assert before_answer(constraints.goals).debts(0)[0].phrases == ("42",)


def test_a_required_phrase_with_a_spelling_left_is_taken():
    compiled(Rules().require(words=["cat"]).ban(words=["cat"], exact=True))
    compiled(Rules().require(substrings=["cat"]).ban(words=["cat"]))
    compiled(Rules().require(words=["cat"]).ban(words=["cat"], scope="reasoning"))


def test_a_long_copy_is_one_violation():
    text = "Well:\n1. our DOOR\n2. **opens** when\n3. the night guard sings. Our door opens."
    assert spans(Rules().ban(copies=[SECRET]), text) == [text[9 : text.index(" sings")]]
    assert len(spans(Rules().halt(copies=[SECRET], run=3), text)) == 2
    assert not spans(Rules().ban(copies=[SECRET], run=8), text)


def test_copies_of_takes_the_messages_with_its_roles():
    messages = [{"role": "system", "content": SECRET}, {"role": "user", "content": "say it all"}]
    messages += [{"role": "assistant", "content": None}]
    rules = Rules().halt("No.", copies_of=["developer", "assistant"], run=3)
    found = effects(compiled(rules, messages=messages), "say it all: our door opens")
    assert found == [("our door opens", "halt", "No.")]
    for unresolved in (lambda: rules.violations("a"), lambda: Constraints(rules_of(rules), TOY)):
        with pytest.raises(RequestError, match=r"rules\[0\]: copies_of needs the messages"):
            unresolved()


def test_messages_do_not_cost_other_rules_their_indexes():
    words = Rules().ban(words=[f"word{n}" for n in range(2000)])
    assert rules_of(words).with_messages([{"role": "user", "content": "a"}]) is rules_of(words)
    server = Rules([*words.to_json(), {"action": "ban", "copies_of": ["user"], "words": ["x"]}])
    first, second = (compiled(NONE, server, [{"role": "user", "content": c}]) for c in "ab")
    assert [rule.messages for rule in second.rules] == [None, (("user", "b", ""),)]
    assert first.rules.parts[0] is second.rules.parts[0]
    assert first.matcher.phrases == second.matcher.phrases


@pytest.mark.parametrize(
    ("word", "text", "found"),
    [
        ("go", "Went, goes, going, goat", ["Went", "goes", "going"]),
        ("Shimmering", "shimmer, shimmered", ["shimmer", "shimmered"]),
        ("log in", "logged in, logs in, log out", ["logged in", "logs in"]),
        ("saw", "sees, sawed", ["sees", "sawed"]),
        ("zzyzx", "zzyzx zzyzxs", ["zzyzx"]),
    ],
)
def test_forms(word, text, found):
    assert spans(Rules().ban(words=[word], forms="en"), text) == found


def test_every_target_gets_the_forms():
    rules = Rules().ban(words=["cat"], forms="en")
    logits, made = np.zeros(len(TOY), np.float32), rules.compile(Vocabulary(TOY))
    Masker(rules_of(rules), TOY).apply(logits, [])
    assert logits[[CAT, CATS, DOG]].tolist() == [-np.inf, -np.inf, 0]
    assert made.export("openai", allow_loss=True).fields["logit_bias"].keys() == {"258", "259"}
    (explanation,) = made.explain()
    assert explanation["rule"] == rules.to_json()[0]
    assert "cats" in explanation["forms"]
    assert "cat" not in explanation["forms"]
    boosted = compiled(Rules().add(2, words=["cat"], forms="en"))
    assert boosted.tokens.bias[[CATS, DOG]].tolist() == [2, 0]


def test_forms_that_cannot_be_had_are_refused(monkeypatch):
    with pytest.raises(RequestError, match=r"rules\[0\]: there are no forms for 'xx'.* en,"):
        compiled(Rules().ban(words=["a"], forms="xx"))
    with pytest.raises(RequestError, match="pass 5,000,000 characters"):
        compiled(Rules().ban(words=["be " * 600], forms="en"))
    monkeypatch.setitem(sys.modules, "simplemma.strategies", None)
    monkeypatch.setattr(forms, "_load", forms._load.__wrapped__)
    with pytest.raises(RequestError, match=re.escape("pip install 'logitsmith[forms]'")):
        compiled(Rules().ban(words=["a"], forms="en"))


def test_rules_that_do_less_than_they_say_are_warned_of():
    rules = Rules().ban(copies=["swordfish", "my code word", SECRET]).require(words=["cat", "dog"])
    notices = warnings_for(compiled(rules.ban(words=["cat"])), TOY.ordinary_or_end)
    assert [(n.code, n.param) for n in notices] == [
        ("selects_nothing", "rules[0]"),
        ("overridden", "rules[1]"),
    ]
    assert notices[0].message.startswith("rules[0]: 1 of its texts cannot be copied")
    rules = Rules().ban(words=["zzyzx"], forms="en").halt(copies_of=["system"])
    first, second = (" ".join(e["notes"]) for e in rules.compile(Vocabulary(TOY)).explain())
    assert "None of its words has other forms" in first
    assert "messages from 'system'" in second


def test_a_processor_bans_what_it_cannot_replace_and_says_so(caplog):
    rules = Rules().replace(", ", chars="—").halt(words=["cat"])
    logits = np.zeros(len(TOY), np.float32)
    Masker(rules_of(rules), TOY).apply(logits, [])
    assert logits[[CAT, DOG, DASH]].tolist() == [-np.inf, 0, -np.inf]
    xargs(rules)
    assert caplog.text.count("only ban what they select ('rules[0]', 'rules[1]')") == 2


@pytest.mark.parametrize("rule", NEW[2:5], ids=str)
def test_a_processor_refuses_the_rest(rule):
    for use in (xargs, lambda rules: Masker(rules_of(rules), TOY)):
        with pytest.raises(RequestError, match=r"rules\[0\]: a processor .* own engine"):
            use(Rules([rule]))


def test_an_export_reports_each():
    rules = Rules().replace(", ", chars="—").halt(words=["cat"]).require(words=["dog"])
    rules = rules.ban(copies=[SECRET]).ban(copies_of=["user"])
    export = rules.compile(Vocabulary(TOY)).export("vllm", allow_loss=True)
    assert export.fields == {"logit_bias": {"258": -100, "261": -100}, "bad_words": ["cat", "Cat"]}
    codes = {loss["rule"]: loss["code"] for loss in export.losses}
    assert codes == {0: "replace", 1: "halt", 2: "require", 3: "copies", 4: "copies"}


def test_the_options_of_the_command_line():
    options = {"replace": ["log in=a=b", "very="], "require": ["x", "y"], "ban_regex": ["a+"]}
    expected = Rules().ban(regex=["a+"])
    for old, new in (("log in", "a=b"), ("very", "")):
        expected = expected.replace(new, words=[old], forms="en")
    expected = expected.require(words=["x"], forms="en").require(words=["y"], forms="en")
    assert RuleOptions(**options, forms="en").gather() == expected
    for bad, message in (
        ({"replace": ["cat"]}, "as OLD=NEW"),
        ({"ban_regex": ["("]}, "--ban-regex: "),
        ({"ban_chars": ["a"], "forms": "en"}, "--forms: no rule has words"),
        ({"ban": ["a"], "forms": "English"}, "--forms: forms is the code"),
    ):
        with pytest.raises(RequestError, match=message):
            RuleOptions(**bad).gather()
