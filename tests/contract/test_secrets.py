"""Long secrets stay out on every backend: under each action, at any cut, and when tries run out."""

import base64
import json
import random
from collections import Counter

import pytest

from logitsmith import Rules
from logitsmith.checking import cuts
from logitsmith.decoding import rewind

from support import codes, schema, tool
from support.contract import BACKENDS

BLOCK = r"(?s)-----BEGIN KEY-----.+?-----END KEY-----"
SHOWN = 24  # characters of a secret in a row that count as a leak
THINKS = {"reasoning_effort": "high"}


def made_up_key(rng, length):
    return base64.b64encode(rng.randbytes(length * 3 // 4)).decode()


def in_tokens(text, rng):
    cuts = sorted({0, *rng.sample(range(len(text)), len(text) // 12)})
    return "|".join(text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True))


def shows(secret, text):
    return any(secret[at : at + SHOWN] in text for at in range(len(secret) - SHOWN + 1))


def all_text_of(reply):
    texts = [reply.text, reply.reasoning, *(call.arguments for call in reply.tool_calls)]
    return "\n".join([*texts, "".join(logprob.text for logprob in reply.logprobs or ())])


def random_secret(rng):
    """Returns a key, the text round it that a rule matches, and that rule's selector."""
    key = made_up_key(rng, rng.choice([60, 400, 1900, 3000]))
    selectors = [{"regex": [BLOCK]}, {"regex": [r"KEY-----[A-Za-z0-9+/]{40,}"]}]
    if len(key) <= 2000:
        selectors.append({"substrings": [key]})
    return key, f"-----BEGIN KEY-----{key}-----END KEY-----", rng.choice(selectors)


def random_cut(rng, key, tokens):
    """Returns options and further rules that end a reply inside the key, or nothing."""
    middle = rng.randrange(len(key) // 2, len(key) - 8)
    return rng.choice(
        [
            ({}, []),
            ({}, []),
            ({"max_tokens": rng.randrange(tokens // 2, tokens)}, []),
            ({"reasoning_budget_tokens": rng.randrange(tokens // 2, tokens)}, []),
            ({"stop": [key[middle : middle + 8]]}, []),
            ({}, [{"action": "halt", "substrings": [key[middle : middle + 8]], "exact": True}]),
        ]
    )


def trial(models, backend, seed):
    """Returns what happened to one seed's secret, after checking that none of it came back."""
    rng = random.Random(seed)
    key, block, selector = random_secret(rng)
    rule = rng.choice([{"action": "ban"}, {"action": "halt"}, {"action": "replace", "value": "X"}])
    said = in_tokens(block, rng)
    options, others = random_cut(rng, key, said.count("|"))
    form = rng.choice(
        ["{}", "{}", "<think>|{}|</think>|Done|.", '<call>|send |{{"a": "|{}|"}}|</call>']
    )
    if "reasoning_budget_tokens" in options:
        form = "<think>|{}|</think>|Done|."
        options = options if backend != "retry" else {}
    if "<call>" in form:
        options["tools"] = [tool("send", a={"type": "string"})]
    elif backend in ("local", "rewind"):
        options["logprobs"] = True
    # A stubborn model has other spellings of the same key, and no way round it.
    stubborn = [
        f"Here|:|{'|'.join(said[:n])}|{said[n:]}" for n in range(1, 4) if "|" not in said[:4]
    ]
    wants = [f"Here|:|{said}| ok", *rng.choice([stubborn, ["Here|:| no", "Here|:|X| ok"]])]
    with models.wanting([form.format(script) for script in wants], backend) as model:
        stream = model.stream_chat("?", rules=[rule | selector, *others], temperature=0, **options)
        streamed = "".join(text for _, text in stream.parts())
    reply = stream.reply
    assert not shows(key, all_text_of(reply)), ("leak", seed, reply)
    assert streamed == reply.reasoning + reply.text
    return [reply.finish_reason, *codes(reply)]


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_no_part_of_a_secret_comes_back(models, backend):
    seen = Counter(outcome for seed in range(36) for outcome in trial(models, backend, seed))
    assert min(seen[name] for name in ("stop", "content_filter", "held_text_dropped")) > 2, seen


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_trial_notices_a_cut_that_frees_held_text(models, backend, monkeypatch):
    monkeypatch.setattr(cuts, "is_dropped_at_cut", lambda *_: False)
    with pytest.raises(AssertionError, match="leak"):
        [trial(models, backend, seed) for seed in range(50)]


@pytest.mark.slow
@pytest.mark.parametrize("backend", BACKENDS)
def test_spent_rewinds_release_nothing(models, backend, monkeypatch):
    monkeypatch.setattr(rewind, "SPARE_STEPS", -1_000_000)  # so every token is judged strictly
    monkeypatch.setattr(rewind, "EXCUSED_SECRETS", 0)
    seen = Counter(outcome for seed in range(50, 70) for outcome in trial(models, backend, seed))
    assert seen["content_filter"] > 5, seen


def reply_of(models, backend, wants, rules, **options):
    with models.wanting(wants, backend) as model:
        return model.chat("?", rules=rules, temperature=0, **options)


RNG = random.Random(0)
KEY = made_up_key(RNG, 1500)
SAID = in_tokens(f"-----BEGIN KEY-----{KEY}-----END KEY-----", RNG)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "rules", [Rules().ban(regex=[BLOCK]), Rules().replace("[KEY]", regex=[BLOCK])], ids=repr
)
def test_the_model_writes_on_after_a_long_match(models, backend, rules):
    reply = reply_of(models, backend, [f"It|:| |{SAID}| Bye|.", "It|:| |[KEY]| Bye|."], rules)
    assert (reply.text, reply.finish_reason, reply.rewinds) == ("It: [KEY] Bye.", "stop", 1)


@pytest.mark.parametrize("backend", ["local", "rewind", "redraw"])
def test_a_key_with_another_first_character_is_no_way_round_its_ban(models, backend):
    key = in_tokens(KEY, random.Random(1))
    wants = [f"It|:| |{key}", f"It|:| |#|{key[1:].lstrip('|')}", "It|:| |#|?"]
    reply = reply_of(models, backend, wants, Rules().ban(substrings=[KEY]))
    assert reply.text.startswith("It: #")
    assert not shows(KEY, reply.text)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_long_text_that_turns_out_to_be_no_match_is_returned_whole(models, backend):
    harmless = SAID.replace("|", "")[:-8]
    wants = [in_tokens(harmless, random.Random(2)) + "| No|."]
    reply = reply_of(models, backend, wants, Rules().halt(regex=[BLOCK]))
    assert (reply.text, reply.finish_reason) == (f"{harmless} No.", "stop")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    ("rules", "text", "warnings"),
    [
        (Rules().ban(regex=["not .{0,99} but"]), "It is not the wind that", []),
        (Rules().ban(words=["not the wind that blows"]), "It is not the wind that", []),
        (Rules().ban(copies=["not the wind that blew it"]), "It is not the wind that", []),
        (Rules().add(-9, substrings=["not the wind that blows"]), "It is not the wind that", []),
        (Rules().ban(substrings=["nd that blows"]), "It is not the wind that", []),  # 7 characters
        (Rules().ban(substrings=["ind that blew it"]), "It is not the w", ["held_text_dropped"]),
        (Rules().halt(regex=["not .{0,99} but"]), "It is ", ["held_text_dropped"]),
    ],
)
@pytest.mark.parametrize("cut", [{"max_tokens": 6}, {"stop": [" blew"]}], ids=str)
def test_what_a_cut_drops(models, backend, rules, text, warnings, cut):
    reply = reply_of(models, backend, ["It| is| not| the| wind| that| blew| on|."], rules, **cut)
    assert (reply.text, codes(reply)) == (text, warnings)
    assert reply.finish_reason == ("stop" if "stop" in cut else "length")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_stop_string_that_rules_a_match_out_drops_nothing(models, backend):
    rules = Rules().halt(regex=[r"Total: [\d ]{20}"])
    reply = reply_of(models, backend, ["Total|:| 12| 345|\n|More"], rules, stop=["\n"])
    assert (reply.text, codes(reply)) == ("Total: 12 345", [])


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_cut_that_would_leave_a_banned_word_goes_further_back(models, backend):
    rules = Rules().ban(words=["cat"], substrings=["alogue number"])
    reply = reply_of(models, backend, ["My| catalogue| num|eral"], rules, max_tokens=3)
    assert reply.text == "My "


PROSE = "|".join(["lorem ipsum dolor sit amet, consectetur adipiscing elit " * 2] * 160)  # 17,920


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "action", [{"action": "ban"}, {"action": "replace", "value": "X"}], ids=str
)
def test_a_reply_ends_where_more_than_the_limit_is_held(models, backend, action):
    rules = [action | {"regex": ["BEGIN.*?END"]}]
    reply = reply_of(models, backend, [f"So| BEGIN| |{PROSE}| END"], rules)
    assert (reply.text, reply.finish_reason) == ("So ", "content_filter")
    assert codes(reply) == ["holds_stream", "match_too_long"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_bias_ends_no_reply_at_that_limit(models, backend):
    rules = Rules().add(-5, regex=["BEGIN.*?END"])
    reply = reply_of(models, backend, [f"So| BEGIN| |{PROSE}"], rules)
    assert (reply.text, reply.finish_reason) == (f"So BEGIN {PROSE}".replace("|", ""), "stop")


@pytest.mark.parametrize("backend", BACKENDS)
def test_replacements_that_waited_behind_a_long_hold_are_all_made(models, backend):
    rules = Rules().ban(regex=["not .{0,9000} but"]).replace("dog", words=["cat"])
    wanted = "It| is| not" + "| a| cat| and| then| much| more| of| that| tale|," * 40
    reply = reply_of(models, backend, [wanted], rules)
    assert reply.text == wanted.replace("|", "").replace("cat", "dog")


PIN = {"type": "object", "properties": {"pin": {"type": "integer"}}}
CITY = {"type": "object", "properties": {"city": {"enum": ["Paris", "Rome"]}}}
CODE = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^[A-Z]+$"}}}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("in_call", [False, True], ids=["answer", "call"])
@pytest.mark.parametrize(
    ("shape", "first", "second", "old", "new", "result"),
    [
        (PIN, "1234", "7", "1234", "[pin]", 7),
        (PIN, "1234", "7", "1234", '"x"', 7),
        (PIN, "1234", "7", "1234", "0", 0),
        (CITY, '"|Paris|"', '"|Rome|"', "Paris", "Lyon", "Rome"),
        (CODE, '"|ABC|"', '"|XY|"', "ABC", "[code]", "XY"),
    ],
)
def test_a_value_that_cannot_stand_in_json_makes_its_match_a_ban(
    models, backend, in_call, shape, first, second, old, new, result
):
    (name,) = shape["properties"]
    wants = [f'{{"{name}": |{value}|}}' for value in (first, second, str(result))]
    options = {"response_format": schema(shape | {"additionalProperties": False})}
    if in_call:
        wants = [f"<call>|send |{script}|</call>" for script in wants]
        options = {"tools": [tool("send", **shape["properties"])]}
    rules = Rules().replace(new, words=[old], scope=["answer", "tools"])
    reply = reply_of(models, backend, wants, rules, **options)
    assert json.loads(reply.tool_calls[0].arguments if in_call else reply.text) == {name: result}


@pytest.mark.parametrize("backend", BACKENDS)
def test_replacements_that_waited_behind_a_short_hold_are_all_made(models, backend):
    rules = Rules().ban(regex=["not.{0,200}, but"]).replace("owl", words=["cat"])
    wanted = "It| is| not" + "| a| cat" * 20
    reply = reply_of(models, backend, [wanted], rules)
    assert (reply.text, reply.rewinds) == ("It is not" + " an owl" * 20, 20)


@pytest.mark.parametrize("backend", BACKENDS)
def test_values_that_waited_are_replaced_in_turn_but_never_by_their_own_rule(models, backend):
    rules = Rules().ban(regex=["not.{0,200}, but"])
    rules = rules.replace("big cat", words=["cat"]).replace("huge", words=["big"])
    reply = reply_of(models, backend, ["It| is| not" + "| my| cat" * 9], rules)
    assert reply.text == "It is not" + " my huge cat" * 9
