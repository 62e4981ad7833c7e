"""Thoughts, answers and calls, on a model that wants to say exactly what each test gives it."""

import json
from contextlib import contextmanager

import pytest

from logitsmith import RequestError, Rules

from support import codes, schema, tool, user
from support.adversary import CALL_SPELLINGS
from support.scripted import answering, wanting
from support.sources import chat_template

THINKS = "<think>¦\n¦I¦ think¦,¦ okay¦.¦\n¦</think>¦\n\n¦"
SEND = tool("send", body={"type": "string"})
LONG = {"temperature": 0, "max_tokens": 200}


def call(*body):
    head = '<tool_call>¦\n¦{"¦name¦":¦ "¦send¦",¦ "¦arguments¦":¦ {"¦body¦":¦ "¦'
    return head + "¦".join(body) + '¦"}}¦\n¦</tool_call>'


@pytest.fixture(params=["control", "ordinary", "spelt"])
def qwen(request):
    """Makes a model whose markers are control tokens, ordinary ones, or several tokens each."""
    tags = ["<think>", "</think>", "<tool_call>", "</tool_call>"]

    @contextmanager
    def make(*replies, template="Qwen-Qwen3-0.6B"):
        for tag in tags if request.param == "spelt" else ():
            replies = [reply.replace(tag, f"{tag[0]}¦{tag[1:-1]}¦>") for reply in replies]
        controls = tags if request.param == "control" else ()
        words = tags if request.param == "ordinary" else ()
        with answering(chat_template(template), *replies, controls=controls, words=words) as model:
            yield model

    return make


def bodies(reply):
    return [json.loads(made.arguments)["body"] for made in reply.tool_calls]


def test_the_thought_comes_apart_and_the_tokens_stay_the_answers(qwen):
    with qwen(THINKS + "Four¦.") as model:
        reply = model.chat("2+2?", logprobs=True, **LONG)
        assert list(model.stream_chat("2+2?", **LONG)) == ["Four", "."]
    assert (reply.reasoning, reply.text, reply.warnings) == ("I think, okay.", "Four.", [])
    assert model.vocabulary.decode(reply.token_ids) == "Four."
    assert [(score.text, score.offset) for score in reply.logprobs] == [("Four", 0), (".", 4)]
    assert reply.completion_tokens > reply.reasoning_tokens + 2 > 10


@pytest.mark.parametrize(
    "rules",
    [
        Rules().ban(words=["think"], scope=["answer"]),
        Rules().ban(substrings=["nk>", "</"]),
        Rules().ban(chars="<>/\n"),
        Rules().ban(regex=["<[^>]+>"]),
        Rules().ban(token_regex=["[<>]"]),
        Rules().only(chars="I think,okay.Four"),
        Rules().only(tokens=["I", " think", ",", " okay", ".", "Four"]),
    ],
)
def test_rules_spare_the_markers(qwen, rules):
    with qwen(THINKS + "Four¦.") as model:
        reply = model.chat("2+2?", rules=rules, **LONG)
    assert (reply.reasoning, reply.text) == ("I think, okay.", "Four.")


@pytest.mark.parametrize("rules", [Rules().ban(chars="<"), Rules().ban(token_regex=["<"])])
def test_what_only_began_like_a_marker_is_judged(qwen, rules):
    with qwen("<¦b¦>", "<¦t¦h", "Fine") as model:
        assert model.chat("?", rules=rules, **LONG).text == "Fine"


@pytest.mark.parametrize(
    ("scope", "expected"),
    [
        (None, ("fine", "fine", ["fine"])),
        (["reasoning"], ("fine", "okay", ["okay"])),
        (["answer"], ("okay", "fine", ["okay"])),
        (["tools"], ("okay", "okay", ["fine"])),
    ],
)
def test_a_ban_holds_in_the_parts_of_its_scope_and_their_ends_are_edges(qwen, scope, expected):
    words = ("okay", "fine")
    replies = [f"<think>¦{a}¦</think>¦{b}¦{call(c)}" for a in words for b in words for c in words]
    with qwen(*replies) as model:
        for fields in ({"bad_words": ["okay"], "scope": scope},
                       {"rules": Rules().ban(words=["okay"], scope=scope)}):  # fmt: skip
            reply = model.chat("?", tools=[SEND], **fields, **LONG)
            assert (reply.reasoning, reply.text, bodies(reply)) == expected


