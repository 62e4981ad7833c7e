"""What compiled rules do to logits."""

import math
import weakref

import numpy as np
import pytest

from logitsmith import RequestError, Rules, Vocabulary
from logitsmith.decoding.logits import biases
from logitsmith.rules.compiled.character_filter import utf8_filter
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.compiled.token_rules import TokenRules
from logitsmith.rules.fields import rules_from_fields
from logitsmith.rules.json_form import fields_of
from logitsmith.rules.rules import rules_of

from support import GPT2, PARIS
from support.scripted import END, toy_vocabulary
from support.sources import real_vocabulary

TOY = toy_vocabulary(
    " cat", "cat", " Cat", "dog", "—", "猫猫", b"\xe2\x80", b"\x94a", b"a\xff", " ca"
)
BANNED = -math.inf


def changes(rules, vocabulary=TOY, generated=(), pending=b"", base=1.0):
    """The logits that the rules change, by their tokens' bytes."""

    def run(rules):
        tokens = Constraints(rules_of(rules), vocabulary).tokens
        raw, logits, at_once = np.full((3, len(vocabulary)), base, np.float32)
        biases.add_biases(tokens, raw, logits, generated, pending)
        logits[~biases.unbanned(tokens, pending)] = BANNED
        biases.add_biases(tokens, raw, at_once, generated, pending, with_bans=True)
        assert pending or np.array_equal(logits, at_once)
        return logits

    free, ruled = run(Rules()), run(rules)
    return {vocabulary.pieces[i]: round(float(ruled[i]), 3) for i in np.flatnonzero(free != ruled)}


def left(rules):
    return {TOY.pieces[i] for i in np.flatnonzero(Constraints(rules_of(rules), TOY).tokens.mask)}


def texts(vocabulary, rules):
    return [token["text"] for token in rules.compile(Vocabulary(vocabulary)).explain()[0]["tokens"]]


def test_selectors():
    assert changes(Rules().ban(ids=[97])) == {b"a": BANNED}
    assert changes(Rules().ban(tokens=[" cat", "<end>"])) == {b" cat": BANNED, b"<end>": BANNED}
    assert changes(Rules().ban(pieces=["dog x"])) == {b"dog": BANNED, b"x": BANNED}
    assert changes(Rules().ban(pieces=[" "])) == {b" ": BANNED}
    assert changes(Rules().ban(token_regex=["^ c", "end"])) == {b" cat": BANNED, b" ca": BANNED}
    assert changes(Rules().ban(where=lambda token: token.text[1:] == "og")) == {b"dog": BANNED}


def test_tokens_selects_every_entry_with_those_bytes():
    llama = real_vocabulary("llama-spm")
    (explained,) = Rules().ban(tokens=["a"]).compile(Vocabulary(llama)).explain()
    assert [token["id"] for token in explained["tokens"]] == [100, 29874]


def test_pieces_has_no_bos_dummy_prefix_or_lone_space():
    llama = real_vocabulary("llama-spm")
    assert texts(llama, Rules().ban(pieces=["Hello"])) == ["Hello"]
    assert texts(llama, Rules().ban(pieces=[" 42"])) == ["2", "4"]


def test_a_text_that_is_no_token_shows_the_split(smol):
    with pytest.raises(RequestError, match=r"' banana' is one.*'ban', 'ana'.*words.*pieces"):
        Rules().ban(tokens=["banana"]).compile(Vocabulary(smol))


def test_an_error_gives_the_rules_place_in_a_sum():
    with pytest.raises(RequestError, match=r"^rules\[1\]"):
        (Rules().ban(words=["a"]) + Rules().ban(tokens=["zzz"])).compile(Vocabulary(TOY))


def test_set_comes_first_then_biases_then_bans():
    rules = Rules().add(2, tokens=["a", "b"]).set(9, tokens=["a"]).set(5, tokens=["a", "c"])
    assert changes(rules.scale(2, tokens=["a"])) == {b"a": 7.693, b"b": 3, b"c": 5}
    assert changes(Rules().ban(tokens=["a", "c"]) + rules) == {b"a": BANNED, b"b": 3, b"c": BANNED}


