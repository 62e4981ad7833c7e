"""How each family of models marks its thoughts and spells its tool calls.

`chat/capabilities.py` finds a model's rows here from its template. To add a family, add its row:
the parser, the grammar and `markers.py` all come from it. `calls.py` explains the spelling.
"""

from logitsmith.formats.calls import CallFormat, Tags
from logitsmith.formats.sections import Thought

THINK = Thought("<think>\n", "\n</think>\n\n")
THOUGHTS = (
    Thought(  # gpt-oss
        "<|channel|>analysis<|message|>",
        "<|end|>",
        ("<|channel|>final<|message|>", "<|channel|>commentary<|message|>"),
        "<|end|>",
        "<|start|>assistant",
    ),
    Thought("<|channel>thought\n", "\n<channel|>"),  # Gemma 4
    Thought("[THINK]", "[/THINK]"),  # Mistral
    Thought("<|START_THINKING|>", "<|END_THINKING|>", ("<|START_TEXT|>",)),  # Cohere
    Thought("<|START_THINKING|>", "<|END_THINKING|>", ("<|START_RESPONSE|>",)),
    Thought("<|think|>", "<|end|>", ("<|content|>",), "<|end|>", "<|begin|>assistant"),  # Solar
    Thought(  # Inkling
        "<|content_thinking|>",
        "<|end_message|>",
        ("<|content_text|>",),
        "<|end_message|>",
        "<|message_model|>",
    ),
    Thought(  # Muse
        " to=self<|message|>",
        "<|eom|>",
        (" to=user<|message|>", " to=commentary<|message|>"),
        "<|eom|>",
        "<|start|>assistant",
    ),
    Thought("<|open|>think<|sep|>", "<|close|>think<|sep|>", ("<|open|>response<|sep|>",)),  # Kimi
    Thought("Here are my reasoning steps:\n", "\n[BEGIN FINAL RESPONSE]\n"),  # Apriel
    Thought("<|inner_prefix|>", "<|inner_suffix|>"),  # Apertus
    Thought("<seed:think>", "</seed:think>"),
    Thought("<ifm|think>\n", "</ifm|think>"),
    Thought("<mm:think>", "</mm:think>"),  # MiniMax-M3
    Thought("<think:opensource>", "</think:opensource>"),  # Hy3
    THINK,
)

_NAMED = '{"name": "$NAME", "arguments": '
_LLAMA = (
    '{"name": "$NAME", "parameters": ',
    '{"type": "function", "name": "$NAME", "parameters": ',
)


def _json_list(name: str, start: str, end: str, head: str = _NAMED) -> CallFormat:
    """Returns a format whose calls are the items of one JSON list."""
    return CallFormat(
        name, (head,), ("}",), start=f"{start}\n[\n", between=",\n", end=f"\n]\n{end}"
    )


def _invoke(name: str, block: str, prefix: str = "", flag: str = "") -> CallFormat:
    """Returns a format with `<invoke>` and `<parameter>` tags, inside one `block` tag."""
    return CallFormat(
        name,
        (f'<{prefix}invoke name="$NAME">',),
        (f"</{prefix}invoke>",),
        start=f"<{block}>\n",
        end=f"\n</{block}>",
        notation=Tags(f'<{prefix}parameter name="$KEY"{flag}>', f"</{prefix}parameter>"),
    )


def _arg_keys(name: str, tag: str = "{}", after_name: str = "", block: str = "") -> CallFormat:
    """Returns a format with `<arg_key>` and `<arg_value>` tags, whose names follow `tag`."""
    call, key, value = map(tag.format, ("tool_call", "arg_key", "arg_value"))
    return CallFormat(
        name,
        (f"<{call}>$NAME{after_name}",),
        (f"</{call}>",),
        start=block and f"<{block}>\n",
        end=block and f"\n</{block}>",
        notation=Tags(f"<{key}>$KEY</{key}>\n<{value}>", f"</{value}>"),
    )


def _functions(name: str, tag: str, padding: str) -> CallFormat:
    """Returns a format with `<function=...>` and `<parameter=...>` tags."""
    notation = Tags("<parameter=$KEY>", "</parameter>", padding)
    head = f"<{tag}>\n<function=$NAME>"
    tail = f"</function>\n</{tag}>"
    return CallFormat(name, (head,), (tail,), notation=notation)


def _deepseek(name: str, head: str, tail: str) -> CallFormat:
    heads = (f"<｜tool▁call▁begin｜>{head}",)
    tails = (f"{tail}<｜tool▁call▁end｜>",)
    return CallFormat(
        name, heads, tails, start="<｜tool▁calls▁begin｜>", end="<｜tool▁calls▁end｜>"
    )


