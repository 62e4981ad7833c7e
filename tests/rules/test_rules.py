"""Writing, saving and checking rules, with no vocabulary."""

import json
import re

import numpy as np
import pytest

from logitsmith import RequestError, Rules


def found(text, **selectors):
    return [violation.text for violation in Rules().ban(**selectors).violations(text)]


@pytest.mark.parametrize(
    ("entry", "text", "spans"),
    [
        ("cat", "Cat. cat's category bobcat cats cat_ (CAT)", ["Cat", "cat", "cat", "CAT"]),
        ("C++", "C++17 ObjC++ c++", ["C++", "c++"]),
        (".NET", "ASP.NET .NETs", [".NET"]),
        ("42", "142 42 421 4.42", ["42", "42"]),
        ("Straße", "STRASSE straße strasses", ["STRASSE", "straße"]),
        ("stras", "straß", []),
        ("İzmir", "izmir IZMIR İZMİR i\u0307zmir", ["izmir", "IZMIR", "İZMİR", "i\u0307zmir"]),
        ("izmir", "İzmir", ["İzmir"]),
        ("ırmak", "IRMAK ırmak", ["IRMAK", "ırmak"]),
        ("café", "cafe cafe\u0301 CAFÉ cafés", ["cafe", "cafe\u0301", "CAFÉ"]),
        ("ano", "año an\u0303o ano\u0301 ano", ["ano"]),
        ("οδός", "ΟΔΟΣ οδός", ["ΟΔΟΣ", "οδός"]),
        ("мой", "мои МОЙ", ["МОЙ"]),
        ("Łódź", "Lodz", ["Lodz"]),
        ("Việt", "Vie\u0302\u0323t Viê\u0323t", ["Vie\u0302\u0323t", "Viê\u0323t"]),
        ("it's", "It’s its", ["It’s"]),
        ("“so”", 'a "so" b', ['"so"']),
        ("cutting-edge", "cutting\u2011edge", ["cutting\u2011edge"]),
        ("New York", "new\n\n york New\u00a0York NewYork", ["new\n\n york", "New\u00a0York"]),
        (" a  b ", "a b", ["a b"]),
        ("delve", "del\u200bve del\u00adve delve\u200bs", ["del\u200bve", "del\u00adve", "delve"]),
        ("猫", "我的猫很好", ["猫"]),
        ("Paris", "我爱Paris很多", ["Paris"]),
        ("แมว", "มีแมวดำ", ["แมว"]),
        ("か", "が か\u3099 か", ["か"]),
    ],
)
def test_words(entry, text, spans):
    assert found(text, words=[entry]) == spans


@pytest.mark.parametrize(
    ("entry", "text", "spans"),
    [
        ("cat", "bobCAT category", ["CAT", "cat"]),
        ("an", "añ an\u0303 ban", ["an"]),
        ("가", "각 가", ["가"]),
        (" a", "ba a", [" a"]),
        ("\n\n", "a b\nc\n\nd", ["\n\n"]),
        ("\u200b", "a\u200bb", ["\u200b"]),
    ],
)
def test_substrings(entry, text, spans):
    assert found(text, substrings=[entry]) == spans


def test_exact_turns_folding_off_and_keeps_edges():
    assert found("Café café cafe cafe\u0301 cafés", words=["café"], exact=True) == ["café"]
    assert found("a  b a b", substrings=["a b"], exact=True) == ["a b"]


def test_entries_that_contain_one_another_all_match():
    words = ["a", "a b", "a b c", "a bc", "b c", "ab"]
    assert found("a b c", words=words) == ["a", "a b", "a b c", "b c"]


def test_a_regex_is_taken_as_written():
    assert found("Very nice, very  nice", regex=[r"very\s+nice"]) == ["very  nice"]


