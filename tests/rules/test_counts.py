"""`count`, `at`, `finish` and the reply's own copies, without a model."""

import random

import pytest

from logitsmith import RequestError, Rules, Vocabulary
from logitsmith.checking.finders.repeats import Repeats
from logitsmith.checking.goals.goals import faults_in
from logitsmith.checking.match import Entry
from logitsmith.rules.compiled.goals import goals_for
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.rules import rules_of

from support.scripted import toy_vocabulary


def found(rules, text):
    return [(one.text, one.entry) for one in rules.violations(text)]


def test_an_excess_is_a_span_and_a_shortfall_an_empty_one_at_the_end():
    text = "One two three. Four five!\n\nSix! Seven!\n"
    assert found(Rules().count("words", max=5), text) == [("Six! Seven!", "at most 5 words")]
    assert found(Rules().count("words", max=2, per="sentence"), text) == [
        ("three.", "at most 2 words in each sentence")
    ]
    assert [v.start for v in Rules().count(chars="!", max=1).violations(text)] == [30, 37]
    assert [v.start for v in Rules().count(chars="!", max=1, per="line").violations(text)] == [37]
    (lack,) = Rules().count("paragraphs", min=3).violations(text)
    assert (lack.start, lack.end, lack.entry) == (len(text), len(text), "at least 3 paragraphs")
    assert not Rules().count("characters", max=len(text) - 1).finish().violations(text)
    assert found(Rules().count(words=["six"], min=1, per="paragraph"), text)


def test_matches_that_overlap_count_once():
    assert not Rules().count(substrings=["***"], min=2, max=2).violations("a ****** b")
    assert not Rules().count(regex=[r"\d+"], min=2, max=2).violations("123 and 45")
    assert Rules().count(detect=["link"], max=1).violations("See a.com and b.org.")


def test_beginnings_endings_and_patterns():
    rules = Rules().require(words=["dear"], at="start").require(regex=[r"\[\d\]"], at="end")
    assert not rules.violations(" Dear Al [1]\n")
    assert found(rules, "Dearest [1] dear") == [("", r"\[\d\]"), ("", "dear")]
    assert found(Rules().require(regex=[r"\d km"]), "Far.") == [("", r"\d km")]


def test_they_are_saved_as_they_were_given(tmp_path):
    listing = [
        {"action": "count", "unit": "words", "per": "sentence", "min": 0, "max": 20},
        {"action": "count", "substrings": ["!"], "max": 0},
        {"action": "require", "substrings": ["Bye"], "at": "end"},
        {"action": "finish"},
        {"action": "ban", "copies_of": ["reply"], "run": 8},
    ]
    Rules(listing).save(tmp_path / "rules.json")
    assert Rules.load(tmp_path / "rules.json").to_json() == listing


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"max": 3}, "either a unit"),
        ({"unit": "words", "words": ["a"], "max": 3}, "either a unit"),
        ({"unit": "words"}, "needs a min"),
        ({"unit": "word", "max": 3}, "Did you mean 'words'"),
        ({"unit": "words", "max": 2.5}, "whole number"),
        ({"unit": "words", "max": True}, "whole number"),
        ({"unit": "words", "max": 0}, "would be empty"),
        ({"unit": "words", "min": 4, "max": 3}, "above its max"),
        ({"unit": "lines", "per": "sentence", "max": 3}, "no lines to count"),
        ({"ids": [1], "max": 3}, "cannot select ids"),
        ({"action": "ban", "words": ["a"], "max": 3}, "max belongs to count"),
        ({"action": "finish", "words": ["a"]}, "cannot select words"),
    ],
)
def test_a_bad_rule_names_its_cause(fields, cause):
    with pytest.raises(RequestError, match=cause):
        Rules([{"action": "count", **fields}])