@pytest.mark.parametrize("base", [-3.0, 0.0, 3.0])
def test_scale_acts_on_odds_whatever_the_logits_sign(base):
    assert changes(Rules().scale(0.5, tokens=["a"]), base=base) == {b"a": round(base - 0.693, 3)}


def test_a_rule_counts_once_for_a_token():
    rule = Rules().add(
        2, ids=[100, 100], tokens=["d", "dog"], chars="dg", words=["dog"], exact=True
    )
    assert changes(rule) == {b"d": 3, b"g": 3, b"dog": 3}


def test_a_value_may_be_a_function_of_the_token():
    rules = Rules().add(lambda token: len(token.bytes), token_regex=["cat"])
    assert changes(rules) == {b" cat": 5, b"cat": 4}
    assert changes(Rules().scale(lambda token: math.e, tokens=["a"])) == {b"a": 2}
    assert changes(Rules().set(lambda token: token.id, tokens=["a"])) == {b"a": 97}
    with pytest.raises(RequestError, match="from -100 to 100"):
        Rules().add(lambda token: 500, tokens=["a"]).compile(Vocabulary(TOY))


def test_where_is_called_once_for_each_ordinary_token():
    calls = []
    rules = Rules().ban(where=lambda token: calls.append(token.id))
    assert rules.compile(Vocabulary(TOY)) is rules.compile(Vocabulary(TOY))
    rules.add(1, ids=[1]).compile(Vocabulary(TOY))
    assert calls == [token for token in range(len(TOY)) if token not in TOY.control_ids]


def test_a_failing_predicate_names_the_token():
    with pytest.raises(RequestError, match=r"ZeroDivisionError.*id=0") as refused:
        Rules().ban(where=lambda token: 1 / token.id).compile(Vocabulary(TOY))
    assert isinstance(refused.value.__cause__, ZeroDivisionError)


def test_only_unites_within_a_rule_and_intersects_across_rules():
    first = Rules().only(tokens=["dog"], chars="cat")
    assert left(first) == {b"dog", b"c", b"a", b"t", b"cat", b"<end>"}
    assert left(first.only(token_regex=["^[cd]"])) == {b"dog", b"c", b"cat", b"<end>"}


def test_character_rules_spare_the_end_token():
    assert b"<end>" in left(Rules().ban(chars="<ed"))


def test_a_lead_byte_stays_while_one_of_its_characters_does():
    unassigned = {b"\xf1", b"\xf2"}
    assert set(changes(Rules().ban(chars="—"))) - unassigned == {"—".encode()}
    assert left(Rules().only(chars="—")) == {"—".encode(), b"\xe2", b"\xe2\x80", b"<end>"}
    han = changes(Rules().ban(classes=["Han"]))
    assert set(han) - unassigned == {"猫猫".encode(), b"\xe5", b"\xe6", b"\xe7", b"\xe8", b"\xe9"}


def test_only_valid_utf8_is_ever_allowed():
    assert not left(Rules()) & {b"\x94", b"\x94a", b"a\xff", b"\xc0", b"\xf5"}

    def after(pending):
        return {TOY.pieces[token] for token in utf8_filter(TOY).continuations(pending).ids}

    def span(first, last):
        return {bytes([byte]) for byte in range(first, last + 1)}

    assert after(b"\xe2\x80") == span(0x80, 0xBF) | {b"\x94a"}
    assert after(b"\xe0") == span(0xA0, 0xBF)  # lower would be overlong
    assert after(b"\xed") == span(0x80, 0x9F)  # higher would be a surrogate
    assert after(b"\xf4") == span(0x80, 0x8F)


def test_a_character_bias_counts_once_for_a_token_that_holds_or_completes_one():
    assert changes(Rules().add(-3, chars="猫—")) == {"猫猫".encode(): -2, "—".encode(): -2}
    assert changes(Rules().add(2, chars="—a"), pending=b"\xe2\x80") == {b"\x94": 3, b"\x94a": 3}
    assert changes(Rules().scale(math.e, chars="—"), pending=b"\xe2\x81") == {}


