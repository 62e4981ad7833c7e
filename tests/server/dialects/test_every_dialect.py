"""What holds in all dialects alike: the promise about bans, keys, limits and the record."""

import json

import pytest

from logitsmith import Rules
from logitsmith.rules.rules import rules_of
from logitsmith.server.audit.log_file import AuditLog
from logitsmith.server.audit.recorder import Recorder

from support import FRANCE, SMOL
from support.adversary import adversary, random_case
from support.contract import BACKENDS, Models
from support.dialects import ANSWER_IN
from support.oracle import breaks
from support.scripted import scripted_model
from support.servers import serving_model, until
from support.sources import real_vocabulary

CASES = 25  # for each dialect, which has its own seeds
GREEDY = {"temperature": 0, "max_tokens": 16}

pytestmark = pytest.mark.parametrize("dialect", ANSWER_IN)


@pytest.mark.slow
def test_bans_hold_against_an_adversary(dialect):
    answer = ANSWER_IN[dialect]
    vocabulary = real_vocabulary(SMOL)
    first = CASES * list(ANSWER_IN).index(dialect)
    tempted = 0
    with scripted_model(vocabulary, None) as model, serving_model(model) as server:
        for case in map(random_case, range(first, first + CASES)):
            after = adversary(vocabulary, case)
            model.engine.script = lambda ids, after=after: after(ids[len(model.prompt_ids) :])
            fields = case.options | {"rules": [case.rule]}
            text = answer(server, "Hi", fields, False)
            assert not breaks(text, case.rule), ("leak", case, text)
            assert answer(server, "Hi", fields, True) == text, ("stream differs", case)
            tempted += bool(breaks(answer(server, "Hi", case.options, False), case.rule))
    assert tempted >= CASES // 5


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_ban_holds_on_a_real_model(server, dialect, is_streamed):
    assert "Paris" in ANSWER_IN[dialect](server, FRANCE, GREEDY, is_streamed)
    text = ANSWER_IN[dialect](server, FRANCE, GREEDY | {"bad_words": ["Paris"]}, is_streamed)
    assert text.startswith("The capital of France is")
    assert "Paris" not in text


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_servers_rules_key_and_record_apply(dialect, backend, tmp_path):
    recorder = Recorder(AuditLog(path := tmp_path / "audit.jsonl"))
    config = {"rules": rules_of(Rules().ban(words=["cat"])), "api_key": "k", "recorder": recorder}
    with (
        Models() as models,
        models.wanting(["a| cat|.", "a| dog|."], backend) as model,
        serving_model(model, **config) as server,
    ):
        server.headers["Authorization"] = "Bearer k"
        assert ANSWER_IN[dialect](server, "?", GREEDY, True) == "a dog."
        line = json.loads(until(path.read_text))
        with pytest.raises(AssertionError, match="over the limit"):
            ANSWER_IN[dialect](server, "?", {"stop": list(map(str, range(5000)))}, False)
        server.headers["Authorization"] = "Bearer wrong"
        with pytest.raises(AssertionError, match="key is missing or wrong"):
            ANSWER_IN[dialect](server, "?", GREEDY, False)
    recorder.close()
    assert (line["finish_reason"], line["matches"][0]["action"]) == ("stop", "ban")


def test_a_mistyped_rule_is_refused(toy, dialect):
    with pytest.raises(AssertionError, match="Did you mean bad_words"):
        ANSWER_IN[dialect](toy, "?", {"bad_word": ["cat"]}, False)
