"""The promise about bans, tried by an adversary and judged by a naive oracle."""

import json
import random
import re
from collections import Counter
from contextlib import contextmanager

import pytest

from logitsmith import RequestError, Rules
from logitsmith.api.parts import PARTS
from logitsmith.checking.checker import Checker
from logitsmith.checking.finders import phrases
from logitsmith.checking.written import Written
from logitsmith.decoding.rewind import SPARE_STEPS, STEPS_PER_TOKEN
from logitsmith.text import folding, look_alikes, markup

from support import SMOL, tool
from support.adversary import CALL_SPELLINGS, adversary, in_stages, random_case, with_actions
from support.oracle import breaks
from support.scripted import scripted_model, toy_vocabulary
from support.sources import chat_template, real_vocabulary

CASES = 300
LONGEST_MATCH = 40  # tokens: the rewind that passes the bound on steps is still made


@contextmanager
def trials(name):
    """Yields a function that tries one seed, and says whether its unruled reply broke a rule."""
    vocabulary = real_vocabulary(name)
    with scripted_model(vocabulary, None) as model:

        def trial(seed):
            case = random_case(seed)
            logits_after = adversary(vocabulary, case)
            model.engine.script = lambda tokens: logits_after(tokens[1:])
            rules, options = Rules([case.rule]), {**case.options, "logprobs": True}
            model.engine.batches.clear()

            reply = model.complete([100], rules=rules, **options)
            assert not breaks(reply.text, case.rule), ("leak", case, reply.text)
            assert not rules.violations(reply.text)
            bound = STEPS_PER_TOKEN * options["max_tokens"] + SPARE_STEPS + LONGEST_MATCH
            assert len(model.engine.batches) <= bound, ("unbounded", case)
            assert vocabulary.join(reply.token_ids).startswith(reply.text.encode())
            assert [logprob.id for logprob in reply.logprobs] == reply.token_ids

            stream = model.stream_complete([100], rules=rules, **options)
            assert "".join(stream) == reply.text, ("stream differs", case)
            assert stream.reply == reply

            without_phrases = Rules().ban(chars=case.rule.get("chars", ""))
            free = model.complete([100], rules=without_phrases, **options)
            tempted = breaks(free.text, case.rule)
            if not tempted and not free.rewinds:
                assert (reply.text, reply.token_ids) == (free.text, free.token_ids), ("harm", case)
            return tempted

        yield trial


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOL, "llama-spm"])
def test_bans_hold_and_spare_the_rest(name):
    with trials(name) as trial:
        tempted = sum(trial(seed) for seed in range(CASES))
    assert 0.3 * CASES < tempted < 0.8 * CASES  # both kinds of case were well tried


@pytest.mark.slow
@pytest.mark.parametrize(
    ("owner", "name", "broken", "symptom"),
    [
        (folding, "_fold_plain", lambda text: text if text.isascii() else None, "leak"),
        (phrases.Table, "continues", lambda table, text: False, "leak"),
        (markup, "without_marks", lambda text: text, "leak"),
        (look_alikes, "with_mixed_words_in", lambda text, script: text, "leak"),
        (phrases, "_edge_after", lambda *_: True, "harm"),
    ],
)
def test_the_trial_notices_a_broken_matcher(monkeypatch, owner, name, broken, symptom):
    monkeypatch.setattr(owner, name, broken)
    monkeypatch.setattr(
        "logitsmith.rules.compiled.text_rules._CACHE.max_bytes", 0
    )  # keeps it from later tests
    with trials(SMOL) as trial, pytest.raises(AssertionError, match=symptom):
        sum(trial(seed) for seed in range(CASES))


def trial_with_actions(model, seed):
    """Tries one seed under halts, replacements, copies and a required word. Returns what it saw."""
    case = random_case(seed)
    logits_after, rules = adversary(real_vocabulary(SMOL), case), with_actions(case)
    model.engine.script = lambda tokens: logits_after(tokens[1:])
    options = case.options | {"rules": rules, "lookback": seed % 3, "logprobs": True}
    try:
        reply = model.complete([100], **options)
    except RequestError as error:
        return [error.code]
    assert "".join(model.stream_complete([100], **options)) == reply.text, ("stream", seed)
    assert [logprob.id for logprob in reply.logprobs] == reply.token_ids
    assert reply.completion_tokens <= options["max_tokens"]
    for rule in rules:
        if rule["action"] == "require":
            is_waived = reply.finish_reason == "content_filter"
            assert breaks(reply.text, rule) or is_waived, ("unmet", seed, reply)
        elif not any(breaks(rule.get("value", ""), other) for other in rules):
            assert not breaks(reply.text, rule), ("leak", seed, rule, reply.text)
    seen = [
        rule["action"]
        for rule in rules
        if len(value := rule.get("value", "")) > 2 and value in reply.text
    ]
    return [*seen, *(warning.code for warning in reply.warnings)]


