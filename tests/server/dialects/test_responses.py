"""The Responses API, as OpenAI's own client and the agent libraries use it."""

import asyncio
import json
from contextlib import contextmanager
from typing import Literal

import openai
import pytest
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import BaseModel, TypeAdapter

from support import FRANCE, tool, user
from support.scripted import answering, scripted_model, toy_vocabulary
from support.servers import CHAT, serving_model, without_vocabulary
from support.sources import chat_template

ROUTE = "/v1/responses"
CALL = '¦\n¦<tool_call>¦\n{"name": "send", "arguments": {"body": "¦%s¦"}}\n¦</tool_call>'
REPLY = "<think>¦\n¦Hm¦.¦\n¦</think>¦\n\n¦On¦ it" + CALL % "a" + CALL % "b"
SEND = tool("send", body={"type": "string"})
FLAT = {"type": "function", **SEND["function"]}
BODY = {"model": "m", "input": "Go", "tools": [FLAT], "temperature": 0}


@contextmanager
def client_of(server):
    with openai.OpenAI(base_url=f"{server.url}/v1", api_key="-", max_retries=0) as client:
        yield client.responses


@pytest.fixture(scope="module")
def qwen():
    template = chat_template("Qwen-Qwen3-0.6B")
    with answering(template, REPLY) as model, serving_model(model) as server:
        server.model = model
        yield server


def events(server, **body):
    """Checks each event against the client's own types, and its name and number."""
    found = []
    for block in server.post(ROUTE, json=body | {"stream": True}).text.split("\n\n")[:-1]:
        name, data = block.split("\n")
        found.append(event := json.loads(data.removeprefix("data: ")))
        assert (name, event["sequence_number"]) == (f"event: {event['type']}", len(found) - 1)
        TypeAdapter(ResponseStreamEvent).validate_python(event)
    return found


def test_whole_and_streamed_responses_have_the_same_items(qwen):
    with client_of(qwen) as responses:
        whole = responses.create(**BODY)
        with responses.stream(**BODY) as stream:
            deltas = [(e.output_index, e.delta) for e in stream if e.type.endswith(".delta")]
            streamed = stream.get_final_response()
    for response in (whole, streamed):
        thought, _, *calls = response.output
        assert (thought.content[0].text, response.output_text) == ("Hm.", "On it")
        assert [(c.name, json.loads(c.arguments)["body"]) for c in calls] == [
            ("send", "a"),
            ("send", "b"),
        ]
        assert response.status == "completed"
        assert response.usage.output_tokens == len(REPLY.split("¦"))
        assert response.usage.output_tokens_details.reasoning_tokens == 6
    joined = ["".join(text for index, text in deltas if index == at) for at in range(4)]
    assert joined == ["Hm.", "On it", *(call.arguments for call in calls)]


def test_the_shapes_are_the_clients_own_and_each_item_is_closed_before_the_next(qwen):
    Response.model_validate(qwen.ok(ROUTE, **BODY, top_logprobs=2))
    found = events(qwen, **BODY, top_logprobs=2)
    text = "content_part.added {0}.delta {0}.delta {0}.done content_part.done"
    call = "function_call_arguments.delta function_call_arguments.done"
    items = [text.format("reasoning_text"), text.format("output_text"), call, call]
    expected = " ".join(f"output_item.added {item} output_item.done" for item in items)
    kinds = " ".join(event["type"].removeprefix("response.") for event in found)
    assert kinds == f"created in_progress {expected} completed"
    done = [event["item"] for event in found if event["type"] == "response.output_item.done"]
    assert done == found[-1]["response"]["output"]


