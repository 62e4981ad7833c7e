"""A full-size model. It takes 13 GB of disk, so only `make test-models` runs this."""

import asyncio
import json
import subprocess

import pytest
from openai import AsyncOpenAI, OpenAI
from pydantic import BaseModel
from pydantic_ai import Agent
from pydantic_ai.exceptions import ContentFilterError
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from support import FRANCE, tool, user
from support.oracle import has_phrase
from support.servers import CHAT, COMMAND, serving

pytestmark = pytest.mark.models

SMOLLM3 = "HuggingFaceTB/SmolLM3-3B"
DIRECT = {"reasoning_effort": "none", "temperature": 0, "max_tokens": 120}
TASK = "Find where Ana lives, and then get the weather there. Call one tool at a time."
BANS = pytest.mark.parametrize("banned", [[], ["hail", "name", "city"]], ids=["free", "banned"])


class Report(BaseModel):
    city: str
    degrees: int
    sky: str


@pytest.fixture(scope="module")
def smollm3():
    with serving("--model", SMOLLM3, "--parallel", 1, "--context", 2048) as server:
        server.timeout = 600
        yield server


def test_generate_writes_the_thought_to_standard_error():
    options = ["--temperature", "0", "--max-tokens", "40", "--reasoning-budget-tokens", "8"]
    line = [COMMAND, "generate", "-m", SMOLLM3, "--context", "512", *options, FRANCE]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert "Okay, the user" in result.stderr
    assert "Paris" in result.stdout
    assert "Okay" not in result.stdout


def streamed(server, **fields):
    events = server.events(CHAT, messages=user(FRANCE), temperature=0, max_tokens=48, **fields)
    deltas = [event["choices"][0]["delta"] for event in events]
    parts = ("reasoning_content", "content")
    return [[d[part] for d in deltas if d.get(part)] for part in parts], events[-1]["logitsmith"]


def test_a_streamed_reply_keeps_a_ban_in_its_thought_and_its_answer(smollm3):
    (thought, answer), _ = streamed(smollm3)
    assert has_phrase("".join(thought), "okay")
    assert has_phrase("".join(answer), "Paris")
    parts, extension = streamed(smollm3, bad_words=["Paris", "okay", "think"])
    for pieces in parts:
        assert len(pieces) > 5
        assert has_phrase("".join(pieces), "France")
        assert not any(has_phrase("".join(pieces), word) for word in ("Paris", "okay", "think"))
    assert extension["rewinds"]


def find_home(person: str) -> str:
    """Returns the city in which a person lives."""
    return "Lisbon" if person == "Ana" else "unknown"


def get_weather(city: str) -> str:
    """Returns the weather in a city."""
    return "Hail, 13 degrees." if city == "Lisbon" else "No such city."


def assert_reports_the_weather(report, used, banned):
    assert used[0] == "find_home"
    assert "get_weather" in used
    assert (report.city, report.degrees) == ("Lisbon", 13)
    assert has_phrase(report.sky, "hail") == ("hail" not in banned)


@BANS
def test_openais_client_runs_a_tool_loop_and_gets_a_typed_output(smollm3, banned):
    functions, text = {"find_home": find_home, "get_weather": get_weather}, {"type": "string"}
    tools = [tool("find_home", person=text), tool("get_weather", city=text)]
    for offered in tools:
        offered["function"]["description"] = functions[offered["function"]["name"]].__doc__
    fields, messages, used = {"model": "m", "extra_body": {"bad_words": banned}}, user(TASK), []
    with OpenAI(base_url=f"{smollm3.url}/v1", api_key="-", timeout=600) as client:
        chats, fields = client.chat.completions, fields | DIRECT
        for _ in range(2):
            turn = chats.create(messages=messages, tools=tools, parallel_tool_calls=False, **fields)
            (call,) = turn.choices[0].message.tool_calls
            used.append(call.function.name)
            result = functions[call.function.name](**json.loads(call.function.arguments))
            answer = {"role": "tool", "tool_call_id": call.id, "content": result}
            messages += [turn.choices[0].message, answer]
        typed = chats.parse(messages=messages, response_format=Report, **fields)
    assert_reports_the_weather(typed.choices[0].message.parsed, used, banned)


def test_the_responses_api_streams_a_thought_and_a_call_and_takes_its_result(smollm3):
    weather = tool("get_weather", city={"type": "string"})["function"]
    fields = {"model": "m", "tools": [{"type": "function", **weather}], "temperature": 0}
    fields["extra_body"] = {"bad_words": ["okay"], "reasoning_budget_tokens": 12}
    asked = user("What is the weather in Lisbon?")
    with OpenAI(base_url=f"{smollm3.url}/v1", api_key="-", timeout=600) as client:
        forced = {"tool_choice": "required", "parallel_tool_calls": False}
        with client.responses.stream(input=asked, **forced, **fields) as stream:
            thought, *_, call = output = stream.get_final_response().output
        assert thought.content[0].text.strip()
        assert not has_phrase(thought.content[0].text, "okay")
        assert json.loads(call.arguments) == {"city": "Lisbon"}
        result = {"type": "function_call_output", "call_id": call.call_id}
        items = [*asked, *output, result | {"output": get_weather("Lisbon")}]
        fields |= {"reasoning": {"effort": "none"}, "max_output_tokens": 40, "tool_choice": "none"}
        assert "13" in client.responses.create(input=items, **fields).output_text


def run_pydantic_agent(smollm3, banned):
    async def run():
        async with AsyncOpenAI(base_url=f"{smollm3.url}/v1", api_key="-", timeout=600) as client:
            model = OpenAIChatModel("m", provider=OpenAIProvider(openai_client=client))
            agent = Agent(model, output_type=Report, tools=[find_home, get_weather])
            settings = {"parallel_tool_calls": False, "extra_body": DIRECT | {"bad_words": banned}}
            return await agent.run(TASK, model_settings=settings)

    return asyncio.run(run())


def test_a_banned_word_that_is_copied_into_an_argument_ends_the_agents_run(smollm3):
    with pytest.raises(ContentFilterError):
        run_pydantic_agent(smollm3, ["hail", "name", "city"])


@pytest.mark.parametrize("banned", [[], ["name", "city"]], ids=["free", "keys banned"])
def test_pydantic_ai_runs_a_tool_loop_and_gets_a_typed_output(smollm3, banned):
    result = run_pydantic_agent(smollm3, banned)
    parts = [part for message in result.all_messages() for part in message.parts]
    used = [part.tool_name for part in parts if part.part_kind == "tool-call"]
    assert_reports_the_weather(result.output, used, banned)
