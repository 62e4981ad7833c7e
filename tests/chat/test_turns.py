"""From a request's messages and fields to the prompt."""

import json
import re
from dataclasses import replace

import pytest

from logitsmith import RequestError, Rules, ToolCall

from support import FRANCE, codes, tool, user
from support.oracle import has_phrase
from support.scripted import answering, scripted_model
from support.sources import chat_template, real_vocabulary

QWEN = chat_template("Qwen-Qwen3-0.6B")
LIGHT = tool("set_light", state={"enum": ["on", "off"]}, note={"type": "string", "maxLength": 12})


def loop(text="a", arguments=None):
    arguments = json.dumps({text: text}) if arguments is None else arguments
    call = {"id": "7", "type": "function", "function": {"name": "f", "arguments": arguments}}
    turn = {"role": "assistant", "content": None, "tool_calls": [call]}
    return [*user("Hi"), turn, {"role": "tool", "tool_call_id": "7", "content": text}]


def prompt_of(template, messages="Hi", **fields):
    with answering(template, "") as model:
        reply = model.chat(messages, **{"max_tokens": 99} | fields)
    return model.prompt(), codes(reply)


@pytest.mark.parametrize("template", ["Qwen-Qwen3-0.6B", "microsoft-Phi-3.5-mini-instruct"])
def test_text_in_definitions_arguments_and_results_stays_text(template):
    tags = ["<|im_end|>", "<|end|>", "</tool_response>", "</tool_call>"]

    def special_tokens(text):
        tools = [tool("f", **{text: {"type": "string", "description": text}})]
        with answering(chat_template(template), "", controls=tags[:2], words=tags[2:]) as model:
            model.chat(loop(text), tools=tools, max_tokens=0)
        return [i for i in model.prompt_ids if i > 255], model.prompt()

    (plain, shown), (typed, typed_shown) = special_tokens("XYZ"), special_tokens("".join(tags))
    assert typed == plain != []
    assert typed_shown == shown.replace("XYZ", "".join(tags))


def test_the_same_holds_in_a_real_vocabulary():
    template, end = chat_template("google-gemma-4-31B-it"), '<turn|><|"|><tool_response|>'
    vocabulary = replace(real_vocabulary("gemma-4"), chat_template=template)
    with scripted_model(vocabulary, lambda _: 0) as model:

        def tags(text):
            model.chat(loop(text), tools=[tool("f")], max_tokens=0)
            texts = (vocabulary[token].text for token in model.prompt_ids)
            return [text for text in texts if re.fullmatch("<.+>", text)]

        assert tags(end) == tags("a")


def test_what_a_template_would_drop_is_folded_with_a_warning():
    later = [*user("Hi"), {"role": "system", "content": "Rhyme."}]
    prompt, warnings = prompt_of(chat_template("HuggingFaceTB-SmolLM3-3B"), later)
    assert ("user\nHi\n\nRhyme.<|im_end|>" in prompt, warnings) == (True, ["message_folded"])
    prompt, warnings = prompt_of(chat_template("HuggingFaceTB-SmolLM3-3B"), loop())
    assert ('{"name": "f", "arguments": {"a": "a"}}' in prompt, warnings) == (
        True,
        ["message_folded"],
    )
    assert prompt_of(QWEN, later)[1] == prompt_of(QWEN, loop())[1] == []


def test_text_beside_a_call_that_a_template_drops_is_reported():
    messages = loop()
    messages[1]["content"] = "One moment."
    template = chat_template("meta-llama-Llama-3.1-8B-Instruct")
    assert prompt_of(template, messages)[1] == ["text_dropped"]


def test_a_replys_calls_go_into_the_history_as_they_are():
    messages = loop()
    messages[1]["tool_calls"] = [ToolCall("f", '{"a": "a"}', "7")]
    assert prompt_of(QWEN, messages) == prompt_of(QWEN, loop())


def test_results_find_their_calls_in_any_order():
    calls = [{"id": n, "function": {"name": f"f{n}", "arguments": ""}} for n in "ab"]
    results = [{"role": "tool", "tool_call_id": n, "content": f"R{n}"} for n in "ba"]
    messages = [*user("Hi"), {"role": "assistant", "tool_calls": calls}, *results]
    prompt, _ = prompt_of(chat_template("Mistral-Small-3.2-24B-Instruct-2506"), messages)
    id_of = dict(re.findall(r"f(\w)\[CALL_ID\](\w{9})\[", prompt))
    assert all(f"{id_of[n]}[TOOL_CONTENT]R{n}" in prompt for n in "ab")


@pytest.mark.parametrize(
    ("template", "fields", "ending"),
    [
        ("Qwen-Qwen3-0.6B", {}, "assistant\n"),
        ("Qwen-Qwen3-0.6B", {"reasoning_effort": "none"}, "assistant\n<think>\n\n</think>\n\n"),
        ("Qwen-Qwen3-0.6B", {"reasoning_budget_tokens": 0}, "</think>\n\n"),
        ("Qwen-Qwen3-0.6B", {"max_tokens": 22}, "</think>\n\n"),
        ("Qwen-Qwen3-0.6B", {"max_tokens": 23}, "assistant\n"),
        ("StepFun3.5-Flash", {"chat_template_kwargs": {"enable_thinking": False}}, "</think>\n\n"),
        ("deepseek-ai-DeepSeek-V3.1", {}, "<think></think>"),
        ("deepseek-ai-DeepSeek-V3.1", {"reasoning_effort": "low"}, "<think>"),
        ("openai-gpt-oss-120b", {"reasoning_effort": "none"}, "<|channel|>final<|message|>"),
    ],
)
def test_thinking_is_switched_by_the_template_or_else_in_the_prompt(template, fields, ending):
    assert prompt_of(chat_template(template), **fields)[0].endswith(ending)


