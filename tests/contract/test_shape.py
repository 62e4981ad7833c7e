"""Counts, beginnings, endings and loops, on every backend."""

import pytest

from logitsmith import Rules

from support import codes, schema, tool
from support.contract import BACKENDS, CONTINUING, PROXY, Case, Refusal, Result, on_every_backend

THREE = "I| ran|.| It| hid| well|.| We| all| went| home|."
UNMET = {"finish_reason": "content_filter", "warnings": ["requirement_unmet"]}
ASKED = ("redraw", "retry")  # these tell the model, in a new turn


def words(**bounds):
    return Rules().count("words", **bounds)


LIMITS = [
    Case("within its bounds", [THREE], words(min=9, max=9), Result(THREE.replace("|", ""))),
    Case("words", [THREE], words(max=8), Result("I ran. It hid well.")),
    Case("characters", [THREE], Rules().count("characters", max=18), Result("I ran.")),
    Case("sentences", [THREE], Rules().count("sentences", max=2), Result("I ran. It hid well.")),
    Case(
        "no abbreviation ends a sentence",
        ["Go|.| Ask| Dr|.| Lee| for| 3|.|5| kg|."],
        words(max=5),
        Result("Go."),
    ),
    Case(
        "Chinese",
        ["你好|。|我|很|好|。|今天|天气|不错|。"],
        words(max=8),
        Result("你好。我很好。"),
    ),
    Case(
        "Japanese",
        ["「|行く|。|」|と|言った|。|そして|帰った|。"],
        Rules().count("sentences", max=1),
        Result("「行く。」と言った。"),
    ),
    Case(
        "bullets",
        ["Tips|:|\n|-| eat|\n|-| sleep|\n|-| run"],
        Rules().count("bullets", max=2),
        Result("Tips:\n- eat\n- sleep"),
    ),
    Case(
        "paragraphs",
        ["One|.| Two|.|\n\n|Three|."],
        Rules().count("paragraphs", max=1),
        Result("One. Two."),
    ),
    Case(
        "lines of verse",
        ["Red| sky|,|\n|grey| sea|,|\n|black| night|."],
        Rules().count("lines", max=2),
        Result("Red sky,\ngrey sea,"),
    ),
    Case(
        "a heading is no end",
        ["I| ran|.|\n\n|#| Later|\n\n|It| hid| so| well|."],
        words(max=5),
        Result("I ran."),
    ),
    Case(
        "nor is a bare title",
        ["Intro|\n\n|I| ran| far| and| fast|.", "Intro|\n\n|We| hid|."],
        words(max=4),
        Result("Intro\n\nWe hid.", rewinds=1),
    ),
    Case(
        "an open quotation is closed",
        ['"|I| ran|.| It| hid| well|."'],
        words(max=3),
        Result('"I ran."'),
    ),
    Case(
        "a thought is not counted",
        [f"<think>|So| much| to| say| here|.|</think>|{THREE}"],
        words(max=2),
        Result("I ran.", "So much to say here."),
    ),
    Case(
        "a first sentence ends where the model nearly did",
        ["I| ran| far| and| fast| today|.", "I| ran| far|."],
        words(max=4),
        Result("I ran far."),
        gap=1,
        differs={ASKED: Result("I ran far.", rewinds=1)},
    ),
    Case(
        "a first sentence is drawn again",
        ["I| ran| far| and| fast| today|.", "We| hid|."],
        words(max=4),
        Result("We hid.", rewinds=1),
    ),
    Case(
        "each sentence",
        ["I| ran|.| It| hid| so| very| well|.", "I| ran|.| We| won|."],
        words(max=3, per="sentence"),
        Result("I ran. We won.", rewinds=1),
    ),
    Case(
        "a match too many",
        ["Go|!| Run|!", "Go|!| Run|."],
        Rules().count(substrings=["!"], max=1),
        Result("Go! Run.", rewinds=1),
    ),
    Case(
        "a word that goes on is no match",
        ["A| cat|,| a| cat|egory|."],
        Rules().count(words=["cat"], max=1),
        Result("A cat, a category."),
    ),
    Case(
        "characters of a class",
        ["Add| 1| and| 2|.", "Add| 1| and| two|."],
        Rules().count(classes=["digits"], max=1),
        Result("Add 1 and two.", rewinds=1),
    ),
    Case(
        "a call is not lost",
        ["I| look|.| One| moment|.|<call>|send |{}|</call>"],
        Rules().count("sentences", max=1).require(words=["Hi"], at="start"),
        Result("I look. One moment.", calls=[{}], finish_reason="tool_calls"),
        {"tools": [tool("send")]},
    ),
    Case(
        "no call comes",
        [THREE],
        words(max=8),
        Result("I ran. It hid well."),
        {"tools": [tool("a")]},
    ),
    Case(
        "a stop string is not counted",
        ["I| ran|.| It| hid|\n|User|:| more"],
        words(max=4),
        Result("I ran. It hid", stop_string="\nUser:"),
        {"stop": "\nUser:"},
    ),
    Case(
        "only whitespace is beyond",
        ["I| ran|.| It| hid|\n"],
        Rules().count("characters", max=13),
        Result("I ran. It hid"),
    ),
    Case(
        "a star is no emphasis",
        ["Pass| *|args| to| it|.| Then| run|."],
        words(max=5),
        Result("Pass *args to it."),
    ),
    Case(
        "code that is cut says so",
        ["```|\n|a| b|\n|c| d|\n|```"],
        words(max=3),
        Result("```\na b\n```", finish_reason="length"),
    ),
    Case(
        "bounds that cannot both hold",
        [THREE],
        words(max=3).count("sentences", min=9),
        Refusal("conflicting_rules"),
    ),
]

