"""Collects the fields of a stream that we do not know, so that the client gets them too."""

from collections.abc import Mapping
from typing import Any

from logitsmith.api.replies import Extras

_KNOWN_IN_DELTA = {"role", "content", "reasoning", "reasoning_content", "tool_calls", "index"}
_KNOWN_IN_CHOICE = {"index", "delta", "message", "text", "logprobs", "finish_reason"}
_KNOWN_IN_CHUNK = {"id", "object", "created", "model", "choices", "usage", "error", "logitsmith"}
# These spell the upstream's own text in a way that no rule can judge, or are about its stream.
_NEVER_KEPT = {"__verbose", "audio", "obfuscation", "prompt_progress", "prompt_logprobs"}
_SKIPPED_IN_DELTA = _KNOWN_IN_DELTA | _NEVER_KEPT
_SKIPPED_IN_CHOICE = _KNOWN_IN_CHOICE | _NEVER_KEPT
_SKIPPED_IN_CHUNK = _KNOWN_IN_CHUNK | _NEVER_KEPT
# These name a value, so each fragment of it repeats them.
_LABELS = ("type", "format", "id", "index", "role", "name")
# Our names for what Mistral has among the parts of a message's content.
THOUGHT_SIGNATURE = "reasoning_signature"
OTHER_PARTS = "content_parts"
_SIGNS_THOUGHT = ("reasoning_details", "thinking_blocks", THOUGHT_SIGNATURE)


class ExtraFields:
    """Those of one stream, put together as a whole response would have them.

    Attributes:
        thought_field: The name under which its thought came.
    """

    def __init__(self) -> None:
        self.thought_field = "reasoning_content"
        self._has_thinking_part = False
        self._message: dict[str, Any] = {}
        self._choice = _LastValues()
        self._response = _LastValues()

    @property
    def is_thought_signed(self) -> bool:
        """Whether the thought also comes in a form that the upstream wants back unchanged."""
        return any(name in self._message for name in _SIGNS_THOUGHT)

    @property
    def may_sign_thought(self) -> bool:
        """Whether it is signed, or could be yet. A part of the content is signed at its end."""
        return self._has_thinking_part or self.is_thought_signed

    @property
    def provider(self) -> str | None:
        """The one that a gateway says it has chosen."""
        provider = self._response.values.get("provider")
        return provider if isinstance(provider, str) else None

    def collected(self) -> Extras:
        return Extras(self._message, self._choice.values, self._response.values)

    def note_chunk(self, chunk: Mapping[str, Any]) -> None:
        for name in chunk.keys() - _SKIPPED_IN_CHUNK:
            self._response.note(name, chunk[name])

    def note_choice(self, choice: Mapping[str, Any]) -> None:
        for name in choice.keys() - _SKIPPED_IN_CHOICE:
            self._choice.note(name, choice[name])

    def note_delta(self, delta: Mapping[str, Any]) -> None:
        for name in delta.keys() - _SKIPPED_IN_DELTA:
            if delta[name] not in (None, "") and not _is_token_ids(name, delta[name]):
                self._message[name] = accumulated(self._message.get(name), delta[name])

    def note_thinking_part(self, part: Mapping[str, Any]) -> None:
        self._has_thinking_part = True
        if part.get("signature"):
            self._message[THOUGHT_SIGNATURE] = part["signature"]


class _LastValues:
    """The fields beside a delta. Each chunk has them whole, so the last value counts.

    A text that changes from chunk to chunk is about that chunk alone. It may be a piece of the
    reply, which could not be judged by itself, so it is not kept.
    """

    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self._changing: set[str] = set()

    def note(self, name: str, value: object) -> None:
        if value is None or name in self._changing:
            return
        if isinstance(value, str) and value == self.values.get(name):  # as a fingerprint is
            return
        if _is_token_ids(name, value):
            return
        if value in ({}, []) and name in self.values:  # as in Azure's last chunk
            return
        if isinstance(value, str) and self.values.get(name, value) != value:
            self._changing.add(name)
            del self.values[name]
        else:
            self.values[name] = value


def accumulated(earlier: Any, fragment: Any) -> Any:
    """Adds the next fragment to a value, much as OpenAI's client does.

    >>> accumulated([{"index": 0, "text": "a"}], [{"index": 0, "text": "b"}, {"index": 1}])
    [{'index': 0, 'text': 'ab'}, {'index': 1}]
    """
    if fragment is None:
        return earlier
    if isinstance(earlier, str) and isinstance(fragment, str):
        return earlier + fragment
    if isinstance(earlier, dict) and isinstance(fragment, dict):
        for name, value in fragment.items():
            is_whole = value is not None and (name in _LABELS or "signature" in name)
            is_repeated = is_whole and earlier.get(name) == value
            if not is_repeated:
                earlier[name] = accumulated(earlier.get(name), value)
        return earlier
    if isinstance(fragment, list):
        entries = earlier if isinstance(earlier, list) else []
        for entry in fragment:
            if entries and _goes_on(entries[-1], entry):
                accumulated(entries[-1], entry)
            else:
                entries.append(entry)
        return entries
    return fragment


def _goes_on(last: object, entry: object) -> bool:
    """Whether an entry of a list is a further fragment of the last one."""
    if not (isinstance(last, dict) and isinstance(entry, dict)):
        return False
    for name in ("index", "type", "id"):
        if None not in (last.get(name), entry.get(name)) and last[name] != entry[name]:
            return False
    if "data" in entry:  # an encrypted thought comes whole, and several may share an index
        return False
    is_thought = str(entry.get("type")).startswith(("reasoning.", "thinking"))
    return "index" in entry or (is_thought and not last.get("signature"))


def _is_token_ids(name: str, value: object) -> bool:
    is_numbers = isinstance(value, list) and bool(value) and isinstance(value[0], int)
    return is_numbers or (isinstance(value, list) and "token" in name)
