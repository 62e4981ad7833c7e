"""No control is dropped in silence."""

import pytest

from logitsmith import Rules
from logitsmith.rules.rules import rules_of

from support import user
from support.servers import CHAT, COMPLETE, serving_model


def warnings(server, **fields):
    reply = server.ok(COMPLETE, prompt=">", **fields)
    return [(warning["code"], warning["param"]) for warning in reply["logitsmith"]["warnings"]]


def test_nulls_and_empty_values_do_nothing(toy):
    inert = {
        "logit_bias": {},
        "response_format": {},
        "stop": [""],
        "tools": [],
        "tool_choice": "none",
    }
    inert |= dict.fromkeys(["n", "seed", "rules", "stream", "suffix", "stream_options", "top_p"])
    assert warnings(toy, best_of=1, user="me", **inert) == []
    assert toy.text(">", **inert) == "a cat."


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"tools": [{"type": "function"}]}, "tools", "not supported"),
        ({"tool_choice": "required"}, "tool_choice", "not supported"),
        ({"suffix": "x"}, "suffix", "not supported"),
        ({"best_of": 3, "n": 2}, "best_of", "not supported"),
        ({"logit_bais": {"5": 1}}, "logit_bais", "Did you mean logit_bias"),
        ({"badWords": ["a"]}, "badWords", "Did you mean bad_words"),
        ({"forbidden_words": ["a"]}, "forbidden_words", "ask for a ban"),
        ({"phraseBlacklist": ["a"]}, "phraseBlacklist", "ask for a ban"),
        ({"suppress_tokens": [5]}, "suppress_tokens", "ask for a ban"),
        ({"bad_words_ids": [5]}, "bad_words_ids", "lists of ids"),
        ({"bad_words_ids": [[97, 200]]}, "bad_words_ids", "does not spell"),
        ({"banned_regex": ["("]}, "banned_regex", "missing"),
        ({"allowed_token_ids": []}, "allowed_token_ids", "empty allow-list"),
        ({"rule_sets": ["../slop"]}, "rule_sets", "no set"),
        ({"rules": [{"action": "ban", "tokens": ["a cow"]}]}, "rules[0]", "splits into"),
        ({"prompt": []}, "prompt", "give a text"),
        ({"prompt": [9999]}, "prompt", "outside this vocabulary"),
        ({"prompt": "x" * 300}, "prompt", "do not fit the context"),
        ({"temperature": "hot"}, "temperature", "valid number"),
    ],
)
def test_refusals_name_the_field_and_come_before_a_stream(toy, fields, param, message):
    error = toy.refusal(COMPLETE, **{"prompt": ">", "stream": True, **fields})
    assert (error["param"], error["type"]) == (param, "invalid_request_error")
    assert message in error["message"]


@pytest.mark.parametrize(
    "messages",
    [[], "Hi", [{"role": "robot", "content": "a"}], user(None), user([{"type": "image_url"}])],
)
def test_bad_messages(toy, messages):
    assert toy.refusal(CHAT, messages=messages)["param"] == "messages"


def test_unknown_fields_warn_or_under_strict_are_refused(toy, scripted):
    assert warnings(toy, top_h=0.5, colour="red") == [("unknown_fields", "top_h")]
    with serving_model(scripted, strict=True) as strict:
        assert strict.refusal(COMPLETE, prompt=">", top_h=0.5)["code"] == "unknown_field"


@pytest.mark.parametrize("by_default", [False, True])
def test_a_repeatable_request_uses_no_earlier_cache(scripted, by_default):
    def read(path, **fields):
        before = scripted.engine.tokens_read
        server.ok(path, prompt="x" * 50, **fields)
        return scripted.engine.tokens_read - before

    with serving_model(scripted, repeatable=by_default) as server:
        for path, fields in ((COMPLETE, {"max_tokens": 1}), ("/v1/choose", {"options": ["."]})):
            assert read(path, **fields, repeatable=True) >= 50
            assert read(path, **fields, repeatable=False) < 9
            assert (read(path, **fields) >= 50) == by_default
            assert server.refusal(path, prompt="x", **fields, repeatable=7)["param"] == "repeatable"


def test_among_synonyms_the_canonical_name_wins(toy):
    assert toy.text(">", max_tokens=1, n_predict=3) == "a"
    assert warnings(toy, max_tokens=1, n_predict=3) == [("synonyms_disagree", "n_predict")]


def test_a_control_without_effect_warns(toy):
    assert warnings(toy, logit_bias=[[97, 5], [97, False]]) == [("overridden", "logit_bias")]


@pytest.mark.parametrize(
    "selector",
    [
        {"words": ["Paris, London"]},
        {"substrings": ["Paris\nLondon"]},
        {"words": ["Par*"]},
        {"regex": ["/paris/i"]},
        {"regex": ["\bParis\b"]},
        {"chars": "A-Z"},
        {"chars": "—, –"},
        {"chars": r"\n"},
        {"chars": "delve"},
        {"substrings": [".\n\n"]},
    ],
)
def test_another_tools_syntax_warns(toy, selector):
    assert warnings(toy, rules=[{"action": "ban", **selector}]) == [("read_literally", "rules[0]")]


