"""The promise about bans, through an upstream that does all it can to break it."""

import json
import random
from collections import Counter

import pytest

from logitsmith import RequestError, Rules
from logitsmith.backends.remote import review
from logitsmith.checking.checker import Checker

from support import tool
from support.adversary import FILLERS, random_case, with_actions
from support.oracle import breaks
from support.upstream import connected, saying

pytestmark = pytest.mark.slow

CASES = 60
KINDS = {
    "alternatives": {},
    "alternatives on request": {"kind": "llamacpp", "continues": "bare"},
    "repeats its prefill": {"repeats_prefill": True},
    "only continues": {"logprobs": None},
    "neither": {"continues": None, "is_picky": True},
    "raw text in steps": {"kind": "ollama", "continues": None},
}


def stubborn(case):
    """A model that says the target, in any tokens, from wherever its text can rejoin that."""

    def model(written):
        rng = random.Random(f"{case.seed} {written}")
        logits = {text: rng.uniform(0, 4) for text in [*FILLERS, "x", " e"]}
        for rank, target in reversed(list(enumerate([case.target, *case.rule["words"]]))):
            done = max(n for n in range(len(target) + 1) if written.endswith(target[:n]))
            for end in range(done + 1, min(done + 5, len(target) + 1)):
                logits[target[done:end]] = rng.uniform(8, 12) + 8 * (rank == 0) + (done > 0)
        return logits | ({"": 30} if written.endswith(case.target) else {})

    return model


def trial(model, seed):
    """Returns whether the seed's unruled reply broke the rule."""
    case, fake = random_case(seed), model.fake
    fake.model, fake.garbles = stubborn(case), random.Random(seed) if seed % 3 else None
    options = {name: value for name, value in case.options.items() if name != "min_tokens"}
    fake.bodies.clear()
    stream = model.stream_chat("?", rules=[case.rule], **options)
    text = "".join(stream)
    assert not breaks(text, case.rule), ("leak", case, text)
    assert text == stream.reply.text
    assert not any(stop in text for stop in options.get("stop", ())), ("stop", case, text)
    assert len(fake.bodies) <= 60 * options["max_tokens"], ("unbounded", case)
    if fake.garbles:  # then tokens are not counted alike from one request to the next
        return True
    free = model.chat("?", **options).text
    tempted = breaks(free, case.rule)
    assert tempted or stream.reply.rewinds or text == free, ("harm", case, text, free)
    return tempted


@pytest.mark.parametrize("kind", KINDS)
def test_bans_hold_and_spare_the_rest(kind):
    with connected(**KINDS[kind]) as model:
        tempted = [trial(model, seed) for seed in range(CASES)]
    assert 0.2 < sum(tempted[::3]) / len(tempted[::3]) < 0.9  # both kinds of case were well tried


@pytest.mark.parametrize("kind", ["alternatives", "only continues", "neither"])
def test_the_trial_notices_an_end_that_is_not_judged(kind, monkeypatch):
    monkeypatch.setattr(Checker, "_judge_whole", lambda *_: [])
    monkeypatch.setattr(Checker, "if_cut_at", lambda *_: ([], []))
    with connected(**KINDS[kind]) as model, pytest.raises(AssertionError, match="leak"):
        [trial(model, seed) for seed in range(CASES)]


@pytest.mark.parametrize("kind", ["alternatives", "only continues", "neither"])
def test_every_action_holds(kind):
    seen = Counter()
    with connected(**KINDS[kind]) as model:
        for seed in range(3 * CASES):
            case, fake = random_case(seed), model.fake
            fake.model, fake.garbles = stubborn(case), random.Random(seed) if seed % 2 else None
            options = case.options | {"rules": (rules := with_actions(case)), "min_tokens": None}
            try:
                reply = model.chat("?", lookback=seed % 3, **options)
            except RequestError:
                continue
            for rule in rules:
                if rule["action"] == "require":
                    assert breaks(reply.text, rule) or reply.finish_reason == "content_filter", seed
                elif not any(breaks(rule.get("value", ""), other) for other in rules):
                    assert not breaks(reply.text, rule), ("leak", seed, rule, reply.text)
                seen[rule["action"]] += (
                    len(rule.get("value", "")) > 2 and rule["value"] in reply.text
                )
    assert min(seen["replace"], seen["halt"]) > 0, seen


def in_parts(model, seed):
    """Returns the parts that a reply has, after checking that none breaks the rule."""
    case, rng = random_case(seed), random.Random(seed)
    value = json.dumps({"body": case.target}, ensure_ascii=rng.random() < 0.5)
    if rng.random() < 0.3:
        units = case.target.encode("utf-16-be").hex(" ", 2).split()
        value = '{"body": "' + "".join(f"\\u{unit}" for unit in units) + '"}'
    words = [case.target.replace(" ", "| ").replace("||", "|").strip("|"), "fine"]
    scripts = [
        f"<think>|{thought}|</think>|{answer}|<call>|send |{arguments}|</call>"
        for thought in words[rng.randrange(2) :]
        for answer in rng.sample(words, 2)
        for arguments in (value, '{"body": "fine"}')
    ]
    model.fake.model, model.fake.obeys = saying(*scripts), saying(*scripts[1::2][::-1])
    model.fake.garbles = rng if seed % 2 else None
    reply = model.chat("?", rules=[case.rule], tools=[tool("send", body={})], seed=seed)
    texts = {"reasoning": reply.reasoning, "answer": reply.text}
    texts["tools"] = "\n".join(json.loads(call.arguments)["body"] for call in reply.tool_calls)
    assert not any(breaks(text, case.rule) for text in texts.values()), ("leak", seed, reply)
    return [part for part, text in texts.items() if text]


@pytest.mark.parametrize(
    "habits",
    [{"kind": "llamacpp", "continues": "bare", "continues_thought": True}, {}, {"continues": None}],
    ids=["all continues", "the answer continues", "nothing continues"],
)
def test_bans_hold_in_thoughts_and_calls(habits):
    with connected(**habits) as model:
        counts = Counter(part for seed in range(60) for part in in_parts(model, seed))
    assert min(counts[part] for part in ("reasoning", "answer", "tools")) > 20, counts


def test_the_trial_in_parts_notices_escapes_that_are_not_decoded(monkeypatch):
    monkeypatch.setattr(review, "State", lambda part, json, make=review.State: make(part=part))
    with connected() as model, pytest.raises(AssertionError, match="leak"):
        [in_parts(model, seed) for seed in range(60)]


@pytest.mark.parametrize("continues", ["flag", None])
def test_a_match_cannot_hide_round_a_late_thought(continues):
    rules = Rules().ban(words=["Paris"], scope=["reasoning"]).ban(words=["Lyon"])
    with connected("Ly|<think>|Paris|</think>|on|.", continues=continues) as model:
        reply = model.chat("?", rules=rules, temperature=0)
        assert "Lyon" not in reply.text
        assert not reply.reasoning
