"""`require`, on scripted engines."""

import json

import numpy as np
import pytest

from logitsmith import RequestError, Rules

from support import tool
from support.scripted import END, answering, say, scripted_model, toy_vocabulary
from support.sources import chat_template

REFUND = Rules().require(words=["refund"])
QWEN = chat_template("Qwen-Qwen3-0.6B")


def codes(reply):
    return [warning.code for warning in reply.warnings]


def babble(rules, odds, **options):
    """The greedy reply of a model whose logits never change. Other tokens are out of reach."""
    vocabulary = toy_vocabulary(*(piece for piece in odds if piece != END))
    logits = np.full(len(vocabulary), -100, np.float32)
    for piece, logit in odds.items():
        logits[END if piece == END else vocabulary.ids_of(piece.encode())[0]] = logit
    with scripted_model(vocabulary, lambda _: logits) as model:
        options |= {"rules": rules, "temperature": 0}
        reply = model.complete(">", **options)
        assert "".join(model.stream_complete(">", **options)) == reply.text
    return reply


def schema_of(**properties):
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    return {"type": "json_schema", "json_schema": {"schema": schema}}


def test_a_reply_that_says_it_anyway_is_left_alone():
    reply = say("Your| refund| is| due", rules=REFUND)
    assert (reply.text, reply.rewinds, reply.warnings) == ("Your refund is due", 0, [])


def test_the_less_a_phrase_fits_the_later_it_comes_and_it_comes_once():
    replies = [babble(REFUND, {" la": 0, " refund": -gap}, max_tokens=40) for gap in (3, 6, 9)]
    places = [reply.text.split().index("refund") for reply in replies]
    assert 3 < places[0] < places[1] < places[2] < 39
    assert [(reply.text.count("refund"), reply.warnings) for reply in replies] == [(1, [])] * 3


def test_a_phrase_of_several_tokens_is_finished_and_not_glued_to():
    odds = {" la": 0, "la": 1, " T": -3, "-48": -50, "213": -50}
    reply = babble(Rules().require(words=["T-48213"]), odds, max_tokens=30)
    assert (reply.text.count(" T-48213 la"), reply.warnings) == (1, [])


def test_the_last_resort_writes_every_phrase_with_a_warning():
    rules = REFUND.require(words=["a longer phrase", "due"])
    reply = babble(rules, {" la": 0, " refund": -90, " due": -90}, max_tokens=12)
    assert " la refund, due" in reply.text
    assert codes(reply) == ["requirement_written_in"]


def test_a_model_that_wants_to_end_is_not_kept_until_the_context_is_full():
    reply = babble(REFUND, {END: 1, " la": 0, " refund": -90}, max_tokens=2000)
    assert reply.text.endswith(" la refund")
    assert (reply.finish_reason, len(reply.token_ids) < 50) == ("stop", True)


def test_the_last_resort_finds_a_way_past_a_ban():
    reply = babble(REFUND.ban(regex=["la refund"]), {" la": 0}, max_tokens=12)
    assert not REFUND.ban(regex=["la refund"]).violations(reply.text)


def test_a_stop_string_is_an_attempt_to_end():
    assert say("a|\n|refund|\n|b", rules=REFUND, stop="\n").text == "a refund"
    assert say("refund|s\n|refund|.", "refund|.", rules=REFUND, stop="\n").text == "refund."


def test_no_room_is_an_error():
    with pytest.raises(RequestError, match="take 7 tokens, and the reply has room for 3"):
        say("a", rules=REFUND, max_tokens=3)
    assert say("a", "refund| refund", rules=REFUND, max_tokens=1).text == "refund"


def test_a_halt_and_a_call_waive_it():
    assert say("a| secret|.", rules=REFUND.halt("!", words=["secret"])).text == "a !"
    call = '<tool_call>¦\n¦{"name": "send", "arguments": {}}¦\n¦</tool_call>'
    with answering(QWEN, call) as model:
        reply = model.chat("?", tools=[tool("send")], rules=REFUND, temperature=0)
    assert (reply.finish_reason, reply.text, reply.warnings) == ("tool_calls", "", [])


def test_a_thought_does_not_count_and_leaves_room():
    rules = Rules().require(words=["a very long phrase indeed"])
    with answering(QWEN, "<think>¦\n¦a very long phrase indeed" + "¦ la" * 200) as model:
        reply = model.chat("?", rules=rules, temperature=0, max_tokens=80)
    assert "phrase" in reply.reasoning
    assert not rules.violations(reply.text)


def test_in_json_it_goes_into_a_string_and_not_a_key_or_an_enum():
    form = schema_of(refund={"type": "string"}, kind={"enum": ["other", "refund"]})
    said = '{"refund":"|none|","kind":"|other|"}', '{"refund":"|none| refund|","kind":"|other|"}'
    reply = say(*said, rules=REFUND, response_format=form)
    assert json.loads(reply.text) == {"refund": "none refund", "kind": "other"}


def test_with_no_free_string_it_decides_an_enum():
    form = schema_of(kind={"enum": ["other", "refund"]})
    said = '{"kind":"|other|"}', '{"kind":"|refund|"}'
    assert say(*said, rules=REFUND, response_format=form).text == '{"kind":"refund"}'


@pytest.mark.parametrize(
    "value", [{"type": "integer"}, {"enum": ["a", "refunds"]}, {"type": "string", "maxLength": 5}]
)
def test_a_schema_that_plainly_cannot_hold_it_is_an_error(value):
    with pytest.raises(RequestError, match="no value of the schema can hold the required"):
        say("a", rules=REFUND, response_format=schema_of(a={"type": "array", "items": value}))


def test_a_grammar_that_turns_out_to_have_no_place_for_it_says_so():
    reply = say("1|2", rules=REFUND, grammar="root ::= [0-9]{2}")
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["requirement_unmet"])


def test_a_phrase_is_favoured_with_a_capital_only_where_a_sentence_begins():
    odds = {" Refund": -3, " refund": -6}
    assert " refund" in babble(REFUND, {" la": 0} | odds, max_tokens=40).text
    assert " Refund" in babble(REFUND, {" la.": 0} | odds, max_tokens=40).text