@pytest.mark.parametrize(
    ("selectors", "text", "spans"),
    [
        ({"chars": "—x"}, "a—b–x", ["—", "x"]),
        ({"chars": "❤️"}, "❤ ❤️ ☺️", ["❤️"]),
        ({"chars": "🇫🇷"}, "🇫🇮 🇫🇷 🇬🇷", ["🇫🇷"]),
        ({"chars": "é"}, "e é e\u0301 É", ["é", "e\u0301"]),
        ({"chars": "e\u0301"}, "e é", ["é"]),
        ({"chars": "\r\n"}, "a\nb\r", ["\n", "\r"]),
        ({"classes": ["Han"]}, "猫。ね", ["猫"]),
        ({"classes": ["Cyrillic", "Nd"]}, "aя5٣", ["я", "5", "٣"]),
        ({"classes": ["digits"]}, "a5５", ["5", "５"]),
        ({"classes": ["emoji"]}, "1#*©®™\u200d 🦊🇫🏽\u20e3", ["🦊", "🇫", "🏽", "\u20e3"]),
    ],
)
def test_characters(selectors, text, spans):
    assert found(text, **selectors) == spans


def test_only():
    def outside(rules, text):
        return "".join(violation.text for violation in rules.violations(text))

    assert outside(Rules().only(classes=["Cyrillic"]), "да, 5 и\u0306 no 🦊") == "no🦊"
    assert outside(Rules().only(classes=["digits"], chars="."), "3.1 ٣") == " ٣"
    assert outside(Rules().only(chars="abc").only(chars="bcd"), "abcd") == "ad"


def test_a_violation_says_where_and_why():
    (violation,) = (
        Rules().ban(words=["delve"]).scale(0.1, words=["us"]).violations("Let us DELVE in")
    )
    assert (violation.start, violation.end, violation.entry) == (7, 12, "delve")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ("ban", "an object"),
        ({"action": "bann", "ids": [1]}, "Did you mean 'ban'"),
        ({"action": ["ban"], "ids": [1]}, "unknown action"),
        ({"action": "ban"}, "say what to ban"),
        ({"action": "ban", "wrods": ["a"]}, "Did you mean 'words'"),
        ({"action": "ban", "value": 1, "ids": [1]}, "takes no value"),
        ({"action": "ban", "ids": ["1"]}, "whole numbers"),
        ({"action": "ban", "ids": [True]}, "whole numbers"),
        ({"action": "ban", "words": [42]}, "holds strings"),
        ({"action": "ban", "words": {"a": 1}}, "must be a list"),
        ({"action": "ban", "words": ["a", " "]}, "blank entry"),
        ({"action": "ban", "words": ["\ud800"]}, "lone surrogate"),
        ({"action": "ban", "words": ["a"], "exact": "yes"}, "true or false"),
        ({"action": "ban", "where": "lambda t: True"}, "Python function"),
        ({"action": "ban", "classes": ["Klingon"]}, "unknown class"),
        ({"action": "ban", "classes": ["L}|\\p{N"]}, "unknown class"),
        ({"action": "ban", "regex": ["("]}, "not a valid pattern"),
        ({"action": "ban", "regex": ["a*"]}, "matches empty"),
        ({"action": "ban", "regex": [r"\b"]}, "matches empty"),
        ({"action": "ban", "regex": ["(?=foo)"]}, "matches empty"),
        ({"action": "ban", "regex": [r"a\B"]}, "still growing"),
        ({"action": "ban", "regex": ["(?r)ab"]}, "still growing"),
        ({"action": "ban", "regex": ["a{16385}"]}, "repeat counts"),
        ({"action": "ban", "regex": ["(?:(a{2,200})b){200}"]}, "repeat counts"),
        ({"action": "ban", "token_regex": ["((a{999}){999}){999}"]}, "repeat counts"),
        ({"action": "ban", "regex": ["(?x) a{ 999 }"]}, "without comments"),
        ({"action": "only", "words": ["a"]}, "use choose"),
        ({"action": "only", "ids": []}, "empty allow-list"),
        ({"action": "add", "ids": [1]}, "from -100 to 100"),
        ({"action": "add", "value": 101, "ids": [1]}, "from -100 to 100"),
        ({"action": "add", "value": float("nan"), "ids": [1]}, "from -100 to 100"),
        ({"action": "add", "value": 1, "regex": ["a"]}, "no spelling to boost"),
        ({"action": "scale", "value": 2, "regex": ["a"]}, "no spelling to boost"),
        ({"action": "scale", "value": 0, "ids": [1]}, "above 0"),
        ({"action": "set", "value": 0, "chars": "a"}, "tokens alone"),
        ({"action": "set", "value": 0, "words": ["a"]}, "tokens alone"),
    ],
)
def test_bad_rules_name_their_place_and_cause(rule, message):
    with pytest.raises(RequestError, match=re.escape(message)) as refused:
        Rules([{"action": "ban", "ids": [0]}, rule])
    assert refused.value.param == "rules[1]"


