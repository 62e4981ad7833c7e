"""The fields of a chat request that shape its prompt, checked."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from logitsmith.decoding.options import explained
from logitsmith.errors import RequestError, blame, quote, suggestion
from logitsmith.grammar.calls import Tool

Fields = TypeVar("Fields", bound=BaseModel)

_NAME = re.compile(r"[\w.:/-]{1,128}")
_EXAMPLE = '{"type": "function", "function": {"name": "get_weather", "parameters": {...}}}'


class ChatFields(BaseModel):
    """`docs/replies/reasoning-and-tools.md` describes each."""

    model_config = ConfigDict(frozen=True)

    tools: list[dict[str, Any]] = []
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    reasoning_effort: str | None = Field(None, pattern=r"^[a-z_]{1,32}$")
    reasoning_budget_tokens: int | None = Field(None, ge=-1)  # -1: as many as there is room for
    reasoning_format: Literal["auto", "deepseek", "none"] = "auto"
    chat_template_kwargs: dict[str, Any] = {}
    continue_final_message: bool = False
    add_generation_prompt: bool = True


CHAT_FIELDS = tuple(ChatFields.model_fields)


class OfferedTools(NamedTuple):
    """The tools of a request."""

    definitions: list[dict[str, Any]]  # for the prompt, in OpenAI's shape
    callable: list[Tool]
    must_call: bool
    several: bool  # whether a reply may make more than one call


def validated(model: type[Fields], fields: Mapping[str, Any]) -> Fields:
    """Validates those of a request's fields that `model` has, and reads None as absent."""
    given = {name: value for name, value in fields.items() if value is not None}
    try:
        return model.model_validate(given)
    except ValidationError as invalid:
        raise explained(invalid) from None


def parse_fields(fields: Mapping[str, Any]) -> ChatFields:
    return validated(ChatFields, fields)


def offered_tools(fields: ChatFields) -> OfferedTools:
    """Reads `tools` and the fields that narrow them down."""
    with blame("tools"):
        definitions, tools = _read_tools(fields.tools)
    with blame("tool_choice"):
        mode, names = _choice(fields.tool_choice, list(tools))
        for name in names:
            if name not in tools:
                fix = suggestion(name, tools) if tools else "Send it there."
                raise RequestError(f"{quote(name)} is not among the tools. {fix}")
        if mode == "none":
            return OfferedTools(definitions=[], callable=[], must_call=False, several=False)
        if mode != "auto" and not names:
            raise RequestError("it asks for a call, but no tool is offered. Send tools.")
    return OfferedTools(
        definitions=definitions,
        callable=[tools[name] for name in dict.fromkeys(names)],
        must_call=mode != "auto",
        several=fields.parallel_tool_calls and mode != "function",
    )


def _read_tools(given: list[dict[str, Any]]) -> tuple[list[dict[str, Any]], dict[str, Tool]]:
    """Returns the tools' definitions for the prompt, and the tools by name."""
    definitions = []
    tools: dict[str, Tool] = {}
    for tool in given:
        function = _function(tool)
        name = _name(tool)
        if name in tools:
            raise RequestError(f"{quote(name)} is there twice. Give each tool its own name.")
        description = function.get("description") or ""
        parameters = function.get("parameters") or {"type": "object", "properties": {}}
        if not (isinstance(description, str) and isinstance(parameters, dict)):
            raise RequestError(f"{quote(name)} needs a text as its description, and a schema.")
        shown = {"name": name, "description": description, "parameters": parameters}
        definitions.append({"type": "function", "function": shown})
        tools[name] = Tool(name, parameters, function.get("strict") is True)
    return definitions, tools


def _choice(choice: str | dict[str, Any], names: list[str]) -> tuple[str, list[str]]:
    """Returns the mode, and the names of the tools that may be called."""
    if choice in ("none", "auto", "required"):
        return str(choice), names
    if isinstance(choice, dict) and choice.get("type") == "function":
        return "function", [_name(choice)]
    match choice:
        case {"allowed_tools": {"mode": "auto" | "required" as mode, "tools": [*allowed]}}:
            return mode, list(map(_name, allowed))
    named = '{"type": "function", "function": {"name": ...}}'
    raise RequestError(f'give "none", "auto", "required" or {named}, not {quote(choice)}.')


def _function(tool: object) -> dict[str, Any]:
    match tool:
        case {"function": dict(function), **rest} if rest.get("type", "function") == "function":
            return function
        case {"type": str(kind)} if kind != "function":
            message = f"only functions are supported, not {quote(kind)}. Leave that tool out."
            raise RequestError(message, code="unsupported")
    raise RequestError(f"a tool is {_EXAMPLE}, not {quote(tool)}.")


def _name(tool: object) -> str:
    name = _function(tool).get("name")
    if isinstance(name, str) and _NAME.fullmatch(name):
        return name
    raise RequestError(f"a name is up to 128 letters, digits and _ - . : /, unlike {quote(name)}.")
