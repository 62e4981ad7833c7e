"""Rules in a thought, in a call and in a JSON answer, and the scopes that tell them apart."""

import pytest

from logitsmith import Rules

from support import codes, schema, tool
from support.contract import CONTINUING, PROXY, Case, Result, on_every_backend

WITH_TOOL = {"tools": [tool("send", body={"type": "string"})]}
NO_CAT = Rules().ban(words=["cat"])
HALT = Rules().halt("[no]", words=["cat"])


def thinking(thought, answer="Yes|."):
    return f"<think>|{thought}|</think>|{answer}"


def call(body):
    return f'<call>|send |{{"|body|":| "|{body}|"}}|</call>'


def calls(*bodies, text="", **details):
    """The result of a reply that ends with calls."""
    made = [{"body": body} for body in bodies]
    return Result(text, calls=made, finish_reason="tool_calls", **details)


CAT_OR_DOG_IN_THOUGHT = [thinking("A| cat|?"), thinking("A| dog|?")]
THOUGHTS = [
    Case("a thought", CAT_OR_DOG_IN_THOUGHT, Rules(), Result("Yes.", "A cat?")),
    Case("ban in a thought", CAT_OR_DOG_IN_THOUGHT, NO_CAT, Result("Yes.", "A dog?", rewinds=1)),
    Case(
        "ban in a thought that cannot be continued",
        CAT_OR_DOG_IN_THOUGHT,
        NO_CAT,
        Result("Yes.", "A dog?", rewinds=1),
        upstream={"kind": "other", "continues_thought": False},
    ),
    Case(
        "ban on a thought's last word",
        [thinking("A| cat"), thinking("A| dog")],
        NO_CAT,
        Result("Yes.", "A dog", rewinds=1),
    ),
    Case(
        "ban on the first word after a thought",
        [thinking("Hm|.", "Cat|."), thinking("Hm|.", "Dog|.")],
        NO_CAT,
        Result("Dog.", "Hm.", rewinds=1),
        {"max_tokens": 100},
    ),
    Case(
        "ban in the answer after a thought",
        [thinking("Hm|.", "A| cat|."), thinking("Hm|.", "A| dog|.")],
        NO_CAT,
        Result("A dog.", "Hm.", rewinds=1),
    ),
    Case(
        "only in a thought",
        [thinking("A| 猫|?"), thinking("A| dog|?")],
        Rules().only(classes=["Latin"], scope=["reasoning", "answer"]),
        Result("Yes.", "A dog?"),
        differs={PROXY: Result("Yes.", "A dog?", rewinds=1)},  # each breach costs a rewind
    ),
    Case(
        "replace in a thought",
        [thinking("A| cat|?", "Yes|."), thinking("A| fox|?", "No|.")],
        Rules().replace("fox", words=["cat"]),
        Result("No.", "A fox?", rewinds=1),
        differs={"retry": Result("Yes.", "A fox?", rewinds=1)},  # edited afterwards
    ),
    Case(
        "halt in a thought puts its value in the answer",
        CAT_OR_DOG_IN_THOUGHT,
        HALT,
        Result("[no]", "A ", finish_reason="content_filter"),
    ),
    Case(
        "a bias spares a thought by default",
        CAT_OR_DOG_IN_THOUGHT,
        Rules().add(-30, words=["cat"]),
        Result("Yes.", "A cat?"),
    ),
    Case(
        "a bias in a thought",
        CAT_OR_DOG_IN_THOUGHT,
        Rules().add(-30, words=["cat"], scope=["reasoning"]),
        Result("Yes.", "A dog?", rewinds=1),
    ),
    Case(
        "a bias in a thought that cannot be continued",
        CAT_OR_DOG_IN_THOUGHT,
        Rules().add(-30, words=["cat"], scope=["reasoning"]),
        Result("Yes.", "A dog?", rewinds=1),
        upstream={"kind": "other", "continues_thought": False},
    ),
    Case(
        "markers are not judged",
        [thinking("Hm|.")],
        Rules().ban(words=["think"], chars="<"),
        Result("Yes.", "Hm."),
    ),
    Case(
        "a match does not reach from a thought into the answer",
        [thinking("Not| New", "York|.")],
        Rules().ban(words=["New York"]),
        Result("York.", "Not New"),
    ),
    Case(
        "a stop string spares a thought",
        [thinking("A|.| B|.", "C|.| D|.")],
        Rules(),
        Result("C", "A. B.", stop_string="."),
        options={"stop": ["."]},
    ),
    Case(
        "a thought does not meet a requirement",
        [thinking("A| dog|?", "I| saw| a| cat|."), thinking("A| dog|?", "I| saw| a| dog|.")],
        Rules().require(words=["dog"]),
        Result("I saw a dog.", "A dog?"),
        gap=0.5,
        differs={
            "redraw": Result("I saw a cat. dog", "A dog?", warnings=["requirement_written_in"]),
            "retry": Result("I saw a dog.", "A dog?", rewinds=1),
        },
    ),
]

