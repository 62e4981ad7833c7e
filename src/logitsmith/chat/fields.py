"""The fields of a chat request that shape its prompt, checked."""

import re
from collections.abc import Mapping
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from logitsmith.decoding.options import explained
from logitsmith.errors import RequestError, blame, quote, suggestion
from logitsmith.grammar.calls import Tool

Shape = TypeVar("Shape", bound=BaseModel)

_NAME = re.compile(r"[\w.:/-]{1,128}")
_EXAMPLE = '{"type": "function", "function": {"name": "get_weather", "parameters": {...}}}'


class ChatFields(BaseModel):
    """`docs/reasoning-and-tools.md` describes each."""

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


class Offer(NamedTuple):
    """The tools of a request."""

    definitions: list[dict[str, Any]]  # for the prompt, in OpenAI's shape
    callable: list[Tool]
    must_call: bool
    several: bool  # whether a reply may make more than one call


def validated(shape: type[Shape], fields: Mapping[str, Any]) -> Shape:
    """Validates those of a request's fields that `shape` has, and reads None as absent."""
    try:
        return shape.model_validate({k: v for k, v in fields.items() if v is not None})
    except ValidationError as invalid:
        raise explained(invalid) from None


parse_fields = partial(validated, ChatFields)


def offer_of(fields: ChatFields) -> Offer:
    """Reads `tools` and the fields that narrow them down."""
    definitions, tools = [], dict[str, Tool]()
    with blame("tools"):
        for given in fields.tools:
            function, name = _function(given), _name(given)
            if name in tools:
                raise RequestError(f"{quote(name)} is there twice. Give each tool its own name.")
            about = function.get("description") or ""
            parameters = function.get("parameters") or {"type": "object", "properties": {}}
            if not (isinstance(about, str) and isinstance(parameters, dict)):
                raise RequestError(f"{quote(name)} needs a text as its description, and a schema.")
            shown = {"name": name, "description": about, "parameters": parameters}
            definitions.append({"type": "function", "function": shown})
            tools[name] = Tool(name, parameters, function.get("strict") is True)
    with blame("tool_choice"):
        mode, names = _choice(fields.tool_choice, [*tools])
        if unknown := next((name for name in names if name not in tools), None):
            fix = suggestion(unknown, tools) if tools else "Send it there."
            raise RequestError(f"{quote(unknown)} is not among the tools. {fix}")
        if mode == "none":
            return Offer([], [], must_call=False, several=False)
        if mode != "auto" and not names:
            raise RequestError("it asks for a call, but no tool is offered. Send tools.")
    chosen, several = [tools[n] for n in dict.fromkeys(names)], fields.parallel_tool_calls
    return Offer(definitions, chosen, mode != "auto", several and mode != "function")


def _choice(choice: str | dict[str, Any], names: list[str]) -> tuple[str, list[str]]:
    """Returns the mode, and the names of the tools that may be called."""
    if choice in ("none", "auto", "required"):
        return str(choice), names
    if isinstance(choice, dict) and choice.get("type") == "function":
        return "function", [_name(choice)]
    match choice:
        case {"allowed_tools": {"mode": "auto" | "required" as mode, "tools": [*allowed]}}:
            return mode, [*map(_name, allowed)]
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
    if isinstance(name := _function(tool).get("name"), str) and _NAME.fullmatch(name):
        return name
    raise RequestError(f"a name is up to 128 letters, digits and _ - . : /, unlike {quote(name)}.")