HERMES = CallFormat("Hermes", (f"<tool_call>\n{_NAMED}",), ("}\n</tool_call>",))
GENERIC = HERMES._replace(name="generic")
CALLS = (
    HERMES,
    _functions("Qwen3-Coder", "tool_call", "\n"),
    _functions("Seed", "seed:tool_call", ""),
    CallFormat(
        "Llama 3",
        (*_LLAMA, *(f"<|python_tag|>{head}" for head in _LLAMA)),
        ("}",),
        triggers=(*(head.removesuffix(', "parameters": ') for head in _LLAMA), "<|python_tag|>"),
        leads=True,
    ),
    CallFormat("Mistral", ("[TOOL_CALLS]$NAME[ARGS]",), between=""),
    CallFormat("Mistral 3.2", ("[TOOL_CALLS]$NAME[CALL_ID]$ID[ARGS]",), between=""),
    _json_list("Mistral Nemo", "[TOOL_CALLS]", "")._replace(tails=(', "id": "$ID"}', "}")),
    CallFormat(
        "Gemma 4", ("<|tool_call>call:$NAME",), ("<tool_call|>",), notation="gemma"
    )._replace(triggers=("<|tool_call>",)),
    CallFormat(
        "gpt-oss",
        tuple(
            f"{address}{kind}<|message|>"
            for address in (
                "<|channel|>commentary to=functions.$NAME",
                " to=functions.$NAME<|channel|>commentary",
            )
            for kind in ("\n<|constrain|>\njson", "\njson", "")
        ),
        between="<|end|><|start|>assistant",
        triggers=("<|channel|>commentary to=", " to=functions"),
        leads=True,
    ),
    _arg_keys("GLM"),
    _deepseek("DeepSeek R1", "function<｜tool▁sep｜>$NAME\n```json\n", "\n```"),
    _deepseek("DeepSeek V3.1", "$NAME<｜tool▁sep｜>", ""),
    _invoke("DeepSeek V3.2", "｜DSML｜function_calls", "｜DSML｜", ' string="$FLAG"'),
    _invoke("DeepSeek V4", "｜DSML｜tool_calls", "｜DSML｜", ' string="$FLAG"'),
    _json_list("Apertus", "<|tools_prefix|>", "<|tools_suffix|>", '{"$NAME": '),
    _json_list("Apriel", "<tool_calls>", "</tool_calls>")._replace(tails=("}", ', "id": "$ID"}')),
    _json_list(
        "Cohere",
        "<|START_ACTION|>",
        "<|END_ACTION|>",
        '{"tool_call_id": "$ID", "tool_name": "$NAME", "parameters": ',
    ),
    CallFormat("functionary", ("<function=$NAME>",), ("</function>",)),
    CallFormat("GigaChat", (f"<|function_call|>\n{_NAMED}",), ("}",)),
    _arg_keys("Hy3", "{}:opensource", "<tool_sep:opensource>", "tool_calls:opensource"),
    _arg_keys("IFM", "ifm|{}", block="ifm|tool_calls"),
    CallFormat(
        "Inkling",
        ('$NAME<|content_invoke_tool_json|>{"name": "$NAME", "args": ',),
        ("}<|end_message|>",),
        between="<|message_model|>",
        triggers=("$NAME<|content_invoke_tool_json|>",),
        leads=True,
    ),
    CallFormat(
        "Kimi K2",
        ("<|tool_call_begin|>functions.$NAME:$ID<|tool_call_argument_begin|>",),
        ("<|tool_call_end|>",),
        start="<|tool_calls_section_begin|>",
        end="<|tool_calls_section_end|>",
    ),
    CallFormat(
        "MiniCPM",
        ('<function name="$NAME">',),
        ("</function>",),
        notation=Tags('<param name="$KEY">', "</param>", wrapper=("<![CDATA[", "]]>")),
    ),
    CallFormat("MiniMax-M1", (_NAMED,), ("}",), start="<tool_calls>\n", end="\n</tool_calls>"),
    _invoke("MiniMax-M2", "minimax:tool_call"),
    CallFormat(
        "Muse",
        (' to=$NAME<|message|><atem:function_calls>\n<atem:invoke name="$NAME">',),
        ("</atem:invoke>\n</atem:function_calls>",),
        between="<|eom|><|start|>assistant",
        notation=Tags('<atem:parameter name="$KEY">', "</atem:parameter>"),
        triggers=(" to=$NAME<|message|>",),
        leads=True,
    ),
    _json_list("Nemotron", "<TOOLCALL>", "</TOOLCALL>"),
    CallFormat(
        "Solar",
        ("<|tool_call:begin|>$ID<|tool_call:name|>$NAME<|tool_call:args|>",),
        ("<|tool_call:end|>",),
        start="<|tool_calls|>",
    ),
)
