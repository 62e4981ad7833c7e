"""The promise about bans, tried by an adversary and judged by a naive oracle."""

from contextlib import contextmanager

import pytest

from logitsmith import Rules
from logitsmith.decoding.rewind import SPARE_STEPS, STEPS_PER_TOKEN
from logitsmith.matching import folding, phrases

from support import SMOL
from support.adversary import adversary, random_case
from support.oracle import breaks
from support.scripted import scripted_model
from support.sources import real_vocabulary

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


@pytest.mark.parametrize("name", [SMOL, "llama-spm"])
def test_bans_hold_and_spare_the_rest(name):
    with trials(name) as trial:
        tempted = sum(trial(seed) for seed in range(CASES))
    assert 0.3 * CASES < tempted < 0.8 * CASES  # both kinds of case were well tried


@pytest.mark.parametrize(
    ("owner", "name", "broken", "symptom"),
    [
        (folding, "_fold_plain", lambda text: text if text.isascii() else None, "leak"),
        (phrases.Table, "continues", lambda table, text: False, "leak"),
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
