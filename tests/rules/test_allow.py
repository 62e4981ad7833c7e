"""What `allow` and `allow_from` spare, and which targets refuse them."""

import random

import pytest

from logitsmith import RequestError, Rules, Vocabulary
from logitsmith.checking.checker import Checker
from logitsmith.integrations.masking.maskable import as_maskable
from logitsmith.rules.compiled.text_rules import matcher_for
from logitsmith.rules.masking import masked
from logitsmith.rules.rules import rules_of

from support import SMOL

TERMS = 'We refund **unopened** goods within 30 days, if they\'re marked "new". Ask us.\nThanks.'


def found(text, source=None, **fields):
    messages = None if source is None else [{"role": "system", "content": source}]
    rules = Rules().ban(**fields)
    return [violation.text for violation in rules.violations(text, messages=messages)]


@pytest.mark.parametrize(
    ("fields", "text", "left"),
    [
        ({"words": ["apple"], "allow": ["apple pie"]}, "APPLE *pie*, apple piece", ["apple"]),
        ({"words": ["apple"], "allow": ["Big Apple"]}, "the big apple, a Apple", ["Apple"]),
        ({"substrings": ["ass"], "allow": ["class"]}, "classes, ASS", ["ASS"]),
        (
            {"regex": [r"\d{4}"], "allow": ["in 2026"]},
            "in 2026, by 2026, in 2027",
            ["2026", "2027"],
        ),
        ({"words": ["Go"], "allow": ["Go team"], "exact": True}, "Go team, Go Team", ["Go"]),
        ({"words": ["go"], "forms": "en", "allow": ["went home"]}, "went home, goes", ["goes"]),
    ],
)
def test_a_match_is_spared_inside_an_allowed_text(fields, text, left):
    assert found(text, **fields) == left


def test_one_rule_allows_nothing_for_another():
    spared = Rules().ban(words=["apple"], allow=["apple pie"])
    masking = Rules().replace("[x]", words=["apple"])
    for rules in (spared + masking, masking + spared):
        assert [one.replacement for one in rules.violations("apple pie")] == ["[x]"]


def test_a_stream_spares_what_the_whole_text_does():
    rules = Rules().ban(words=["a", "b a"], substrings=["cc"], allow=["a b", "c a", "b a c", "ccb"])
    matcher = matcher_for(rules_of(rules))
    chance = random.Random(0)
    for _ in range(300):
        text = "".join(chance.choices(["a", "b", "c", " ", " "], k=12))
        checker = Checker({"answer": matcher})
        pieces = [*text, ""]
        verdicts = [checker.consume(piece.encode(), is_last=not piece) for piece in pieces]
        streamed = {(match.start, match.end) for verdict in verdicts for match in verdict.matches}
        assert streamed == {(one.start, one.end) for one in rules.violations(text)}, text


@pytest.mark.parametrize(
    ("name", "allowed", "spared", "kept_out"),
    [
        ("email", "Write to Help@Acme.com.", "help@ACME.com", "bob@acme.com"),
        ("email", "acme.com", "bob@eu.acme.com", "bob@notacme.com"),
        ("phone", "+1 (202) 555 0134", "202-555-0134", "202-555-0135"),
        ("phone", "020 7946 0958", "+44 20 7946 0958", "+44 20 7946 0959"),
        ("phone", "4673 3951", "Call 46733951", "Call 46733952"),
        ("card", "4111111111111111", "4111-1111-1111-1111", "5555 5555 5555 4444"),
        ("iban", "de89370400440532013000", "DE89 3704 0044 0532 0130 00", "BE68539007547034"),
        ("ip", "2001:0db8:0:0:0:0:0:1", "2001:db8::1", "2001:db8::2"),
        ("ssn", "219099999", "219-09-9999", "219-09-9998"),
        ("secret", "q7Lm2Xw9Rt4Zk8", "token: q7Lm2Xw9Rt4Zk8", "token: q7Lm2Xw9Rt4Zk9"),
        ("link", "acme.com", "HTTPS://Help.Acme.com:443/a?b", "https://acme.com.other.org"),
        ("link", "*.acme.com", "mailto:me@acme.com", "https://other.org/acme.com"),
        ("link", "acme.com", "[a](//acme.com)", "[a](https://acme.com@other.org)"),
        ("link", "acme.com", "www.acme.com", r"[a](https://other.org\.acme.com)"),
        ("link", "acme.com", "acme.com/a", "https://other.org#.acme.com"),
        ("link", "acme.com", "acme.com/b", '<a href="https://acme.com&#64;other.org">'),
        ("link", "acme.com", "acme.com/c", '<img src="https://acme.com>@other.zip/a">'),
        ("link", "https://acme.com/a_b#c", r"www.acme.com/a\_b/", "https://acme.com/A_b"),
        ("link", "https://acme.com", "http://acme.com/", "https://acme.com/a"),
        ("number", "€1,200.50", "1.200,5", "1200"),
        ("number", "1,200", "1 200", "1.2"),
        ("number", "Install v2.5.1", "v2.5.1", "v2.5.2"),
        ("number", "within thirty-one days", "31", "30"),
    ],
)
def test_a_value_is_spared_however_it_is_spelt(name, allowed, spared, kept_out):
    assert found(spared, detect=[name])
    assert not found(spared, detect=[name], allow=[allowed])
    assert found(kept_out, detect=[name], allow=[allowed])