def test_ordinary_phrases_do_not(toy):
    assert warnings(toy, bad_words=["maybe, just maybe", "well, well", "10,000", "f**k"]) == []
    meant = [{"action": "ban", "chars": "qz*—", "substrings": ["\nThe"], "exact": True}]
    assert warnings(toy, rules=meant, banned_strings=["\n\n"]) == []


def test_a_bias_that_misses_the_spaced_token_warns(server):
    assert warnings(server, max_tokens=1, logit_bias={"Paris": -100}) == [
        ("other_spelling", "logit_bias")
    ]
    assert warnings(server, max_tokens=1, logit_bias={"Paris": -100, " Paris": -100}) == []


def test_a_repeated_key_cannot_drop_a_ban(toy):
    response = toy.post(
        COMPLETE, content='{"prompt": ">", "bad_words": ["cat"], "bad_words": ["b"]}'
    )
    assert "'bad_words' twice" in response.json()["error"]["message"]


def test_no_request_can_lift_the_servers_bans(scripted):
    rules, sets = (
        rules_of(Rules().ban(words=["cat"])),
        {"dogs": rules_of(Rules().ban(words=["dog"]))},
    )
    with serving_model(scripted, rules=rules, rule_sets=sets) as server:
        lift = [{"action": "set", "value": 1000, "tokens": [" cat"]}]
        assert "cat" not in server.text(">", rules=lift, max_tokens=1)
        assert server.text(">") == "a dog."
        assert server.text(">", rule_sets=["dogs"]) == "a"
        decision = server.ok("/v1/choose", prompt=">", options=["a cat", "a dog"])
        assert decision["probabilities"] == {"a cat": 0, "a dog": 1}


def test_cached_rules_are_never_served_to_a_request_with_others(toy):
    for _ in range(2):
        assert toy.text(">", logit_bias={" cat": -9.5}) == "a cat."
        assert toy.text(">", logit_bias={" cat": -10.5}) == "a dog."
        for exact, text in ((True, "a cat."), (False, "a dog.")):
            assert (
                toy.text(">", rules=[{"action": "ban", "words": ["CAT"], "exact": exact}]) == text
            )


def test_a_wrong_route_points_to_the_right_one(toy):
    for path in ("/chat/completions", "/models/any"):
        assert "/v1" in toy.refusal(path, 404)["message"]
    for path in ("/slots", "/infill"):  # no base URL would help with these
        assert "/v1" not in toy.refusal(path, 404)["message"]
    wrong = toy.get(CHAT)
    assert (wrong.status_code, "takes POST" in wrong.text) == (405, True)
    assert [toy.head(path).status_code for path in ("/", "/health")] == [200, 200]


@pytest.mark.parametrize(
    "fields",
    [
        {"banned_regex": ["c[a-z]t"]},
        {"banned_phrases": ["A CAT"]},
        {"bad_words_ids": [[*b"cat"]]},
        {"bad_words_ids": [[258]]},
    ],
)
def test_the_bans_of_other_servers_are_enforced(toy, fields):
    assert "cat" not in toy.text(">", **fields)
    assert warnings(toy, **fields) == []


BANS = """bannedwords censored_words taboo_words unwanted_words blocked bad_ids suppress_ids
blocked_ids blockedKeywords badwordsids antislop_phrases exclude_token_ids word-blacklist"""


@pytest.mark.parametrize("name", BANS.split())
def test_an_unknown_field_that_asks_for_a_ban_is_refused(toy, name):
    for value in (["a"], "a", {"a": 1}):
        error = toy.refusal("/v1/completions", prompt=">", **{name: value})
        assert (error["param"], error["code"]) == (name, "unknown_field")


@pytest.mark.parametrize(
    "fields",
    [
        {"bandwidth": 5, "urban_mode": True, "block_size": 8, "forbidden_words": []},
        {"max_block_tokens": 64, "block_size_tokens": 16},
        {"exclude_stop_token": True, "exclude_input_tokens": True, "use_default_badwordsids": True},
        {"badge_ids": [1], "banner_terms": "a", "slope_pattern": "a", "block_terminator": "a"},
        {"blocked_domains": ["a"], "exclude_user_ids": [1], "exclude": ["usage"]},
    ],
)
def test_an_unknown_field_that_bans_nothing_is_only_a_warning(toy, fields):
    assert len(warnings(toy, **fields)) == 1


def test_tokenize_takes_prompt_and_wants_a_text(toy):
    assert toy.ok("/tokenize", prompt="ab")["tokens"] == [97, 98]
    assert toy.ok("/tokenize", content="")["tokens"] == []
    assert toy.ok("/tokenize", content="", prompt="b")["tokens"] == [98]
    assert toy.ok("/tokenize", content="a", prompt="")["tokens"] == [97]
    assert "content, or as prompt" in toy.refusal("/tokenize", text="ab")["message"]