def test_items_sent_back_give_the_prompt_of_the_same_chat(qwen):
    with client_of(qwen) as responses:
        output = responses.create(**BODY).output
        results = [
            {"type": "function_call_output", "call_id": call.call_id, "output": text}
            for call, text in zip(
                output[2:], ["1", [{"type": "input_text", "text": "2"}]], strict=True
            )
        ]
        asked = user([{"type": "input_text", "text": "Go"}])
        responses.create(**BODY | {"input": [*asked, *output, *results]}, instructions="Be brief.")
    prompt = qwen.model.prompt()
    calls = [{"function": {"name": "send", "arguments": {"body": body}}} for body in "ab"]
    turn = {"role": "assistant", "content": "On it", "reasoning": "Hm.", "tool_calls": calls}
    messages = [{"role": "system", "content": "Be brief."}, *user("Go"), turn]
    messages += [{"role": "tool", "content": text} for text in "12"]
    qwen.ok(CHAT, messages=messages, tools=[SEND])
    assert prompt == qwen.model.prompt()
    assert "Hm." in prompt


@pytest.mark.parametrize(
    "choice",
    [
        {"type": "function", "name": "other"},
        {
            "type": "allowed_tools",
            "mode": "required",
            "tools": [{"type": "function", "name": "other"}],
        },
    ],
)
def test_tool_choice(qwen, choice):
    tools = [FLAT, {"type": "function", "name": "other", "parameters": None}]
    reply = qwen.ok(ROUTE, **BODY | {"tools": tools}, tool_choice=choice, max_output_tokens=300)
    assert {item["name"] for item in reply["output"] if "name" in item} == {"other"}


def test_reasoning_can_be_turned_off(qwen):
    qwen.ok(ROUTE, **BODY, reasoning={"effort": "none"}, max_output_tokens=100)
    assert qwen.model.prompt().endswith("</think>\n\n")


def test_logprobs_are_the_answers(qwen):
    reply = qwen.ok(ROUTE, **BODY, include=["message.output_text.logprobs"])
    assert [s["token"] for s in reply["output"][1]["content"][0]["logprobs"]] == ["On", " it"]


def test_a_reply_that_is_cut_is_incomplete(toy):
    response = events(toy, input="Go", max_output_tokens=2, min_tokens=2)[-1]["response"]
    assert (response["status"], response["output"][0]["status"]) == ("incomplete", "incomplete")
    assert response["incomplete_details"] == {"reason": "max_output_tokens"}


def test_an_empty_answer_is_still_a_message(toy):
    (message,) = toy.ok(ROUTE, input="Go", temperature=0)["output"]
    assert (message["status"], message["content"][0]["text"]) == ("completed", "")


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"conversation": "c"}, "conversation", "stores nothing"),
        ({"background": True}, "background", "stores nothing"),
        ({"input": [{"id": "msg_1"}]}, "input", "stores nothing"),
        ({"input": None}, "input", "give a text"),
        ({"input": user([{"type": "input_image"}])}, "input", "Send text"),
        ({"input": [{"type": "computer_call"}]}, "input", "not supported"),
        ({"input": [{"role": "robot", "content": "a"}]}, "input", "input: unknown role"),
        ({"input": [{"role": "assistant", "tool_calls": [{}]}]}, "input", "function_call"),
        ({"max_output_tokens": -5}, "max_output_tokens", "max_output_tokens: should"),
        ({"text": {"format": {"type": "xml"}}}, "text.format", "xml"),
        ({"text": {"fromat": {"type": "json_object"}}}, "text", "unknown field 'fromat'"),
        ({"reasoning": {"effort": "low"}, "reasoning_effort": "high"}, "reasoning_effort", "one"),
        ({"n": 2}, "n", "not supported"),
        ({"bad_wrods": ["a"]}, "bad_wrods", "Did you mean"),
    ],
)
def test_refusals_name_this_apis_fields(toy, fields, param, message):
    error = toy.refusal(ROUTE, **{"input": "Go", "stream": True, **fields})
    assert error["param"] == param
    assert message in error["message"]


def test_a_number_that_cannot_be_sent_back_is_refused(toy):
    body = '{"input": "Go", "text": {"format": {"type": "text"}}, "tool_choice": %s}'
    choice = '{"type": "allowed_tools", "mode": "auto", "tools": [], "x": 1e999}'
    assert toy.post(ROUTE, content=body % choice).json()["error"]["param"] == "tool_choice"