def test_no_match_spans_two_parts(qwen):
    with qwen("<think>¦New¦</think>¦York") as model:
        reply = model.chat("?", banned_strings=["NewYork", "New York"], **LONG)
    assert (reply.reasoning, reply.text, reply.rewinds) == ("New", "York", 0)


def test_a_bias_shapes_the_answer_alone_and_does_not_keep_the_model_from_thinking(qwen):
    with qwen(THINKS + "Four", THINKS + "4", "4") as model:
        reply = model.chat("?", rules=Rules().add(50, tokens=["4"]), **LONG)
    assert (reply.reasoning, reply.text) == ("I think, okay.", "4")


def test_a_rule_that_names_the_opener_turns_thinking_off(qwen):
    with qwen(THINKS + "Four", "4") as model:
        assert model.chat("?", bad_words=["<think>"], **LONG).text == "4"
    assert model.prompt().endswith("</think>\n\n")


def test_a_rule_that_names_the_closer_blocks_it(qwen):
    with qwen("<think>¦a¦</think>¦b", "<think>¦a¦ more") as model:
        reply = model.chat("?", banned_strings=["</think>"], **LONG)
    assert (reply.reasoning, reply.text, codes(reply)) == ("a more", "", ["marker_blocked"])


def test_an_allow_list_that_cramps_a_thought_names_scope(qwen):
    with qwen("<think>¦1¦</think>¦2") as model:
        (warning,) = model.chat("?", rules=Rules().only(chars="12"), **LONG).warnings
        assert not model.chat(
            "?", rules=Rules().only(chars="12"), scope=["answer"], **LONG
        ).warnings
    assert warning.param == "scope"


def test_stops_min_tokens_and_schemas_wait_for_the_answer(qwen):
    with qwen(THINKS + "a¦,¦b", THINKS + "a¦,¦b¦c¦d", THINKS + '{"¦n¦":¦4¦}') as model:
        assert model.chat("?", stop=[",", "\n"], **LONG).text == "a"
        assert model.chat("?", min_tokens=4, stop=[","], **LONG).text == "a,bcd"
        reply = model.chat("?", response_format=schema({"type": "object"}), **LONG)
    assert (reply.reasoning, reply.text) == ("I think, okay.", '{"n":4}')


def test_a_grammar_may_want_the_space_that_is_otherwise_dropped(qwen):
    with qwen(THINKS + " yes") as model:
        assert model.chat("?", grammar='root ::= " yes"', **LONG).text == " yes"


@pytest.mark.parametrize(("fields", "kept"), [({"reasoning_budget_tokens": 9}, 9), ({}, 14)])
def test_a_thought_is_closed_at_its_budget(qwen, fields, kept):
    thoughts = ["<think>¦" + "a¦" * count + "\n¦</think>¦\n\n¦Done" for count in (30, *range(15))]
    with qwen(*thoughts) as model:
        reply = model.chat("?", temperature=0, max_tokens=40, **fields)
    opener = len(model.vocabulary.encode("<think>")) if "<think>" not in model.prompt() else 0
    assert kept - min(opener, 3) <= len(reply.reasoning) < kept
    assert (reply.text, codes(reply)) == ("Done", ["reasoning_budget_spent"])


def test_the_closing_of_a_thought_is_an_edge_too(qwen):
    replies = [
        f"<think>¦ a¦ b¦ {word}¦{end}"
        for end in ("s", "\n¦</think>¦\n\n¦Done")
        for word in ("cat", "dog")
    ]
    with qwen(*replies) as model:
        budget = model.chat("?", **LONG).reasoning_tokens
        budget = next(
            n
            for n in range(1, budget)
            if model.chat("?", reasoning_budget_tokens=n, **LONG).reasoning.endswith("cat")
        )
        reply = model.chat("?", bad_words=["cat"], reasoning_budget_tokens=budget, **LONG)
    assert "cat" not in reply.reasoning.split()
    assert reply.rewinds


