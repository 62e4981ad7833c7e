"""Judges the fields of an upstream's reply that we do not know. One with a match is left out."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import Extras
from logitsmith.backends.remote.whole_values import has_match
from logitsmith.errors import Notice
from logitsmith.rules.masking import masked
from logitsmith.rules.rule_set import RuleSet

_ABOUT_THOUGHT = re.compile(r"reasoning|thinking|thought")
# The upstream's own machinery fills these in, and no model writes them.
_OPAQUE_NAME = re.compile(
    r"(?:.*_)?(?:signature|id|fingerprint|encrypted_content|encrypted_index)|data|type|format"
    r"|status|role|object|model|phase|provider|service_tier|native_finish_reason|stop_reason",
    re.IGNORECASE,
)
_OPAQUE_VALUE = re.compile(r"[\w+/=.:-]*", re.ASCII)
_ENCODED_FILE = re.compile(r"(?:data:[\w/+.-]+;base64,)?[A-Za-z0-9+/]{20000,}=*")
_PLAIN_NAME = re.compile(r"[a-z][a-zA-Z0-9_]{0,63}")


class FieldJudge:
    """Judges those of one reply. Rules on characters do not count, since an address needs them all.

    It waits for users' tests, so it must not judge on the event loop.

    Attributes:
        notices: About the fields that were left out.
    """

    def __init__(self, rules: RuleSet) -> None:
        self.notices: list[Notice] = []
        self._rules = rules

    def extras(self, given: Extras, *, is_cut: bool) -> Extras:
        return Extras(*(self.kept(fields, "answer", is_cut=is_cut) for fields in given))

    def head(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        """Like `kept`, for what a response says of itself. Most of that is settings, not text."""
        settings = {
            name: value
            for name, value in fields.items()
            if all(map(_PLAIN_NAME.fullmatch, _texts_in({name: value})))
        }
        others = {name: value for name, value in fields.items() if name not in settings}
        return settings | self.kept(others, "answer")

    def kept(
        self, fields: Mapping[str, Any], part: Part, *, is_cut: bool = False
    ) -> dict[str, Any]:
        """Returns the fields that have no match. Those about a thought go by that part's rules.

        If their stream `is_cut`, the telling beginning of a match counts too.
        """
        kept = {}
        for name, value in fields.items():
            rules = self._rules.in_part("reasoning" if _ABOUT_THOUGHT.match(name) else part)
            texts = set(_texts_in({name: value}))
            if any(masked(t, rules) != t if is_cut else has_match(t, rules) for t in texts):
                self._note(name)
            else:
                kept[name] = value
        return kept

    def emptied(self, item: Mapping[str, Any], part: Part) -> dict[str, Any]:
        """Like `kept`, for an object whose lists a client needs: those become empty."""
        names = [name for name, value in item.items() if isinstance(value, list)]
        is_cut = item.get("status") == "incomplete"
        return {name: [] for name in names} | self.kept(item, part, is_cut=is_cut)

    def moved(self, fields: Mapping[str, Any], written: str, returned: str) -> dict[str, Any]:
        """Moves a message's annotations from the text as it was `written` to that `returned`.

        One is left out if the stretch that it is about has gone.
        """
        annotations = fields.get("annotations")
        if written == returned or not isinstance(annotations, list):
            return dict(fields)
        found = [_moved(annotation, written, returned) for annotation in annotations]
        kept = [annotation for annotation in found if annotation is not None]
        if len(kept) < len(annotations):
            self.notices.append(notices.ANNOTATION_DROPPED)
        return {**fields, "annotations": kept}

    def _note(self, name: str) -> None:
        self.notices.append(notices.of_withheld(name if _PLAIN_NAME.fullmatch(name) else None))


def _texts_in(fields: Mapping[str, Any]) -> Iterator[str]:
    """Yields every string that could be text, with the keys that are no plain names."""
    unread: list[tuple[str, object]] = [("", fields)]
    while unread:
        name, value = unread.pop()
        if isinstance(value, Mapping):
            yield from (key for key in value if not _PLAIN_NAME.fullmatch(key))
            unread += value.items()
        elif isinstance(value, list):
            unread += ((name, entry) for entry in value)
        elif isinstance(value, str) and not _is_opaque(name, value):
            yield value


def _is_opaque(name: str, value: str) -> bool:
    if _OPAQUE_NAME.fullmatch(name):
        return bool(_OPAQUE_VALUE.fullmatch(value))
    return bool(_ENCODED_FILE.fullmatch(value))


def _moved(annotation: Any, written: str, returned: str) -> object:
    """Returns an annotation with its places in another text, or None if they are not there."""
    match annotation:
        case {"start_index": int(start), "end_index": int(end)}:
            stretch = written[start:end]
            at = start if returned.startswith(stretch, start) else returned.find(stretch)
            if at < 0:
                return None
            return {**annotation, "start_index": at, "end_index": at + len(stretch)}
        case {"type": str(kind)} if kind in annotation:  # a chat has them one level down
            inner = _moved(annotation[kind], written, returned)
            return None if inner is None else {**annotation, kind: inner}
    return annotation