MINIMA = [
    Case(
        "a minimum",
        ["I| ran|.", THREE],
        words(min=4),
        Result(THREE.replace("|", "")),
        differs={ASKED: Result(THREE.replace("|", ""), rewinds=1)},
    ),
    Case(
        "a minimum with no room",
        [THREE],
        words(min=8),
        Result("I ran. It hid", **UNMET),
        {"max_tokens": 5},
    ),
    Case(
        "a stop string is an attempt to end",
        ["Sorry|.|\n|User|:| refund", "Sorry|.| A| refund|.|\n|User|:"],
        Rules().require(words=["refund"]),
        Result("Sorry. A refund.", stop_string="\nUser:"),
        {"stop": "\nUser:"},
        gap=20,
        differs={"retry": Result("Sorry. A refund.", stop_string="\nUser:", rewinds=1)},
    ),
    Case(
        "a call owes nothing",
        ["<call>|send |{}|</call>"],
        words(min=4).require(substrings=["Bye"], at="end").require(words=["Hi"], at="start"),
        Result("", calls=[{}], finish_reason="tool_calls"),
        {"tools": [tool("send")]},
    ),
]

EDGES = [
    Case(
        "a beginning that is there",
        ["Dear| Al|,| hi|."],
        Rules().require(substrings=["dear al"], at="start"),
        Result("Dear Al, hi."),
    ),
    Case(
        "a beginning",
        ["Hello|.", "Dear| Al|,| hi|."],
        Rules().require(substrings=["Dear Al,"], at="start"),
        Result("Dear Al, hi."),
        differs={"retry": Result("Dear Al, hi.", rewinds=1)},
    ),
    Case(
        "an ending",
        ["I| ran|."],
        Rules().require(substrings=["Kind regards"], at="end"),
        Result("I ran.\n\nKind regards"),
    ),
    Case(
        "the model's own version of an ending",
        ["I| ran|.|\n|Kind| regards|,| [|Name|]"],
        Rules().require(substrings=["Kind regards, Al"], at="end"),
        Result("I ran.\nKind regards, Al"),
    ),
    Case(
        "no other sentence makes way for an ending",
        ["Thank| you|,| Bob|.| It| is| 4711|."],
        Rules().require(substrings=["Thank you. "], at="end"),
        Result("Thank you, Bob. It is 4711. Thank you."),
    ),
    Case(
        "finish does not take a decimal point for a full stop",
        ["I| ran|.| It| costs| 3|.|5|."],
        Rules().finish(),
        Result("I ran.", finish_reason="length"),
        {"max_tokens": 7},
    ),
    Case(
        "a refrain, once a minimum is met",
        ["Oh|." + "| We| sing| the| same| old| song| all| night|." * 5],
        words(min=5),
        Result("Oh." + " We sing the same old song all night." * 5),
    ),
    Case(
        "an ending within a limit",
        [THREE],
        words(max=6).require(substrings=["The end."], at="end"),
        Result("I ran. The end."),
    ),
    Case(
        "finish",
        [THREE],
        Rules().finish(),
        Result("I ran. It hid well.", finish_reason="length"),
        {"max_tokens": 10},
    ),
    Case(
        "finish leaves no emphasis open",
        ["I| ran|.| *|It| hid|.| We| won|.*"],
        Rules().finish(),
        Result("I ran.", finish_reason="length"),
        {"max_tokens": 9},
    ),
    Case("finish leaves a whole reply", ["I| ran| far"], Rules().finish(), Result("I ran far")),
    Case(
        "a loop",
        ["So| it| goes|.| So| it| goes|.", "So| it| goes|.| Fine|."],
        Rules().ban(copies_of=["reply"], run=3),
        Result("So it goes. Fine.", rewinds=1),
    ),
    Case(
        "code and tables may repeat",
        ["```|\n|a| b| c|\n|a| b| c|\n|```"],
        Rules().ban(copies_of=["reply"], run=3),
        Result("```\na b c\na b c\n```"),
    ),
    Case(
        "JSON is not cut",
        ['{"|a|":| "|I| ran|.| It| hid|."}'],
        words(max=2),
        Result('{"a": "I ran. It hid."}', warnings=["control_unused"]),
        {"response_format": schema({"type": "object"})},
    ),
]


