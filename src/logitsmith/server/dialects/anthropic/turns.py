"""Reads the `system` and the `messages` of Anthropic's dialect as the turns of a chat."""

import json
from collections.abc import Iterator, Sequence
from itertools import groupby, takewhile

from logitsmith.api.messages import Content, Message, PastCall, TextPart, Unknown, not_messages
from logitsmith.errors import RequestError, blame, quote
from logitsmith.pacing import paced
from logitsmith.server.dialects.documents import as_text
from logitsmith.server.dialects.signatures import unsealed, with_signatures
from logitsmith.server.reader import Json

Parts = list[TextPart | Unknown]

_ROLES = ("user", "assistant", "system")
# Claude Code's first line. It changes with each request, so it would spoil the cache.
_BILLING = "x-anthropic-billing-header"
_IN_CHATS = ("image_url", "file")


def turns_in(body: Json) -> list[Message]:
    """Returns them under the roles that the client gave. A block that no chat has is `Unknown`."""
    with blame("system"):
        parts = _without_billing(_parts(_blocks(body.get("system") or [])))
        turns = [Message("system", _content(parts))] if parts else []
    with blame("messages"):
        given = body.get("messages")
        if not isinstance(given, list) or not given:
            raise not_messages(given)
        for role, neighbours in groupby(paced(given, 256), _role_of):
            blocks = [block for one in neighbours for block in _blocks(one.get("content"))]
            if role == "assistant":
                turns.append(_assistants_turn(blocks))
            else:
                turns += _results_and_turn(role, blocks)
    if turns and turns[-1].role == "assistant" and not turns[-1].calls:
        turns[-1] = turns[-1]._replace(is_prefix=True)
    return turns


def for_chat(turns: Sequence[Message]) -> list[Message]:
    """Leaves one system turn, at the start, as templates want. A later one joins its neighbour."""
    with blame("messages"):
        for turn in turns:
            _refuse_foreign(turn.content)
    leading = list(takewhile(lambda turn: turn.role == "system", turns))
    runs = [leading] if leading else []
    for turn in turns[len(leading) :]:
        if turn.role != "system":
            runs.append([turn])
        elif runs[-1][0].role == "assistant":
            runs.append([turn._replace(role="user")])
        else:
            runs[-1].append(turn)
    return list(map(_joined, runs))


def _without_billing(parts: Parts) -> Parts:
    match parts:
        case [TextPart(text), *others] if text.startswith(_BILLING):
            rest = text.partition("\n")[2]
            return [TextPart(rest), *others] if rest.strip() else others
    return parts


def _joined(run: list[Message]) -> Message:
    if len(run) == 1:
        return run[0]
    parts: Parts = []
    for turn in run:
        parts += turn.content if isinstance(turn.content, list) else [TextPart(str(turn.content))]
    return run[0]._replace(content=_content(parts))


def _role_of(message: object) -> str:
    role = message.get("role") if isinstance(message, dict) else None
    if role not in _ROLES:
        message = f"each message has the role user, assistant or system, unlike {quote(message)}."
        raise RequestError(message)
    return str(role)


def _blocks(content: object) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    if not isinstance(content, list):
        raise RequestError(f"content is a text or a list of blocks, not {quote(content)}.")
    for block in paced(content, 1024):
        if not (isinstance(block, dict) and isinstance(block.get("type"), str)):
            raise RequestError(f'a block is {{"type": "text", "text": "..."}}, not {quote(block)}.')
    return content


def _assistants_turn(blocks: list[Json]) -> Message:
    """What a hosted tool has done is passed over. No turn of a chat says that."""
    texts = []
    thoughts = []
    calls = []
    signatures = []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "thinking", "thinking": str(thought)}:
                thoughts.append(thought)
            case {"type": "redacted_thinking"}:
                signatures.append(unsealed(block.get("data")) or {})
            case {"type": "tool_use", "name": str(name), "id": str(call_id), "input": dict(given)}:
                calls.append(PastCall(name, json.dumps(given, ensure_ascii=False), call_id))
            case {"type": "text" | "thinking" | "tool_use" as kind}:
                raise RequestError(f"this {kind} block lacks a field: {quote(block)}.")
    content = "".join(texts) if texts or not calls else None
    thought = "\n\n".join(filter(None, thoughts))
    return with_signatures(Message("assistant", content, calls, thought or None), signatures)


def _results_and_turn(role: str, blocks: list[Json]) -> Iterator[Message]:
    """In a chat, each result is a turn of its own, and only text. So its images go after it."""
    others: Parts = []
    for block in blocks:
        if block["type"] != "tool_result":
            others += _parts([block])
            continue
        parts = _parts(_blocks(block.get("content") or []))
        text = _content([part for part in parts if isinstance(part, TextPart)])
        others += [part for part in parts if isinstance(part, Unknown)]
        said = f"Error: {text}" if block.get("is_error") else text
        yield Message("tool", said, call_id=block.get("tool_use_id"))
    if others or not blocks:
        yield Message(role, _content(others))


def _parts(blocks: list[Json]) -> Parts:
    parts: Parts = []
    for block in blocks:
        match block:
            case {"type": "text", "text": str(text)}:
                parts.append(TextPart(text))
            case {"type": "image", "source": dict(source)} if url := _url_of(source):
                parts.append(Unknown({"type": "image_url", "image_url": {"url": url}}))
            case {"type": "document", "source": dict(source)}:
                parts += _captions(block, "title", "context") + _document(block, source)
            case {"type": "search_result", "content": [*content]}:
                parts += _captions(block, "title", "source") + _parts(_blocks(content))
            case {"type": "tool_reference", "tool_name": str(name)}:
                parts.append(TextPart(f"The tool {name} is available."))
            case _:
                parts.append(Unknown(block))
    return parts


def _document(block: Json, source: Json) -> Parts:
    match source:
        case {"type": "text", "data": str(text)}:
            return [TextPart(text)]
        case {"type": "content", "content": content}:
            return _parts(_blocks(content))
        case {"type": "base64"} if url := _url_of(source):
            file = {"filename": "document.pdf", "file_data": url}
            return [Unknown({"type": "file", "file": file})]
    return [Unknown(block)]


def _captions(block: Json, *names: str) -> Parts:
    return [TextPart(text) for name in names if (text := as_text(block.get(name)))]


def _url_of(source: Json) -> str | None:
    match source:
        case {"type": "base64", "media_type": str(media_type), "data": str(data)}:
            return f"data:{media_type};base64,{data}"
        case {"type": "url", "url": str(url)}:
            return url
    return None


def _content(parts: Parts) -> Content:
    """Parts that are all text become one text, which every upstream takes."""
    texts = [part.text for part in parts if isinstance(part, TextPart)]
    return "\n\n".join(texts) if len(texts) == len(parts) else parts


def _refuse_foreign(content: Content) -> None:
    for part in content if isinstance(content, list) else ():
        match part:
            case Unknown({"type": kind} as block) if kind not in _IN_CHATS:
                fix = "Send text, or an image or a document with its data."
                raise RequestError(f"{quote(block)} is not supported. {fix}", code="unsupported")