def test_a_model_that_ends_in_its_thought_is_made_to_answer(qwen):
    with qwen("<think>¦a", "<think>¦a¦\n¦</think>¦\n\n", "<think>¦a¦\n¦</think>¦\n\n¦Yes") as model:
        reply = model.chat("?", **LONG)
    assert (reply.reasoning, reply.text, reply.warnings) == ("a", "Yes", [])


def test_the_released_shape_is_there_on_request(qwen):
    with qwen(THINKS + "Four") as model:
        reply = model.chat("?", reasoning_format="none", bad_words=["nk"], **LONG)
    assert (reply.reasoning, reply.text) == ("", "<think>\nI think, okay.\n</think>\n\nFour")
    assert model.vocabulary.decode(reply.token_ids) == reply.text


def test_a_raw_completion_returns_a_marker_of_one_token_and_spares_it():
    with wanting("<think>|a|</think>|b", "c") as model:
        rules = Rules().ban(words=["think"], chars="<")
        assert model.complete(">", rules=rules, temperature=0).text == "<think>a</think>b"
        assert model.complete(">", stop="a</th", temperature=0).text == "<think>"
        assert model.complete(">", bad_words=["<think>"], temperature=0).text == "c"
        reply = model.complete(">", bad_words=["a"], scope=["reasoning"], temperature=0)
    assert (reply.text, codes(reply)) == ("<think>a</think>b", ["scope_unused"])


def test_bans_spare_a_calls_own_words_and_syntax(qwen):
    rules = Rules().ban(words=["name", "send", "body", "Paris", "tool"], chars='{}":<')
    with qwen(call("to", " Paris"), call("to", " Lyon")) as model:
        reply = model.chat("?", tools=[SEND], rules=rules, **LONG)
    assert (reply.text, bodies(reply), reply.finish_reason) == ("", ["to Lyon"], "tool_calls")


@pytest.mark.parametrize(
    "rules",
    [
        Rules().ban(words=["Paris"]),
        Rules().ban(chars="P"),
        Rules().only(tokens=["Lyon", " ", ' "', ' {"']),
    ],
)
@pytest.mark.parametrize("disguise", ["Paris", "\\u0050¦aris"])
def test_a_value_is_judged_as_it_decodes(qwen, rules, disguise):
    with qwen(call(disguise), call("Lyon")) as model:
        assert bodies(model.chat("?", tools=[SEND], rules=rules, **LONG)) == ["Lyon"]


@pytest.mark.parametrize("selector", ["words", "substrings"])
@pytest.mark.parametrize("disguise", [" París", " Par¦\\u¦00¦ed¦s", " Pari¦\\u0301¦s"])
def test_a_value_cannot_add_accents_to_what_was_rewound(qwen, selector, disguise):
    rules = Rules().ban(**{selector: ["Paris"]})
    with qwen(call("to", " Paris"), call("to", disguise), call("to", " Lyon")) as model:
        assert bodies(model.chat("?", tools=[SEND], rules=rules, **LONG)) == ["to Lyon"]


@pytest.mark.parametrize("template", CALL_SPELLINGS)
@pytest.mark.parametrize("rules", [Rules().ban(words=["Paris", "body"]), Rules().ban(chars="P<>")])
def test_bans_hold_in_every_notation_though_a_token_straddles_the_value(qwen, template, rules):
    before, after = CALL_SPELLINGS[template]
    lead, after = before[:-1].replace(">", ">¦", 1), after.replace("<", "¦<").replace(">", ">¦")
    replies = (f"{lead}¦{before[-1]}{city}¦{after}" for city in ("Paris", "Lyon"))
    with qwen(*replies, template=template) as model:
        reply = model.chat("?", tools=[SEND], rules=rules, reasoning_effort="none", **LONG)
    assert bodies(reply) == ["Lyon"]


