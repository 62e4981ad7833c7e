"""Reads a request to `/v1/messages`: as a chat, or for an upstream that has that route too."""

from collections.abc import Iterator, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from logitsmith.api import notices
from logitsmith.backends.backend import Chat, NativeBody, Request
from logitsmith.chat.fields import CHAT_FIELDS, validated
from logitsmith.errors import Notice, RequestError, blame, quote
from logitsmith.pacing import paced
from logitsmith.server.dialects.anthropic.turns import for_chat, turns_in
from logitsmith.server.dialects.documents import objects_in
from logitsmith.server.dialects.field_names import FieldNames
from logitsmith.server.dialects.formats import strict_format
from logitsmith.server.fields import ALIASES, RULE_CONTROLS
from logitsmith.server.reader import GENERATION, Json, Reader

PATH = "/v1/messages"
NAMES = FieldNames(
    {
        "stop": "stop_sequences",
        "response_format": "output_config.format",
        "reasoning_effort": "output_config.effort",
        "reasoning_budget_tokens": "thinking.budget_tokens",
        "parallel_tool_calls": "tool_choice.disable_parallel_tool_use",
        "continue_final_message": "messages",
    }
)
_NO_PLACE_FOR = ("echo", "n", "logprobs", "top_logprobs", "stream_options")
# These ask for services that only Anthropic's own server has.
_SERVICES = ("container", "context_management", "diagnostics", "inference_geo", "mcp_servers")
# These are for billing and bookkeeping, and cannot change a reply.
_INERT = ("cache_control", "metadata", "service_tier", "speed", "user_profile_id", "workspace_id")
_KEPT_BACK = (
    *RULE_CONTROLS,
    "model",
    "stream",
    "stop",
    "stop_sequences",
    "max_tokens",
    "min_tokens",
)
# A client sends these for any model, so an upstream's chat may refuse them.
_OPTIONAL = (
    "max_tokens",
    "reasoning_effort",
    "reasoning_budget_tokens",
    "strict",
    "temperature",
    "top_k",
)
_READ_NATIVELY = ("stream", "stop_sequences", "output_config", "output_format")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}


class Thinking(BaseModel):
    """Anthropic's field of that name."""

    type: Literal["adaptive", "between_tools", "disabled", "enabled"] = "adaptive"
    budget_tokens: int | None = Field(default=None, ge=0)


class OutputConfig(BaseModel):
    """Anthropic's field of that name."""

    model_config = ConfigDict(extra="allow")

    effort: str | None = None
    format: dict[str, Any] | None = None


class MessagesFields(BaseModel):
    """The fields that a chat request lacks, other than the turns and the tools."""

    stream: bool = False
    stop_sequences: list[str] | None = None
    thinking: Thinking = Thinking()
    output_config: OutputConfig = OutputConfig()
    output_format: dict[str, Any] | None = None  # the name that `format` had in its beta

    def of_answer(self) -> Json:
        """Returns the chat's fields for what the answer is held to."""
        given = self.output_config.format or self.output_format
        if given is None:
            return {"stop": self.stop_sequences}
        if given.get("type") != "json_schema" or not isinstance(given.get("schema"), dict):
            example = '{"type": "json_schema", "schema": {...}}'
            message = f"output_config.format: give {example}, not {quote(given)}."
            raise RequestError(message, param="output_config.format")
        return {"stop": self.stop_sequences, "response_format": strict_format(given["schema"])}

    def of_thought(self) -> Json:
        """Returns the chat's fields for how much the model thinks."""
        effort = self.output_config.effort
        if self.thinking.type == "disabled":
            effort = "none"
        elif self.thinking.type == "enabled":
            effort = effort or "medium"
        return {"reasoning_effort": effort, "reasoning_budget_tokens": self.thinking.budget_tokens}


KNOWN = (
    "messages",
    "system",
    *MessagesFields.model_fields,
    *_SERVICES,
    *_INERT,
    *CHAT_FIELDS,
    *(name for name in GENERATION if name not in (*_NO_PLACE_FOR, "stream")),
)