CAT_OR_DOG_IN_CALL = [call("a| cat"), call("a| dog"), call("a| fox")]
CALLS = [
    Case("a call", CAT_OR_DOG_IN_CALL, Rules(), calls("a cat"), WITH_TOOL),
    Case("ban in a call", CAT_OR_DOG_IN_CALL, NO_CAT, calls("a dog", rewinds=1), WITH_TOOL),
    Case(
        "ban on an escaped word in a call",
        [call(r"a| \u0063at"), call("a| dog")],
        NO_CAT,
        calls("a dog", rewinds=1),
        WITH_TOOL,
    ),
    Case(
        "text before a call stays",
        ["Wait|.|" + call("a| cat"), "Wait|.|" + call("a| dog")],
        NO_CAT,
        calls("a dog", text="Wait.", rewinds=1),
        WITH_TOOL,
    ),
    Case(
        "ban in a second call",
        [call("one") + "|" + call("a| cat"), call("one") + "|" + call("a| dog")],
        NO_CAT,
        calls("one", "a dog", rewinds=1),
        WITH_TOOL,
    ),
    Case(
        "a tool's name, keys and punctuation are exempt",
        [call("hi")],
        Rules().ban(words=["send", "body"], chars="{:}"),
        calls("hi"),
        WITH_TOOL,
    ),
    Case(
        "only in a call",
        [call("a| 猫"), call("a| dog")],
        Rules().only(classes=["Latin"], scope=["tools"]),
        calls("a dog"),
        WITH_TOOL,
        differs={PROXY: calls("a dog", rewinds=1)},
    ),
    Case(
        "halt in a call",
        ["Wait|.|" + call("a| cat")],
        HALT,
        Result("Wait.[no]", finish_reason="content_filter", warnings=["tool_call_cut"]),
        WITH_TOOL,
    ),
    Case(
        "halt in a second call",
        [call("one") + "|" + call("a| cat")],
        HALT,
        Result(
            "[no]",
            calls=[{"body": "one"}],
            finish_reason="content_filter",
            warnings=["tool_call_cut"],
        ),
        WITH_TOOL,
    ),
    Case(
        "a bias spares a call by default",
        CAT_OR_DOG_IN_CALL,
        Rules().add(-30, words=["cat"]),
        calls("a cat"),
        WITH_TOOL,
    ),
    Case(
        "a bias in a call",
        CAT_OR_DOG_IN_CALL,
        Rules().add(-30, words=["cat"], scope=["tools"]),
        calls("a dog", rewinds=1),
        WITH_TOOL,
    ),
    Case(
        "a call waives a requirement",
        [call("hi")],
        Rules().require(words=["T-48"]),
        calls("hi"),
        WITH_TOOL,
    ),
    Case(
        "a stop string spares a call",
        [call("a|.| b")],
        Rules(),
        calls("a. b"),
        WITH_TOOL | {"stop": ["."]},
    ),
    Case(
        "a call that is cut is left out",
        [call("a|" * 30 + "b")],
        Rules(),
        Result("", finish_reason="length", warnings=["tool_call_cut"]),
        WITH_TOOL | {"max_tokens": 10},
    ),
]


def in_all_parts(thought, answer, body):
    return thinking(f"A| {thought}|?", f"A| {answer}|.|{call(f'a| {body}')}")


def scope_cases(scope, thought, answer, body):
    """The model would say "cat" in every part. The other arguments are what it then says."""
    name = " and ".join(scope)
    wants = [in_all_parts("cat", "cat", "cat"), in_all_parts(thought, answer, body)]
    result = calls(f"a {body}", text=f"A {answer}.", reasoning=f"A {thought}?", rewinds=1)
    scoped = Rules().ban(words=["cat"], scope=scope)
    yield Case(f"the rule covers {name}", wants, scoped, result, WITH_TOOL)
    yield Case(f"the request covers {name}", wants, NO_CAT, result, WITH_TOOL | {"scope": scope})


