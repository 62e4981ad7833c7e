"""Tool loops through the proxy, with a full-size model in the real llama-server."""

import asyncio
import json
import os

import pytest
from agents import Agent, ModelSettings, OpenAIResponsesModel, RunConfig, Runner, function_tool
from openai import AsyncOpenAI, OpenAI

from support import tool, user
from support.oracle import has_phrase
from support.servers import LLAMA_SERVER, foreign_server, serving
from support.sources import chat_template, official_gguf

pytestmark = [
    pytest.mark.models,
    pytest.mark.skipif(not LLAMA_SERVER, reason="llama-server is not on PATH or in LLAMA_SERVER"),
]

QUESTION = "What is the weather in Lisbon? Use your tool, and then answer in two short sentences."
OWN_FIELDS = {"bad_words": ["hail"], "chat_template_kwargs": {"enable_thinking": False}}


@pytest.fixture(scope="module")
def upstream():
    path = os.environ.get("SMOLLM3_GGUF") or official_gguf("HuggingFaceTB/SmolLM3-3B")
    options = ["--jinja", "--model", path, "--ctx-size", 2048, "--parallel", 1, "--alias", "test"]
    # llama-server learns how calls are written from a template, and SmolLM3's own shows none.
    options += ["--chat-template", chat_template("Qwen-Qwen3-0.6B")]
    with foreign_server(LLAMA_SERVER, *options) as server:
        yield server


@pytest.fixture(scope="module", params=["retry", "rewind"])
def proxy(request, upstream):
    with serving("--upstream", upstream.url, "--upstream-method", request.param) as server:
        yield server


def get_weather(city: str) -> str:
    """Returns the weather in a city."""
    return "13 degrees, with hail." if city == "Lisbon" else "No such city."


def assert_tells_the_weather(text):
    assert "13" in text
    assert not has_phrase(text, "hail")


def test_a_tool_loop_by_chat(proxy):
    messages = user(QUESTION)
    fields = {"model": "test", "temperature": 0, "max_tokens": 80, "extra_body": OWN_FIELDS}
    fields["tools"] = [tool("get_weather", city={"type": "string"})]
    with OpenAI(base_url=f"{proxy.url}/v1", api_key="-", timeout=600) as client:
        said = client.chat.completions.create(messages=messages, **fields).choices[0].message
        (call,) = said.tool_calls
        result = get_weather(**json.loads(call.function.arguments))
        messages += [said, {"role": "tool", "tool_call_id": call.id, "content": result}]
        reply = client.chat.completions.create(messages=messages, **fields)
    assert (reply.choices[0].finish_reason, reply.logitsmith["rewinds"] > 0) == ("stop", True)
    assert_tells_the_weather(reply.choices[0].message.content)


def test_a_tool_loop_by_the_agents_sdk(proxy):
    async def run():
        async with AsyncOpenAI(base_url=f"{proxy.url}/v1", api_key="-", timeout=600) as client:
            agent = Agent(
                "Forecaster",
                tools=[function_tool(get_weather)],
                model=OpenAIResponsesModel("test", client),
                model_settings=ModelSettings(temperature=0, max_tokens=80, extra_body=OWN_FIELDS),
            )
            offline = RunConfig(tracing_disabled=True)
            result = Runner.run_streamed(agent, QUESTION, run_config=offline)
            async for _ in result.stream_events():
                pass
            return result

    result = asyncio.run(run())
    assert "tool_call_output_item" in [item.type for item in result.new_items]
    assert_tells_the_weather(result.final_output)