def as_chat(reader: Reader, body: Json) -> Request:
    """Returns the chat request that means the same."""
    fields, found = reader.fields(body, KNOWN, is_translated=True)
    own = validated(MessagesFields, fields)
    found += _unused(fields, own)
    found += _translate_tools(fields)
    NAMES.move(own.of_answer() | own.of_thought(), fields)
    turns = turns_in(body)
    with NAMES.in_errors():
        chat = reader.chat(for_chat(turns), fields)._replace(as_given=turns)
        request = reader.request([chat], fields, found)
    return request._replace(stream=own.stream, optional=_OPTIONAL)


def as_it_is(reader: Reader, body: Json, headers: Mapping[str, str]) -> Request:
    """The upstream gets the client's own body. Only what the rules need is read here."""
    fields, found = reader.fields(body, KNOWN)
    own = validated(MessagesFields, {name: fields.get(name) for name in _READ_NATIVELY})
    NAMES.move(own.of_answer(), fields)
    tools = list(objects_in(body.get("tools")))
    reader.limits.check("tools", len(tools), "tools", "tools")
    schemas = {str(tool.get("name")): tool.get("input_schema") or True for tool in tools}
    turns = turns_in(body)
    prefill = str(turns[-1].content) if turns[-1].is_prefix else ""
    sent = {name: body[name] for name in body if ALIASES.get(name, name) not in _KEPT_BACK}
    native = NativeBody(PATH, sent, schemas, headers=headers, prefill=prefill)
    with NAMES.in_errors():
        request = reader.request([Chat(turns, {}, native)], fields, found)
    return request._replace(stream=own.stream)


def _unused(fields: Json, own: MessagesFields) -> Iterator[Notice]:
    for name in filter(fields.get, _SERVICES):
        yield notices.of_unused(name, "this server has no such service")
    if any((own.output_config.model_extra or {}).values()):
        yield notices.of_unused("output_config", "only its effort and its format are read")


def _translate_tools(fields: Json) -> list[Notice]:
    """Puts `tools` and `tool_choice` in a chat's shape, and warns of the tools that are skipped."""
    given = fields.pop("tools", [])
    functions = []
    skipped = []
    with blame("tools"):
        if not isinstance(given, list):
            raise RequestError(f"give a list, not {quote(given)}.")
        for tool in paced(given, 256):
            if isinstance(tool, dict) and tool.get("type") not in (None, "custom"):
                skipped.append(str(tool["type"]))
            else:
                functions.append(_as_function(tool))
    chosen = fields.pop("tool_choice", None)
    choice = "auto" if chosen is None else _as_choice(chosen)
    if functions:
        fields["tools"] = functions
    # Upstreams refuse a choice with no tools. One that asks for a call is refused here.
    if choice != "auto" and (functions or choice != "none"):
        fields["tool_choice"] = choice
    if functions and chosen and chosen.get("disable_parallel_tool_use"):
        NAMES.move({"parallel_tool_calls": False}, fields)
    return [notices.of_skipped_tools(skipped)] if skipped else []


def _as_function(tool: object) -> Json:
    match tool:
        case {"name": str(name), "input_schema": dict(schema), **rest}:
            about = {key: rest[key] for key in ("description", "strict") if rest.get(key)}
            return {"type": "function", "function": {"name": name, **about, "parameters": schema}}
    raise RequestError(f'a tool is {{"name": "...", "input_schema": {{...}}}}, not {quote(tool)}.')


def _as_choice(given: object) -> str | Json:
    match given:
        case {"type": "tool", "name": str(name)}:
            return {"type": "function", "function": {"name": name}}
        case {"type": str(kind)} if kind in _CHOICES:
            return _CHOICES[kind]
    message = (
        f"tool_choice: its type is auto, any, none, or tool with a name, unlike {quote(given)}."
    )
    raise RequestError(message, param="tool_choice")