@pytest.mark.slow
def test_every_action_holds():
    with scripted_model(real_vocabulary(SMOL), None) as model:
        counts = Counter(seen for seed in range(CASES) for seen in trial_with_actions(model, seed))
    assert min(counts[name] for name in ("replace", "halt", "requirement_written_in")) > 3, counts
    assert counts["conflicting_rules"] + counts["no_room"] < CASES / 3, counts
    assert counts["no_token_left"] + counts["requirement_unmet"] < CASES / 50, counts


def test_the_trial_with_actions_notices_a_value_that_is_not_judged(monkeypatch):
    monkeypatch.setattr(Written, "is_own_value", lambda written, *_: bool(written._stack))
    with (
        scripted_model(real_vocabulary(SMOL), None) as model,
        pytest.raises(AssertionError, match="leak"),
    ):
        [trial_with_actions(model, seed) for seed in range(CASES)]


def trial_in_parts(seed):
    """Tries one seed on a chat, and returns the parts of its reply that broke the rule."""
    case, rng = random_case(seed), random.Random(seed)
    template = rng.choice([*CALL_SPELLINGS])
    before, after = CALL_SPELLINGS[template]
    opens, closes = ("<think>", "\n</think>\n\n")
    if "gemma" in template:
        opens, closes = "<|channel>thought\n", "\n<channel|>"
    value = json.dumps(case.target, ensure_ascii=rng.random() < 0.5)[1:-1]
    value = value if before.endswith('"') else case.target
    stages = [("", opens)] * (template != "Qwen3.5-4B")
    stages += [(case.target, closes), (case.target, before), (value, after)]
    text = "".join(map("".join, stages)).encode()
    chunks = [text[at : at + rng.randint(2, 6)] for at in range(0, len(text), 2)]
    tags = re.findall(r"</?think>|</?tool_call>|<\|[^>]+>|<\w+\|>", text.decode())
    controls = tags if rng.random() < 0.5 else ()
    vocabulary = toy_vocabulary(*chunks, template=chat_template(template), controls=controls)
    scope = rng.sample(PARTS, rng.randint(1, 3))
    options = case.options | {"max_tokens": rng.choice([30, 60, 200, 200]), "logprobs": True}
    options |= {"tools": [tool("send", body={"type": "string"})], "reasoning_effort": "high"}
    options |= {"rules": [case.rule], "scope": scope}
    options["reasoning_budget_tokens"] = rng.choice([None, None, 4, 7])
    logits_after = in_stages(vocabulary, case, stages)
    with scripted_model(vocabulary, None, context=4096) as model:
        model.engine.script = lambda tokens: logits_after(tokens[len(model.prompt_ids) :])
        reply = model.chat("?", **options)
        stream = model.stream_chat("?", **options)
        streamed = list(stream.parts())
    texts = {"reasoning": [reply.reasoning], "answer": [reply.text]}
    for part, (whole,) in texts.items():
        assert "".join(text for of, text in streamed if of == part) == whole, ("stream", seed)
    assert stream.reply == reply
    assert [logprob.id for logprob in reply.logprobs] == reply.token_ids
    texts["tools"] = [json.loads(call.arguments)["body"] for call in reply.tool_calls]
    broken = {part for part in PARTS if any(breaks(text, case.rule) for text in texts[part])}
    assert not broken & {*scope}, ("leak", seed, scope, reply)
    return [*(("broke", part) for part in broken), *(("kept", p) for p in scope if any(texts[p]))]


@pytest.mark.slow
def test_bans_hold_in_the_parts_of_their_scope_and_only_there():
    counts = Counter(outcome for seed in range(120) for outcome in trial_in_parts(seed))
    assert min(counts[kind, part] for kind in ("broke", "kept") for part in PARTS) > 5, counts


def test_the_trial_in_parts_notices_a_section_whose_end_is_not_judged(monkeypatch):
    monkeypatch.setattr(Checker, "_judge_whole", lambda *_: [])
    with pytest.raises(AssertionError, match="leak"):
        list(map(trial_in_parts, range(CASES)))
