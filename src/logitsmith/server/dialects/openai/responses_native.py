"""Reads a request to OpenAI's Responses API for an upstream that has that route too.

The upstream gets the client's own body, so its hosted tools, stored responses and signed thoughts
all work. Only what the rules need is read here.
"""

from collections.abc import Iterator

from logitsmith.api.messages import Message, parse_content
from logitsmith.backends.backend import Chat, NativeBody, Request
from logitsmith.chat.fields import validated
from logitsmith.errors import RequestError
from logitsmith.pacing import paced
from logitsmith.server.dialects.openai.choices import StreamFields
from logitsmith.server.dialects.openai.responses_input import NAMES
from logitsmith.server.dialects.openai.responses_tools import Toolbox, nested
from logitsmith.server.fields import ALIASES, RULE_CONTROLS, unsupported
from logitsmith.server.reader import Json, Reader

PATH = "/v1/responses"
# The fields of a request that its response repeats.
ECHOED = (
    "background",
    "conversation",
    "instructions",
    "max_output_tokens",
    "max_tool_calls",
    "metadata",
    "parallel_tool_calls",
    "previous_response_id",
    "prompt",
    "prompt_cache_key",
    "reasoning",
    "safety_identifier",
    "store",
    "temperature",
    "text",
    "tool_choice",
    "tools",
    "top_logprobs",
    "top_p",
    "truncation",
    "user",
)
# The proxy sees to these itself.
_KEPT_BACK = (*RULE_CONTROLS, "model", "stream", "stream_options", "stop", "max_tokens", "logprobs")
_STORED_HISTORY = ("previous_response_id", "conversation", "prompt")
_TEXT_PARTS = ("input_text", "output_text", "text")


def refuse_background(body: Json) -> None:
    """Such a response would have to be fetched, and what is stored has not been judged."""
    if body.get("background"):
        raise unsupported("background", "No stored response can be fetched here. Stream it.")


def request_of(reader: Reader, body: Json, known: tuple[str, ...]) -> Request:
    refuse_background(body)
    body = {name: value for name, value in body.items() if (name, value) != ("n", 1)}
    fields, notices = reader.fields(body, (*known, *_STORED_HISTORY, "background"))
    streaming = validated(StreamFields, fields)
    match body:
        case {"text": {"format": dict(given)}}:
            fields["response_format"] = nested(given)
    sent = {name: value for name, value in body.items() if not _is_kept_back(name)}
    match body.get("include"):
        case [*included] if "message.output_text.logprobs" in included:
            fields.setdefault("logprobs", True)
        case included if fields.get("logprobs"):
            others = included if isinstance(included, list) else []
            sent["include"] = [*others, "message.output_text.logprobs"]
    toolbox = Toolbox(body.get("tools"), body.get("input"))
    reader.limits.check("tools", len(toolbox.offered), "tools", "tools")
    schemas = {
        tool.given["name"]: tool.given.get("parameters") or True
        for tool in toolbox.offered.values()
    }
    native = NativeBody(PATH, sent, schemas, may_repeat=not body.get("conversation"))
    with NAMES.in_errors():
        request = reader.request([Chat(list(turns_in(body)), {}, native)], fields, notices)
    stored = next(stored_history(body), None)
    if stored and request.rules.needs_messages():
        message = f"{stored}: a rule reads the conversation, and cannot see what is stored."
        raise RequestError(f"{message} Send all of it in input.", param=stored, code="unsupported")
    return request._replace(stream=streaming.stream)


def _is_kept_back(name: str) -> bool:
    return name != "max_output_tokens" and ALIASES.get(name, name) in _KEPT_BACK


def turns_in(body: Json) -> Iterator[Message]:
    """Yields the turns that have text, for the rules that read a conversation."""
    if isinstance(body.get("instructions"), str):
        yield Message("system", body["instructions"])
    given = body.get("input")
    if isinstance(given, str):
        yield Message("user", given)
    for item in paced(given if isinstance(given, list) else [], 256):
        match item:
            case {"role": str(role), "content": str() | list() as content}:
                yield Message(role, parse_content(content, _TEXT_PARTS))
            case {"type": str(kind), "output": str() | list() as output} if "call" in kind:
                yield Message("tool", _text_of_output(output))


def _text_of_output(output: str | list[object]) -> str:
    """A shell's output has its text under other names than a function's."""
    if isinstance(output, str):
        return output
    parts = [part for part in output if isinstance(part, dict)]
    texts = [part.get(name) for part in parts for name in ("text", "stdout", "stderr")]
    return "\n".join(text for text in texts if isinstance(text, str))


def stored_history(body: Json) -> Iterator[str]:
    """Yields the fields that stand for turns which are not in the request."""
    yield from filter(body.get, _STORED_HISTORY)
    items = body.get("input")
    if not isinstance(items, list):
        return
    for item in items:
        is_reference = isinstance(item, dict) and "role" not in item
        if is_reference and item.get("type") in (None, "item_reference", "compaction"):
            yield "input"
