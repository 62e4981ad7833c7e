"""A goal that is one class and one row of the table works on every backend."""

from functools import partial

import pytest

from logitsmith import Notice, Rules
from logitsmith.checking.goals.goal import Goal, Shortfall
from logitsmith.rules.actions.action import Action, GoalKind
from logitsmith.rules.actions.table import ACTIONS

from support import codes, tool
from support.contract import BACKENDS, Case, Result


class OneSentence(Goal):
    """The answer ends at its first full stop, and not before it."""

    def __init__(self, origin, reply):
        self._origin = origin
        self._reply = reply

    def may_end(self, count):
        return "." in self._reply.answer(count)

    def must_end(self, count):
        return "stop" if self.may_end(count) else None

    def shortfall(self, count):
        if self.may_end(count):
            return None
        return Shortfall("a full stop", Notice("no_full_stop", self._origin, "It has none."))


@pytest.fixture
def one_sentence(monkeypatch):
    goal = GoalKind(lambda rule, matchers: partial(OneSentence, rule.origin))
    monkeypatch.setitem(
        ACTIONS, "one_sentence", Action("one_sentence", "ends", kinds=(), goal=goal)
    )
    return Rules([{"action": "one_sentence"}])


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_can_end_a_reply(models, one_sentence, backend):
    wants = ["<think>|Hm|.|</think>|I| ran|.| It| hid|.|<call>|send |{}|</call>"]
    options = {"tools": [tool("send")], "max_tokens": 100}
    models.check(Case("", wants, one_sentence, Result("I ran.", "Hm."), options), backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_it_can_keep_a_reply_from_ending(models, one_sentence, backend):
    with models.wanting(["I| ran", "I| ran|."], backend) as model:
        reply = model.chat("?", rules=one_sentence, temperature=0)
    # Without alternatives to its end token, an upstream that continues would only end again.
    expected = ("I ran", "content_filter") if backend == "redraw" else ("I ran.", "stop")
    assert (reply.text, reply.finish_reason) == expected


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_reply_that_falls_short_of_it_says_so(models, one_sentence, backend):
    with models.wanting(["I| ran| far|."], backend) as model:
        reply = model.chat("?", rules=one_sentence, temperature=0, max_tokens=2)
    assert (reply.text, reply.finish_reason) == ("I ran", "content_filter")
    assert codes(reply) == ["no_full_stop"]


def test_the_summary_of_a_file_counts_it(one_sentence, tmp_path, caplog):
    one_sentence.save(tmp_path / "rules.json")
    with caplog.at_level("INFO", "logitsmith"):
        Rules.load(tmp_path / "rules.json")
    assert "has 1 one_sentence rule" in caplog.text