@pytest.mark.parametrize(
    "rules",
    [
        Rules().count("words", min=9).count("words", max=8),
        Rules().count("bullets", min=4).count("lines", max=3),
        Rules()
        .count("words", min=50)
        .count("sentences", max=2)
        .count("words", max=20, per="sentence"),
        Rules().count("words", max=2).require(substrings=["Kind regards, Al"], at="end"),
        Rules().count(substrings=["!"], max=0).require(substrings=["Hi!"]),
        Rules().count(words=["cat"], min=2).ban(words=["cat"]),
        Rules().require(words=["Hi"], at="start").require(words=["Dear"], at="start"),
    ],
)
def test_bounds_that_plainly_cannot_all_hold(rules):
    with pytest.raises(RequestError) as raised:
        goals_for(rules_of(rules))
    assert raised.value.code == "conflicting_rules"


def test_bounds_that_just_can():
    rules = Rules().count("words", min=40).count("sentences", max=2)
    assert len(goals_for(rules_of(rules.count("words", max=20, per="sentence")))) == 3


def test_a_conflict_does_not_show_the_servers_bound():
    servers = rules_of(Rules().count("words", max=37)).as_servers()
    with pytest.raises(RequestError, match="at least 50 words") as raised:
        goals_for(RuleSet.join(servers, rules_of(Rules().count("words", min=50))))
    assert "37" not in str(raised.value)


def test_no_advice_to_a_model_quotes_the_servers_bans_or_patterns():
    rules = Rules().count(words=["zebra", "quagga"], max=0).require(regex=["OKAPI-.."])
    rules = rules.count(regex=["GNU-.."], min=2).require(regex=["ELAND-.."], at="start")
    faults = faults_in("A zebra.", goals_for(rules_of(rules).as_servers())).all()
    assert len(faults) == 4
    told = " ".join(fault.advice + fault.notice.message for fault in faults)
    assert not any(name in told for name in ("quagga", "OKAPI", "GNU", "ELAND"))


def test_explain_says_what_they_do_and_an_export_what_it_loses():
    compiled = Rules().count(chars="!", min=1, max=2).finish().compile(Vocabulary(toy_vocabulary()))
    count, finish = (one["notes"] for one in compiled.explain())
    assert count == ["The answer has 1 to 2 of '!'. A match beyond that is banned."]
    assert "whole sentence" in finish[0]
    export = compiled.export("llama.cpp", allow_loss=True)
    assert len(export.losses) == 2
    assert not export.fields.get("logit_bias")


def test_a_repeat_is_found_in_prose_alone_unless_a_scope_says_otherwise():
    loops = Rules().ban(copies_of=["reply"], run=3)
    assert found(loops, "1. So it goes\n2. SO, it **goes** on")[0][0] == "SO, it **goes"
    assert found(loops, "我们回家吃饭。我们回家吃饭。")[0][0] == "我们回家吃饭"
    table = "| a b c |\n| a b c |\n\n`x y z` and `x y z`"
    assert not found(loops, table)
    assert len(found(Rules().ban(copies_of=["reply"], run=3, scope=["answer"]), table)) == 2


@pytest.mark.parametrize("seed", range(20))
def test_the_index_of_one_text_follows_its_rewinds_and_holds_enough(seed):
    rng = random.Random(seed)
    repeats = Repeats(3, Entry("a repeat", "copies_of"))
    index = repeats.for_one_text()
    text = ""
    holds = {0: 0}  # by the text's length
    for _ in range(120):
        if rng.random() < 0.2:
            text = text[: rng.choice([length for length in holds if length <= len(text)][-6:])]
            holds = {length: hold for length, hold in holds.items() if length <= len(text)}
        start = holds[len(text)]
        seen = {match.start for match in repeats.scan(text, 0).matches}
        text += rng.choice([" a", " b", "a", " 1", ". ", "好", " c"])
        scan = index.scan(text, start)
        assert scan == repeats.scan(text, start), text
        assert all(m.start >= start for m in repeats.scan(text, 0).matches if m.start not in seen)
        holds[len(text)] = scan.hold