@pytest.mark.parametrize("backend", ["local", "rewind"])
def test_a_loop_does_not_meet_a_minimum(models, backend):
    loop = " We| sing| the| same| old| song| all| night|."
    scripts = [
        "|".join([loop] * 6),
        "|".join([*[loop] * 3, " Then| dawn| came|" + " and| we| all| went| home| to| bed|."]),
    ]
    with models.wanting(scripts, backend) as model:
        reply = model.chat("?", rules=words(min=34), temperature=0)
    assert reply.text.count("night") == 3
    assert "Then dawn" in reply.text


@on_every_backend([*LIMITS, *MINIMA, *EDGES])
def test_the_reply(models, case, backend):
    models.check(case, backend)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_sentence_that_cannot_be_made_to_fit_keeps_to_the_bound_and_says_so(models, backend):
    with models.wanting(
        ["I| ran| far| and| fast| today", "We| hid| far| off| all| day", "So| did| all| of| us"],
        backend,
    ) as model:
        rules = words(max=4).ban(chars=".!?。！？।")
        reply = model.chat("?", rules=rules, temperature=0, max_tokens=40)
    assert len(reply.text.split()) <= 4
    assert (reply.finish_reason, codes(reply)) == ("content_filter", ["requirement_unmet"])


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_the_sentences_near_the_limit_are_held(models, backend):
    script = "|".join(f" Then| came| number| {number}|." for number in range(100, 140))
    with models.wanting([script], backend) as model:
        pieces = list(model.stream_chat("?", rules=words(max=130), temperature=0))
    assert "".join(pieces).endswith(" 131.")
    assert backend in PROXY or len(pieces) > 100


@pytest.mark.parametrize("backend", PROXY)
def test_a_limit_takes_one_request(models, backend):
    with models.wanting([THREE], backend) as model:
        reply = model.chat("?", rules=words(max=8).finish(), temperature=0)
        assert len([body for body in model.fake.bodies if body.get("stream")]) == 1
    assert [(match.action, match.count) for match in reply.matches] == [("count", 1)]


@pytest.mark.parametrize("backend", PROXY)
def test_the_proxy_asks_again_for_a_pattern(models, backend):
    with models.wanting(["Far|.", "Just| 12| km|."], backend) as model:
        reply = model.chat("?", rules=Rules().require(regex=[r"\d+ km"]), temperature=0)
        assert r"a match of the pattern \d+ km" in model.fake.bodies[-1]["messages"][-1]["content"]
    assert (reply.text, reply.finish_reason) == ("Just 12 km.", "stop")


@pytest.mark.parametrize("backend", ["local", *CONTINUING])
def test_what_the_client_wrote_is_not_counted(models, backend):
    chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "I ran."}]
    with models.wanting([THREE], backend) as model:
        reply = model.chat(chat, rules=words(max=3), temperature=0, continue_final_message=True)
    assert reply.text == " It hid well."


@pytest.mark.parametrize("backend", ["local", "rewind"])
def test_a_fence_that_the_client_opened_is_not_opened_again(models, backend):
    chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": "```\nx"}]
    with models.wanting([f"```\nx|\n|```|\n|{THREE}"], backend) as model:
        reply = model.chat(chat, rules=words(max=3), temperature=0, continue_final_message=True)
    assert reply.text == "\n```\nI ran."


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_closer_that_is_banned_is_not_written(models, backend):
    with models.wanting(['Oh|.| "|I| ran|.| It| hid|."'], backend) as model:
        reply = model.chat("?", rules=words(max=4).ban(regex=[r'ran\."']), temperature=0)
    assert reply.text == "Oh."