@pytest.mark.parametrize(
    "pattern", [r"a{200}b{200}", r"(a{16}){16}", r"(a{20})b{20}", r"[{]\\B\{999}"]
)
def test_patterns_within_the_bounds_pass(pattern):
    assert len(Rules().ban(regex=[pattern])) == 1


def test_rules_are_immutable_values():
    first = Rules().ban(words="delve")
    both = first.add(np.float32(2.5), ids=np.array([1, 2]))
    assert len(first) == 1
    assert both == first + Rules([{"action": "add", "value": 2.5, "ids": [1, 2]}])
    assert len({both, first, Rules().ban(words=(word for word in ["delve"]))}) == 2
    assert first.ban(words=[]) == first


def test_saved_rules_load_again(tmp_path):
    listing = [
        {"action": "ban", "chars": "—", "classes": ["Han"], "words": ["delve"], "exact": True},
        {"action": "only", "classes": ["ascii"]},
        {"action": "ban", "chars": "\ufeff\ufffd\u2028"},
        {"action": "add", "value": 2.5, "tokens": [" Yes"], "pieces": ["a"], "token_regex": ["b"]},
        {"action": "scale", "value": 0.1, "substrings": ["shim"], "regex": ["a+b"]},
        {"action": "set", "value": 0, "ids": [42]},
    ]
    Rules(listing).save(path := tmp_path / "rules.json")
    assert json.loads(path.read_bytes()) == {"version": 3, "rules": listing}
    assert Rules.load(path) == Rules(listing)


def test_saving_writes_through_a_link_and_keeps_the_mode(tmp_path):
    target, link = tmp_path / "real.json", tmp_path / "link.json"
    link.symlink_to(target.name)
    Rules().ban(words=["old"]).save(link)
    for mode in (0o600, 0o664):
        target.chmod(mode)
        (rules := Rules().ban(words=[f"new{mode}"])).save(link)
        assert link.is_symlink()
        assert (Rules.load(target), target.stat().st_mode & 0o777) == (rules, mode)


def test_a_function_cannot_be_saved_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "rules.json").write_text("old")
    with pytest.raises(RequestError, match="Python function"):
        Rules().ban(where=bool).save(path)
    assert path.read_text() == "old"


@pytest.mark.parametrize("given", [("a", "b"), (["a", "b"],)])
def test_texts_without_a_selector_are_shown_their_place(given):
    with pytest.raises(RequestError, match=r"such as words=\['a', 'b'\]"):
        Rules().ban(*given)


def test_no_argument_is_dropped_or_left_to_a_type_error():
    assert Rules(Rules().ban(chars="a")) == Rules().ban(chars="a")
    for mistake, message in (
        (lambda: Rules().ban(words=["a"], value=3), "takes no value"),
        (lambda: Rules().ban(words=["a"], action="only"), "action is ban"),
        (lambda: Rules.load(None), "a file's path"),
    ):
        with pytest.raises(RequestError, match=message):
            mistake()


def test_a_repr_shows_the_calls():
    rules = Rules().add(2, ids=[1], chars="x", classes=["Han"], words=["a"]).ban(words=["b"])
    assert repr(rules) == (
        "Rules().add(2.0, ids=[1], chars='x', classes=['Han'], words=['a']).ban(words=['b'])"
    )
    assert repr(sum([rules] * 5, Rules())).endswith(" and 4 more")
