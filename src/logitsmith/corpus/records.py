"""Finds the replies and the prompt in one JSON record, in the shapes that are in common use."""

from collections.abc import Iterator
from typing import Any, NamedTuple

_REPLY_KEYS = ("reply", "response", "completion", "output", "answer", "message", "text", "content")
_PROMPT_KEYS = ("system", "prompt", "instruction", "input", "question")
_LISTS = ("choices", "messages", "conversations")
_MODELS_ROLES = ("assistant", "gpt", "model")


class CorpusRecord(NamedTuple):
    """What the model wrote, what it was asked, and for a line of a batch, its `custom_id`."""

    replies: list[str]
    prompt: str
    custom_id: str | None


def read_record(value: object, field: str | None = None) -> CorpusRecord:
    """Reads a record. `field` is the key of its reply, if the usual ones should not be tried.

    >>> read_record({"prompt": "Hi", "choices": [{"message": {"content": "Hello"}}]})
    CorpusRecord(replies=['Hello'], prompt='Hi', custom_id=None)
    """
    texts = list(_texts(value, is_reply=True))
    fields = value if isinstance(value, dict) else {}
    replies = [text for is_reply, text in texts if is_reply]
    prompts = [text for is_reply, text in texts if not is_reply]
    if field:
        named = fields.get(field)
        replies = [text for is_reply, text in _texts(named, is_reply=True) if is_reply]
        prompts = [text for text in prompts if text != named]
    custom_id = None if fields.get("custom_id") is None else str(fields["custom_id"])
    return CorpusRecord(replies, "\n".join(prompts), custom_id)


def _texts(value: Any, is_reply: bool) -> Iterator[tuple[bool, str]]:
    """Yields a pair for each text in a value: whether the model wrote it, and the text."""
    if isinstance(value, str):
        yield is_reply, value
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, is_reply)
    elif isinstance(value, dict) and value.get("type") not in ("reasoning", "thinking"):
        if role := value.get("role", value.get("from")):
            content = value.get("content", value.get("value"))
            if parts := [text for _, text in _texts(content, is_reply)]:
                yield is_reply and role in _MODELS_ROLES, "".join(parts)
            return
        for key in _PROMPT_KEYS:
            yield from _texts(value.get(key), is_reply=False)
        # A body beside a URL is a request's, so all of it is prompt.
        yield from _texts(value.get("body"), is_reply and "url" not in value)
        for key in _LISTS:
            yield from _texts(value.get(key), is_reply)
        if value.get("error"):
            return
        # A record may hold its reply twice, as under both "output" and "text". The first counts.
        for key in _REPLY_KEYS:
            if found := list(_texts(value.get(key), is_reply)):
                yield from found
                return