def test_what_is_asked_for_but_not_done_is_a_warning(toy):
    def warned(**fields):
        return [w["param"] for w in toy.ok(ROUTE, input="Go", **fields)["logitsmith"]["warnings"]]

    assert warned(store=False, background=False, n=1, include=["reasoning.encrypted_content"]) == []
    asked = {"store": True, "truncation": "auto", "text": {"verbosity": "low"}}
    assert warned(**asked, reasoning={"summary": "auto"}) == [
        "store",
        "truncation",
        "text.verbosity",
        "reasoning",
    ]
    assert warned(tools=[{"type": "web_search"}]) == ["tools"]
    assert warned(ignore_eos=True) == ["max_output_tokens"]
    assert "stores no responses" in toy.get(f"{ROUTE}/resp_1").json()["error"]["message"]


def test_a_failure_in_a_stream_raises_in_the_client():
    with scripted_model(toy_vocabulary(), lambda _: float("nan")) as m, serving_model(m) as server:
        *_, error, failed = events(server, input="Go")
        assert (error["type"], failed["response"]["status"]) == ("error", "failed")
        with client_of(server) as responses, pytest.raises(openai.APIError, match="not finite"):
            list(responses.create(model="m", input="Go", stream=True))


def test_it_needs_no_vocabulary(qwen, monkeypatch):
    with without_vocabulary(qwen.model, monkeypatch) as server:
        assert len(events(server, **BODY, top_logprobs=1)[-1]["response"]["output"]) == 4


def test_a_real_model_keeps_a_ban_whole_and_streamed(server):
    body = {"model": "m", "input": FRANCE, "temperature": 0, "max_output_tokens": 14}
    with client_of(server) as responses:
        assert "Paris" in responses.create(**body).output_text
        text = responses.create(**body, extra_body={"bad_words": ["Paris"]}).output_text
        with responses.stream(**body, extra_body={"bad_words": ["Paris"]}) as stream:
            deltas = [event.delta for event in stream if event.type == "response.output_text.delta"]
    assert "".join(deltas) == text
    assert "capital" in text
    assert "Paris" not in text


class Capital(BaseModel):
    city: Literal["Paris", "Lyon"]


def test_a_real_model_fills_a_schema_and_calls_a_tool(server):
    body = {"model": "m", "input": FRANCE, "temperature": 0, "extra_body": {"bad_words": ["Paris"]}}
    with client_of(server) as responses:
        assert responses.parse(**body, text_format=Capital).output_parsed.city == "Lyon"
        calling = {"tools": [openai.pydantic_function_tool(Capital)], "parallel_tool_calls": False}
        with responses.stream(**body, **calling, tool_choice="required") as stream:
            assert stream.get_final_response().output[0].parsed_arguments.city == "Lyon"


@pytest.mark.filterwarnings("ignore")
def test_langchain(qwen):
    from langchain_openai import ChatOpenAI

    chat = ChatOpenAI(base_url=f"{qwen.url}/v1", api_key="-", temperature=0, use_responses_api=True)
    first, *rest = chat.bind_tools([SEND]).stream("Go")
    for reply in (sum(rest, first), chat.bind_tools([SEND]).invoke("Go")):
        assert (reply.text, [call["args"]["body"] for call in reply.tool_calls]) == (
            "On it",
            ["a", "b"],
        )
        results = [
            {"role": "tool", "tool_call_id": c["id"], "content": "1"} for c in reply.tool_calls
        ]
        chat.bind_tools([SEND]).invoke([*user("Go"), reply, *results])
        assert "On it\n<tool_call>" in qwen.model.prompt()


@pytest.mark.filterwarnings("ignore")
def test_pydantic_ai(server):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def run():
        async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="-") as client:
            model = OpenAIResponsesModel("m", provider=OpenAIProvider(openai_client=client))
            settings = {"temperature": 0, "parallel_tool_calls": False}
            settings["extra_body"] = {"bad_words": ["Paris"]}
            return await Agent(model, output_type=Capital).run(FRANCE, model_settings=settings)

    assert asyncio.run(run()).output.city == "Lyon"