def test_a_call_is_held_to_an_offered_name_and_its_schema(qwen):
    wrong = [call("a").replace("send", "sent"), call("a").replace("body", "text"), call("b")]
    with qwen(*wrong) as model:
        assert bodies(model.chat("?", tools=[SEND], **LONG)) == ["b"]


def test_a_token_that_runs_from_the_trigger_into_nonsense_is_taken_back():
    with answering(chat_template("Qwen-Qwen3-0.6B"), "<tool_call¦>junk", call("a")) as model:
        assert bodies(model.chat("?", tools=[SEND], **LONG)) == ["a"]


def test_tool_choice_and_parallel_tool_calls_hold(qwen):
    other, named = tool("other"), {"type": "function", "function": {"name": "send"}}
    with qwen(THINKS + "No", THINKS + call("a") + "¦\n¦" + call("b")) as model:

        def made(**fields):
            return bodies(model.chat("?", tools=[other, SEND], **fields, **LONG))

        assert made() == []
        assert made(tool_choice="required") == ["a", "b"]
        assert made(tool_choice="required", parallel_tool_calls=False) == ["a"]
        assert made(tool_choice=named) == ["a"]
        assert "About send" in model.prompt()
        assert made(tool_choice="none") == []
        assert "About send" not in model.prompt()
        with pytest.raises(RequestError, match="begins a call"):
            made(tool_choice="required", bad_words=["<tool_call>"])


def test_under_a_schema_the_model_may_still_call_and_a_marker_in_a_string_is_text(qwen):
    fields = {"tools": [SEND], "response_format": schema({"type": "string"}), **LONG}
    with qwen(call("a")) as model:
        assert bodies(model.chat("?", **fields)) == ["a"]
    with qwen('"¦<¦tool_call¦>¦"') as model:
        assert model.chat("?", **fields).text == '"<tool_call>"'


def test_what_a_tools_schema_cannot_enforce_is_a_warning_or_with_strict_an_error(qwen):
    odd = tool("send", body={"type": "string"}, more={"not": {"type": "string"}})
    odd["function"]["parameters"]["required"] = ["body"]
    with qwen(call("a")) as model:
        reply = model.chat("?", tools=[odd], **LONG)
        odd["function"]["strict"] = True
        with pytest.raises(RequestError, match="'send' is strict"):
            model.chat("?", tools=[odd], **LONG)
    assert (bodies(reply), codes(reply)) == (["a"], ["not_enforced"])


def continued(start, **more):
    return [*user("?"), {"role": "assistant", "content": start, "prefix": True, **more}]


def test_a_match_may_begin_in_a_prefill_but_not_end_there(qwen):
    with qwen(" breath¦.", " sigh¦.") as model:
        reply = model.chat(continued("a deep"), bad_words=["deep"], logprobs=True, **LONG)
        assert (reply.text, reply.logprobs[0].offset) == (" breath.", 0)
        assert model.prompt().endswith("</think>\n\na deep")
        assert model.chat(continued("a deep"), bad_words=["a deep breath"], **LONG).text == " sigh."


@pytest.mark.parametrize("message", [continued("", reasoning="So"), continued("<think>\nSo")])
def test_a_thought_can_be_continued(qwen, message):
    with qwen(" yes¦</think>¦Yes") as model:
        reply = model.chat(message, **LONG)
    assert model.prompt().endswith("assistant\n<think>\nSo")
    assert (reply.reasoning, reply.text) == (" yes", "Yes")


def test_json_goes_on_from_a_prefill_that_fits_it(qwen):
    fields = {"response_format": schema({"type": "object"}), "bad_words": ["New York"], **LONG}
    with qwen(' York¦"}', ' Delhi¦"}') as model:
        assert model.chat(continued('{"a": "New'), **fields).text == ' Delhi"}'
        with pytest.raises(RequestError, match="does not fit response_format"):
            model.chat(continued("Sure"), **fields)