def test_another_rule_on_the_same_token_does_not_cancel_it():
    vocabulary, han = toy_vocabulary(b" \xe5", b"\x94a"), Rules().add(-5, classes=["Han"])
    assert changes(han.add(1, chars=" "), vocabulary)[b" \xe5"] == 1 - 5 + 1
    assert changes(Rules().add(-5, classes=["Han"], chars=" "), vocabulary)[b" \xe5"] == 1 - 5
    dash = Rules().add(2, chars="—").add(1, chars="a")
    assert changes(dash, vocabulary, pending=b"\xe2\x80") == {b"\x94": 3, b"\x94a": 4}


def test_it_is_due_at_the_first_byte_that_leaves_no_other_character():
    han = Rules().add(2, classes=["Han"])
    assert changes(han)[b"\xe7"] == 3
    assert changes(han, pending=b"\xe7") == changes(han, pending=b"\xe7\x8c") == {}
    assert b"\xe4" not in changes(han)  # it can still become a hexagram, by B7
    continuations = {bytes([byte]) for byte in range(0x80, 0xC0)} | {b"\x94a"}
    assert set(changes(han, pending=b"\xe4")) == continuations - {b"\xb7", b"\x94a"}


def test_a_bias_for_emoji_spares_their_invisible_parts():
    rules = Rules().add(2, classes=["emoji"])
    assert changes(rules, pending=b"\xef\xb8") == {}  # U+FE0F
    assert changes(rules, pending=b"\xf0\x9f")[b"\xa6"] == 3


def test_a_phrase_is_boosted_token_by_token():
    rules = Rules().add(2, words=["cat 7"])
    first = {b" cat": 3, b"cat": 3, b" Cat": 3, b"C": 3}
    assert changes(rules) == first
    assert changes(rules, generated=TOY.encode("C")) == {b"a": 3}
    assert changes(rules, generated=TOY.encode("x cat")) == {}  # never a lone space
    assert changes(rules, generated=TOY.encode("x cat ")) == {b"7": 3}
    assert changes(rules, generated=TOY.encode("x cat 7")) == first
    year = Rules().add(2, substrings=["2025"], exact=True)
    assert changes(year, generated=TOY.encode("202")) == {b"5": 3}
    assert changes(year, generated=TOY.encode("2020")) == {b"2": 3}
    overlapping = Rules().add(2, substrings=["xyz", "yw"], exact=True)
    assert changes(overlapping, generated=TOY.encode("xy")) == {b"z": 3, b"w": 3}
    assert changes(Rules().scale(math.e**2, words=["7"])) == {b"7": 3}


def fields(vocabulary=TOY, client=None, **given):
    rules, notices = rules_from_fields(given, vocabulary, client)
    return changes(Rules._of(rules), vocabulary), [notice.code for notice in notices]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"logit_bias": {"97": 0.5, 98: -2}}, {b"a": 1.5, b"b": -1}),
        ({"logit_bias": {"97": False, "98": -100, "99": None}}, {b"a": BANNED, b"b": BANNED}),
        (
            {"logit_bias": [[97, 1], [97, 2], [" cat", False], ["4", 1]]},
            {b"a": 4, b" cat": BANNED, b"4": 2},
        ),
        ({"logit_bias": {"dog": 100, "52": 1}}, {b"dog": 101, b"4": 2}),
        ({"logit_bias": {"4": 1}, "logit_bias_type": "tokens"}, {b"4": 2}),
        ({"logit_bias": [[97, 100], [97, False]]}, {b"a": BANNED}),
        ({"custom_token_bans": "97, 98,"}, {b"a": BANNED, b"b": BANNED}),
        ({"custom_token_bans": [97], "banned_tokens": [98, "word"]}, {b"a": BANNED, b"b": BANNED}),
        ({"logit_bias": {}, "bad_words": [], "banned_strings": [""], "rules": []}, {}),
    ],
)
def test_fields_become_rules(given, expected):
    assert fields(**given) == (expected, [])


def test_list_fields_choose_their_selector():
    given = {
        "banned_tokens": ["a"],
        "bad_words": ["b"],
        "banned_strings": "c",
        "allowed_token_ids": [1],
    }
    assert [fields_of(rule) for rule in rules_from_fields(given, TOY)[0]] == [
        {"action": "only", "ids": [1]},
        {"action": "ban", "substrings": ["a"]},
        {"action": "ban", "words": ["b"]},
        {"action": "ban", "substrings": ["c"]},
    ]


