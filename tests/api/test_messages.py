"""Typed messages lose nothing on their way to an upstream, and hide no text from a rule."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logitsmith import RequestError, Rules
from logitsmith.api.messages import (
    Message,
    PastCall,
    TextPart,
    Unknown,
    message_as_json,
    parse_messages,
)

from support import user
from support.servers import CHAT, serving_model
from support.upstream import connected

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
VALUES = st.sampled_from([None, True, False, 0, 7, "", "text", "{}", [], ["a"], {}, {"a": None}])


def objects(*plain, **special):
    """Objects with any of these keys. A special one may also have a value of its own kind."""
    optional = dict.fromkeys((*plain, "unheard_of"), VALUES)
    optional |= {name: values | VALUES for name, values in special.items()}
    return st.fixed_dictionaries({}, optional=optional)


PARTS = objects("text", "refusal", type=st.sampled_from(["text", "refusal", "image_url"]))
CALLS = objects("id", "type", function=objects("arguments", name=st.just("f")))
FIELDS = objects(
    "name",
    "reasoning",
    "reasoning_content",
    "tool_call_id",
    "prefix",
    content=st.lists(PARTS, max_size=2),
    tool_calls=st.lists(CALLS, max_size=2),
)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["user", "assistant", "developer", "function"]), FIELDS)
def test_any_message_is_spelt_as_it_came(role, fields):
    (message,) = parse_messages([{"role": role, **fields}])
    assert message_as_json(message) == {"role": role, **fields}


def test_what_is_known_is_typed_and_the_rest_is_kept():
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}, "sig": "x"}
    turn = {
        "role": "assistant",
        "content": [{"type": "text", "text": "Look."}, IMAGE],
        "reasoning": "Hm.",
        "tool_calls": [call],
        "audio": None,
    }
    assert parse_messages([turn]) == [
        Message(
            "assistant",
            [TextPart("Look."), Unknown(IMAGE)],
            calls=[PastCall("f", "{}", "a", extra={"sig": "x"})],
            thought="Hm.",
            thought_field="reasoning",
            extra={"audio": None},
        )
    ]


def test_the_proxy_adds_no_field_of_its_own_to_a_chat():
    part = {"type": "text", "text": "?", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "developer", "content": "Be brief.", "name": "ops"}, *user([part, IMAGE])]
    with connected("A| dog|.") as model, serving_model(model) as server:
        server.ok(CHAT, messages=messages, bad_words=["cat"], parallel_tool_calls=True)
        sent = model.fake.bodies[-1]
    assert sent["messages"] == messages
    assert sent["parallel_tool_calls"] is True
    assert not sent.keys() & {"reasoning_format", "continue_final_message", "tool_choice"}


def test_copies_of_reads_the_text_in_a_part_that_we_do_not_know():
    secret = "the cat ran away"
    rules = Rules().halt(copies_of=["system"], run=3)
    with connected("So| the| cat| ran| away|.") as model:

        def chat(role, content):
            return model.chat([{"role": role, "content": content}, *user("?")], rules=rules).text

        assert secret in chat("system", [IMAGE])
        assert chat("system", [IMAGE, {"type": "input_text", "text": secret}]) == "So "
        # It is refused where the text, or whose it is, cannot be told.
        for role, content in (("system", [secret]), ("system", {"a": secret}), ("System", secret)):
            with pytest.raises(RequestError, match=r"^messages: "):
                chat(role, content)