@pytest.mark.parametrize(
    "text",
    [
        '<img srcset="https://acme.com/a.png 1x, https://HOST/b.png 2x">',
        '<img srcset="https://acme.com/a.png,//HOST/b.png 2x">',
        'Set src="https://acme.com/a and then see HOST/x for more',
        "[a](<https://acme.com/a ![x](https://HOST/x.png)",
        "[a](https://acme.com/a![x](https://HOST/x.png)",
        "[a](mailto:me@acme.com?bcc=me%40HOST&subject=Hi)",
        "https://acme.com/maps/@40.7,74.0/data?q=a.org,b.org and wss://api.HOST/live",
        r'{"url": "https:\/\/HOST\/a"}',
    ],
)
def test_an_allowed_domain_spares_no_other_link_beside_its_own(text):
    assert found(text.replace("HOST", "other.org"), detect=["link"], allow=["acme.com"])
    assert not found(text.replace("HOST", "acme.com"), detect=["link"], allow=["acme.com"])


@pytest.mark.parametrize(
    ("quotation", "is_verbatim"),
    [
        ("we refund unopened\n goods.", True),
        ("Within 30 days, if they’re marked 'new'", True),
        ("We refund … within 30 days [...] Ask us", True),
        ("...goods within 30 days...", True),
        ("We refund opened goods", False),
        ("We refund Unopened goods", False),
        ("fund unopened goods within", False),
        ("refund unopened goods with", False),
        ("30 days if they're marked", False),
        ("within 30 days … We refund", False),
    ],
)
def test_a_quotation_is_spared_word_for_word(quotation, is_verbatim):
    left = found(f"It says “{quotation}”", TERMS, detect=["quotation"], allow_from=["system"])
    assert left == ([] if is_verbatim else [quotation])


def test_allow_from_reads_only_its_roles_and_decodes_json():
    messages = [
        {"role": "developer", "content": "See a.org and the Kit."},
        {"role": "user", "content": "Is it b.org, or the bag?"},
        {
            "role": "tool",
            "tool_call_id": "1",
            "content": '{"url": "https:\\/\\/c.org\\/caf\\u00e9"}',
        },
    ]
    rules = Rules().ban(detect=["link"], words=["kit", "bag", "th"], allow_from=["system", "tool"])
    text = "a.org a.org/x b.org c.org/café kit bag th"
    left = [one.text for one in rules.violations(text, messages=messages)]
    assert left == ["a.org/x", "b.org", "bag", "th"]


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"words": ["a"], "except": ["a b"]}, "use allow"),
        ({"words": ["a"], "allow": [" "]}, "blank entry"),
        ({"words": ["a"], "allow": [1]}, "list of strings"),
        ({"words": ["a"], "allow_from": ["tools"]}, "Did you mean 'tool'"),
        ({"chars": "a", "allow": ["a b"]}, "Give words or substrings or regex or detect"),
        ({"chars": "a", "words": ["b"], "allow": ["a b"]}, "under chars"),
        ({"action": "add", "value": 2, "words": ["a"], "allow": ["a b"]}, "negative bias"),
        ({"action": "require", "words": ["a"], "allow": ["a b"]}, "negative bias"),
        ({"action": "add", "value": 2, "detect": ["link"]}, "no spelling to boost"),
        ({"detect": ["emails"]}, "Did you mean 'email'"),
        ({"detect": [len]}, "Detector"),
        ({"words": len}, "Detector"),
        ({"regex": [len]}, "Detector"),
        ({"detect": [{"name": "k", "pattern": "a", "group": 1}]}, "no group 1"),
        ({"detect": [{"name": "k", "regex": "a"}]}, "no field 'regex'"),
    ],
)
def test_a_mistake_is_refused_with_its_fix(fields, advice):
    with pytest.raises(RequestError, match=advice):
        Rules([{"action": "ban", **fields}])


def test_allow_from_needs_a_chat():
    with pytest.raises(RequestError, match="under allow"):
        found("a.org", detect=["link"], allow_from=["tool"])


def test_rules_are_saved_as_they_were_given():
    listing = [{"action": "ban", "detect": ["link"], "allow": ["a.org"], "allow_from": ["tool"]}]
    assert Rules(listing).to_json() == listing


@pytest.mark.parametrize(
    ("fields", "loss"),
    [({"detect": ["email"]}, "detect"), ({"words": ["apple"], "allow": ["apple pie"]}, "allow")],
)
def test_processors_refuse_and_exports_report(fields, loss):
    rules = Rules().ban(**fields)
    with pytest.raises(RequestError, match="processor cannot"):
        as_maskable(rules_of(rules))
    compiled = rules.compile(Vocabulary.load(SMOL))
    assert loss in [one["code"] for one in compiled.export("openai", allow_loss=True).losses]


def test_explain_says_what_is_found_and_spared():
    rules = Rules().ban(detect=["email"], allow=["acme.com"], allow_from=["user"])
    (explanation,) = rules.compile(Vocabulary.load(SMOL)).explain()
    assert explanation["notes"] == [
        "'email' finds email addresses.",
        "It spares 'acme.com'.",
        "It spares what each chat's messages from 'user' hold.",
    ]


def test_an_upstreams_error_keeps_its_numbers_and_allowed_links():
    rules = rules_of(Rules().ban(detect=["email", "number", "link"], allow=["acme.com"]))
    error = "429 for ada@example.org, see https://acme.com/limits"
    assert masked(error, rules) == "429 for [withheld], see https://acme.com/limits"