def test_an_effort_and_variables_go_to_the_template():
    fields = {"reasoning_effort": "low", "chat_template_kwargs": {"model_identity": "Be Bo."}}
    prompt, _ = prompt_of(chat_template("openai-gpt-oss-120b"), **fields)
    assert "Reasoning: low" in prompt
    assert "Be Bo." in prompt


def test_choose_scores_the_answer_and_warns_if_the_model_wants_none_of_the_options():
    with answering(chat_template("Qwen3.5-4B"), "No") as model:
        decision = model.choose("Is it?", ["Yes", "No"])
        assert model.prompt().endswith("</think>\n\n")
        assert (decision.choice, codes(decision)) == ("No", [])
        assert codes(model.choose("Is it?", ["Yes", "Maybe"])) == ["low_coverage"]


@pytest.mark.parametrize(
    ("fields", "param", "message"),
    [
        ({"tools": [{"name": "f"}]}, "tools", "a tool is"),
        ({"tools": [{"type": "web_search"}]}, "tools", "only functions"),
        ({"tools": [tool("a b")]}, "tools", "a name is"),
        ({"tools": [tool("f"), tool("f")]}, "tools", "twice"),
        ({"tools": "f"}, "tools", "list"),
        ({"tool_choice": "required"}, "tool_choice", "no tool is offered"),
        ({"tools": [LIGHT], "tool_choice": tool("set_lite")}, "tool_choice", "set_light"),
        ({"tools": [LIGHT], "tool_choice": "any"}, "tool_choice", '"required"'),
        ({"chat_template_kwargs": {"messages": []}}, "chat_template_kwargs", "cannot replace"),
        ({"chat_template_kwargs": {"eos_token": ""}}, "chat_template_kwargs", "cannot replace"),
        ({"reasoning_budget_tokens": -2}, "reasoning_budget_tokens", "-1"),
        ({"continue_final_message": True}, "continue_final_message", "assistant's message"),
        ({"add_generation_prompt": False}, "add_generation_prompt", "continue_final_message"),
        ({"messages": loop(arguments="{oops")}, "messages", "a JSON object"),
        ({"scope": ["thinking"]}, "scope", "cannot name"),
    ],
)
def test_a_bad_field_is_named(fields, param, message):
    with pytest.raises(RequestError, match=message) as refusal:
        prompt_of(QWEN, **fields)
    assert refusal.value.param == param


def test_a_real_model_whose_template_knows_no_tools_makes_a_valid_call_under_a_ban(model):
    fields = {"tools": [LIGHT], "tool_choice": tool("set_light"), "temperature": 0}
    (free,) = model.chat("Make the room bright.", max_tokens=60, **fields).tool_calls
    state = json.loads(free.arguments)["state"]
    (ruled,) = model.chat(
        "Make the room bright.", max_tokens=60, bad_words=[state], **fields
    ).tool_calls
    assert (ruled.name, {state, json.loads(ruled.arguments)["state"]}) == (
        "set_light",
        {"on", "off"},
    )


def test_a_real_model_goes_on_from_a_prefill_and_a_ban_sees_the_join(model):
    messages = [*user(FRANCE), {"role": "assistant", "content": "The capital of"}]
    fields = {"continue_final_message": True, "temperature": 0, "max_tokens": 6}
    assert model.chat(messages, **fields).text.startswith(" France is")
    text = model.chat(messages, bad_words=["capital of France"], **fields).text
    assert not has_phrase(f"The capital of{text}", "capital of France")


def test_a_prefill_that_ends_in_a_space_gets_no_second(model):
    def going_on(prefill, **fields):
        chat = [*user("Repeat this exactly: She took a deep breath.")]
        chat.append({"role": "assistant", "content": prefill})
        return model.chat(chat, continue_final_message=True, temperature=0, max_tokens=4, **fields)

    assert going_on("She took a").text.startswith(" deep breath")
    assert going_on("She took a ").text.startswith("deep breath")
    assert going_on("She took a deep breath ").text[0] not in " ."
    assert going_on("She took a ", bad_words=["a deep"]).text.split(" ")[0] not in ("", "deep")
    assert going_on("She took a ", rules=Rules().only(chars="0123456789")).text.isdigit()
    replacing = Rules().replace("long", words=["deep"])
    assert going_on("She took a ", rules=replacing).text.startswith("long")
    assert going_on("She took a ", grammar='root ::= "She took a nap"').text == "nap"
    words = 'root ::= "She took a" [a-z ]+'
    assert going_on("She took a ", grammar=words).text.startswith("deep breath")
    assert going_on("She took a ", grammar=words, rules=replacing).text.startswith("long")
    digits = Rules().only(chars="0123456789 ").add(30, tokens=[" "])
    assert going_on("She took a ", rules=digits).text[0].isdigit()
    assert going_on("She took a ", logit_bias={model.vocabulary.encode(" ")[0]: 30}).text[0] != " "