SCOPES = [
    *scope_cases(["reasoning"], "dog", "cat", "cat"),
    *scope_cases(["answer"], "cat", "dog", "cat"),
    *scope_cases(["tools"], "cat", "cat", "dog"),
    *scope_cases(["reasoning", "tools"], "dog", "cat", "dog"),
]

PET = schema({"type": "object", "properties": {"pet": {"type": "string"}}, "required": ["pet"]})
AS_JSON = {"response_format": PET}
# This script fills the vocabulary, or a string would offer as few tokens as an enum does.
MANY_WORDS = "|".join(f"w{number}" for number in range(600))


def pet(value):
    return f'{{"|pet|":| "|{value}|"}}'


JSON_ANSWERS = [
    Case(
        "ban in a JSON string",
        [pet("a| cat"), pet("a| dog")],
        NO_CAT,
        Result('{"pet": "a dog"}', rewinds=1),
        AS_JSON,
    ),
    Case(
        "ban on an escaped word in JSON",
        [pet(r"a| \u0063at"), pet("a| dog")],
        NO_CAT,
        Result('{"pet": "a dog"}', rewinds=1),
        AS_JSON,
        differs={"local": Result('{"pet": "a dog"}')},  # its grammar has no needless escapes
    ),
    Case(
        "an escape's letter begins no word",
        [pet(r"a|\n|ice")],
        Rules().ban(words=["nice"]),
        Result(r'{"pet": "a\nice"}'),
        AS_JSON,
    ),
    Case(
        "a schema's keys and punctuation are exempt",
        [pet("кот")],
        Rules().only(classes=["Cyrillic"]).ban(words=["pet"], chars="{:"),
        Result('{"pet": "кот"}'),
        AS_JSON,
    ),
    Case(
        "a key that the model invents is judged",
        ['{"|cat|": 1}', '{"|dog|": 1}'],
        NO_CAT,
        Result('{"dog": 1}', rewinds=1),
        {"response_format": {"type": "json_object"}},
    ),
    Case(
        "a number is judged",
        ['{"n": |13|}', '{"n": |14|}'],
        Rules().ban(words=["13"]),
        Result('{"n": 14}', rewinds=1),
        {"response_format": {"type": "json_object"}},
    ),
    Case(
        "a bias in JSON",
        [pet("a| cat"), pet("a| dog")],
        Rules().add(-30, words=["cat"]),
        Result('{"pet": "a dog"}', rewinds=1),
        AS_JSON,
    ),
    Case(
        "a halt leaves JSON unfinished",
        [pet("a| cat")],
        HALT,
        Result('{"pet": "a [no]', finish_reason="content_filter"),
        AS_JSON,
    ),
    Case(
        "require in JSON",
        [pet("my| old| grey| cat"), pet("my| old| grey| dog"), MANY_WORDS],
        Rules().require(words=["dog"]),
        Result('{"pet": "my old grey dog"}'),
        AS_JSON,
        gap=0.5,
        differs={PROXY: Result('{"pet": "my old grey dog"}', rewinds=1)},  # JSON is asked for again
    ),
    Case(
        "a thought before JSON",
        [thinking("A| cat|?", pet("dog")), thinking("A| dog|?", pet("dog"))],
        NO_CAT,
        Result('{"pet": "dog"}', "A dog?", rewinds=1),
        AS_JSON,
    ),
]


@on_every_backend([*THOUGHTS, *CALLS, *SCOPES, *JSON_ANSWERS])
def test_a_part(models, case, backend):
    models.check(case, backend)


@pytest.mark.parametrize("backend", CONTINUING)
def test_a_thought_that_begins_after_a_rewind_stays_out_of_the_answer(models, backend):
    with models.wanting(["Cat|.", thinking("Hm| so| then| yes", "Dog|.")], backend) as model:
        reply = model.chat("?", rules=NO_CAT, temperature=0, seed=1)
        assert (reply.text, reply.finish_reason) == ("Dog.", "stop")
        assert len(model.fake.bodies) < 10


@pytest.mark.parametrize("backend", PROXY)
def test_a_reply_that_ends_in_its_thought_says_what_it_lacks(models, backend):
    with models.wanting([thinking("Hm" + "| so" * 30, "A| dog|.")], backend) as model:
        reply = model.chat("?", rules=Rules().require(words=["dog"]), max_tokens=20, temperature=0)
    assert (reply.text, reply.finish_reason) == ("", "content_filter")
    assert codes(reply) == ["requirement_unmet"]
