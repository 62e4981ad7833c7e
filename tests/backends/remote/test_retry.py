"""The method *retry*: text streams from an upstream that cannot continue one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from logitsmith import Model, Rules
from logitsmith.checking.finders.patterns import Pattern

from support import codes, tool, user
from support.hosted import KEY, MODEL, OpenAi, RefusedError, Turn, hosting

BAN = Rules().ban(words=["delve"])
OPENING = "We looked into your order. It left our store on Monday. "
TEMPTED = OPENING + "Let us delve into the delay. Goodbye."
MENDED = OPENING + "Let us look into the delay. Goodbye."


@contextmanager
def retrying(*turns, kind=OpenAi):
    with (
        hosting(kind(*turns)) as service,
        Model.connect(service.url, MODEL, api_key=KEY, method="retry") as model,
    ):
        yield model, service


def anew(text):
    return Turn(text, begins_again=True)


@pytest.mark.parametrize(
    ("rules", "tokens", "first"),
    [
        (BAN, 7, "We looked into your order."),
        (Rules().replace("dig", words=["delve"]), 2, "We"),
        (Rules().halt(words=["delve"]), 2, "We"),
    ],
    ids=["ban", "replace", "halt"],
)
def test_text_is_sent_while_the_upstream_writes(rules, tokens, first):
    with retrying(MENDED) as (model, service):
        service.pause = tokens
        stream = model.stream_chat("Hi", rules=rules)
        text = next(stream)  # this would wait for ever, if it took more of the upstream's tokens
        service.resume.set()
        assert text.startswith(first)
        assert text + "".join(stream) == MENDED
    assert (len(service.bodies), service.trials) == (1, [])


@pytest.mark.parametrize(
    ("rules", "text"),
    [
        (Rules().replace("dig deep", words=["delve"]), TEMPTED.replace("delve", "dig deep")),
        (Rules().halt("[no]", words=["delve"]), OPENING + "Let us [no]"),
    ],
    ids=["replace", "halt"],
)
def test_a_stream_is_edited_as_it_passes(rules, text):
    with retrying(TEMPTED) as (model, service):
        assert model.chat("Hi", rules=rules).text == text
    assert len(service.bodies) == 1


def test_the_model_is_shown_what_was_sent_and_no_entry_that_it_did_not_write():
    with retrying(TEMPTED.replace("delve", "DELVE"), MENDED) as (model, service):
        reply = model.chat("Hi", bad_words=["delve", "bluefinch"], temperature=0, seed=5)
    first, second = service.bodies
    asked, said, advice = second.pop("messages")
    assert (reply.text, reply.rewinds) == (MENDED, 1)
    assert [asked] == first.pop("messages") == user("Hi")
    assert said == {"role": "assistant", "content": OPENING.rstrip()}
    assert (advice["role"], advice["content"][-9:]) == ("user", ' "DELVE".')
    assert "bluefinch" not in advice["content"]
    assert first == second  # no sampler has changed


@pytest.mark.parametrize(
    "again",
    [
        MENDED,
        "It left our store on Monday. Let us look into the delay. Goodbye.",
        "It left our shop on Monday. Let us look into the delay. Goodbye.",
        "It left our store on Monday, by the first van. Let us look into the delay. Goodbye.",
        "It left our store. Let us look into the delay. Goodbye.",
        "let us look into the delay. Goodbye.",
        "Sure! Let us look into the delay. Goodbye.",
        "Here is the continuation:\n\nLet us look into the delay. Goodbye.",
        "I apologize for that. " + MENDED,
        "Sure, I'll continue from where I left off. Let us look into the delay. Goodbye.",
        "My mistake. Let me continue without it.\n\nLet us look into the delay. Goodbye.",
        "...Let us look into the delay. Goodbye.",
        "\n\nLet us look into the delay. Goodbye.",
    ],
)
def test_what_the_model_repeats_or_remarks_is_cut(again):
    with retrying(TEMPTED, anew(again)) as (model, _):
        assert model.chat("Hi", rules=BAN).text == MENDED


@pytest.mark.parametrize(
    "new",
    ["Sorry for the delay.", "The road was cut off.", "Continuing rain held it up.", "Yes."],
)
def test_a_sentence_that_only_looks_like_a_remark_stays(new):
    with retrying(TEMPTED, anew(f"{new} Goodbye.")) as (model, _):
        assert model.chat("Hi", rules=BAN).text == f"{OPENING}{new} Goodbye."


@pytest.mark.parametrize(
    ("sent", "dropped", "again"),
    [
        ("Steps:\n\n1. Open the lid.\n", "2. Now delve in.", "2. Now look in."),
        ("# Title\n\n", "We delve in.", "We look in."),
        ("| a | 1 |\n| b | 2 |\n", "| delve | 3 |", "| c | 3 |"),
        ("她到了。", "然后 delve 了。", "然后走了。"),
        ("The first box is very red. ", "The second box is delve.", "The second box is very red."),
        ("Call us. ", "We delve in.", "iPhones work too."),
        ("Ask Dr. Lee today. ", "Dr. Lee will delve in.", "Dr. Lee will look."),
    ],
)
def test_the_join_keeps_the_layout(sent, dropped, again):
    for second in (again, sent + again):
        with retrying(sent + dropped, anew(second)) as (model, _):
            assert model.chat("Hi", rules=BAN).text == sent + again


def test_a_model_that_only_polishes_its_last_sentence_is_asked_again():
    with retrying(TEMPTED, anew("It left our store on Monday at noon."), MENDED) as (model, _):
        assert model.chat("Hi", rules=BAN).text == MENDED


def test_a_model_that_has_nothing_to_add_ends_the_reply():
    with retrying(TEMPTED, anew(OPENING), MENDED) as (model, _):
        reply = model.chat("Hi", rules=BAN)
    assert (reply.text, reply.finish_reason) == (OPENING.rstrip(), "stop")


def test_a_match_across_the_join_is_found():
    rules = Rules().ban(words=["delve"]).ban(regex=[r"Monday\. Sadly"])
    with retrying(TEMPTED, anew("Sadly it is late."), MENDED) as (model, _):
        assert "Sadly" not in model.chat("Hi", rules=rules).text


def test_if_nothing_was_sent_the_whole_reply_is_asked_for_again():
    with retrying("We delve in. Bye.", "We dig in. Bye.") as (model, service):
        assert model.chat("Hi", rules=BAN).text == "We dig in. Bye."
    assert [message["role"] for message in service.bodies[1]["messages"]] == ["user"]


def test_each_place_has_three_more_tries():
    later = MENDED + " We delve again."
    turns = [TEMPTED] * 3 + [later] * 3 + [MENDED + " That is all."]
    with retrying(*turns) as (model, _):
        assert model.chat("Hi", rules=BAN).text == MENDED + " That is all."
    with retrying(*[TEMPTED] * 4, MENDED) as (model, service):
        reply = model.chat("Hi", rules=BAN)
    assert (reply.text, len(service.bodies)) == (OPENING.rstrip(), 4)
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["too_many_tries"])
    assert len({body["messages"][-1]["content"] for body in service.bodies}) == 4  # each is new


@pytest.mark.parametrize(
    "more", ["", " and is rather longer than a remark" * 3], ids=["short", "long"]
)
def test_a_model_that_only_adds_a_new_opening_makes_no_progress(more):
    turns = [anew(f"This is answer number {n}{more}. {TEMPTED}") for n in range(100)]
    with retrying(*turns) as (model, service):
        reply = model.chat("Hi", rules=BAN)
    assert (reply.text.count("We looked into"), len(service.bodies)) == (1, 4)


def test_the_limit_holds_for_all_tries_together():
    with retrying(TEMPTED, MENDED) as (model, service):
        reply = model.chat("Hi", rules=BAN, max_tokens=18)
    assert (reply.text, reply.finish_reason) == (OPENING + "Let us look into the", "length")
    assert [body["max_tokens"] for body in service.bodies] == [18, 18]


def test_a_repeated_opening_does_not_use_up_the_limit():
    with retrying(TEMPTED, anew(MENDED)) as (model, _):
        reply = model.chat("Hi", rules=BAN, max_tokens=24)
    assert (reply.text, reply.finish_reason) == (MENDED, "stop")


def test_advice_that_is_refused_is_left_out():
    class TakesOneTurn(OpenAi):
        def check(self, body):
            if len(body["messages"]) > 1:
                raise RefusedError("This model takes one message.")

    with retrying(TEMPTED, MENDED, kind=TakesOneTurn) as (model, service):
        assert model.chat("Hi", rules=BAN).text == MENDED
    assert service.bodies[1] == service.bodies[0]


def test_a_call_with_a_match_keeps_the_sentences_before_it():
    def calling(word):
        return Turn("I will check that. One moment.", calls=[("find", f'{{"what": "{word}"}}')])

    with retrying(calling("delve"), calling("orders")) as (model, _):
        reply = model.chat("Hi", rules=BAN, tools=[tool("find", what={"type": "string"})])
    assert reply.text == "I will check that. One moment."
    assert [call.arguments for call in reply.tool_calls] == ['{"what": "orders"}']


def test_a_ban_never_bends_a_copy():
    with retrying("Run this. Open `src/delve.py` now.", "Open `src/dig.py`.") as (model, service):
        reply = model.chat("What is in src/delve.py?", rules=BAN)
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["banned_in_copy"])
    assert len(service.bodies) == 1


def test_a_slow_pattern_holds_up_no_other_reply(monkeypatch):
    has_begun = threading.Event()
    may_end = threading.Event()
    scan = Pattern.scan

    def slow_scan(pattern, text, *rest):
        if "order" in text:
            has_begun.set()
            assert may_end.wait(30)
        return scan(pattern, text, *rest)

    monkeypatch.setattr(Pattern, "scan", slow_scan)
    with retrying(MENDED) as (model, _), ThreadPoolExecutor(1) as threads:
        slow = threads.submit(model.chat, "Hi", rules=Rules().ban(regex=["order.{0,9}zebra"]))
        assert has_begun.wait(60)
        assert model.chat("Hi", rules=BAN).text == MENDED
        may_end.set()
        assert slow.result().text == MENDED