def test_a_text_of_several_tokens_goes_to_its_pieces_with_a_warning():
    assert fields(logit_bias={"dog 5": 2}) == ({b"dog": 3, b"5": 3}, ["split_into_pieces"])


@pytest.mark.parametrize(
    "bias",
    [
        "abc",
        [[5]],
        {"5": "1"},
        {"5": True},
        {"5": 100.5},
        {"5": math.nan},
        {"": 1},
        [[1.5, 1]],
        {"-1": 1},
        {"9999": 1},
    ],
)
def test_bad_logit_bias(bias):
    with pytest.raises(RequestError) as refused:
        fields(logit_bias=bias)
    assert refused.value.param == "logit_bias"


def test_a_clients_ids_are_read_through_their_bytes(smol):
    gpt2 = real_vocabulary(GPT2)
    bias = {"15": 1, str(gpt2.encode(" Paris")[0]): False, "50256": 2}
    assert fields(smol, gpt2, logit_bias=bias) == (
        {b"0": 2, b" Paris": BANNED, b"<|im_end|>": 3},
        [],
    )
    (rule,), (notice,) = rules_from_fields(
        {"logit_bias": [[gpt2.encode(" 2016")[0], -100]]}, smol, gpt2
    )
    assert fields_of(rule) == {"action": "ban", "substrings": [" 2016"], "exact": True}
    assert notice.code == "split_into_pieces"


def test_explain_shows_tokens_and_spellings(smol):
    word, letters, only = (
        Rules()
        .ban(words=["paris"])
        .ban(chars="—")
        .only(classes=["digits"])
        .compile(Vocabulary(smol))
        .explain()
    )
    assert word["rule"] == {"action": "ban", "words": ["paris"]}
    assert {token["text"] for token in word["tokens"]} == {" Paris", "Paris"}
    spelt = {s["text"]: [token["id"] for token in s["tokens"]] for s in word["spellings"]}
    assert list(spelt) == [" paris", " Paris", "paris", "Paris"]
    assert spelt[" Paris"] == [PARIS]
    assert letters["token_count"] == sum("—" in token.text for token in smol)
    assert [token["text"] for token in only["tokens"]] == list("0123456789")
    assert "category" in [text.strip() for text in texts(smol, Rules().ban(substrings=["egory"]))]


@pytest.mark.parametrize(
    ("rules", "note"),
    [
        (Rules().ban(token_regex=["zzzzzz"]), "selects no token"),
        (Rules().add(5, ids=[PARIS]).ban(tokens=[" Paris"]), "A ban overrides it for ' Paris'"),
        (Rules().add(5, ids=[PARIS]).ban(words=["paris"]), "overrides it for ' Paris'"),
        (Rules().add(5, words=["café"]).only(classes=["ascii"]), "overrides it for 'café'"),
        (Rules().scale(0.5, words=["cat"]).ban(substrings=["at"]), "overrides it for 'cat'"),
        (Rules().ban(pieces=["Rumpelstiltskin"]), "common in other words"),
        (Rules().ban(substrings=["cat"]), "inside longer words"),
        (Rules().ban(words=["cat"]), "another engine masks"),
        (Rules().only(chars="🇫🇷"), "also allowed singly"),
        (Rules().add(5, classes=["Han"]).ban(classes=["Han"]), "A ban overrides it"),
        (Rules().add(5, chars="🦊"), "raises only the last"),
    ],
)
def test_explain_notes_likely_mistakes(smol, rules, note):
    assert note in " ".join(rules.compile(Vocabulary(smol)).explain()[0]["notes"])


def test_a_sound_rule_has_no_notes():
    rules = Rules().add(2, ids=[END, 97]).ban(chars="—<")
    assert [item["notes"] for item in rules.compile(Vocabulary(TOY)).explain()] == [[], []]


def test_compiled_rules_are_freed_without_the_cycle_collector():
    tokens = TokenRules(rules_of(Rules().only(chars="—a")), TOY)
    tokens.characters.continuations(b"\xe2")
    parts = weakref.ref(tokens), weakref.ref(tokens.characters)
    del tokens
    assert [part() for part in parts] == [None, None]
