"""The JSON form of a signature, which is an object among the entries of `detect`."""

import math
from collections.abc import Mapping
from typing import Any

from logitsmith.checking.detectors.signature import Signature
from logitsmith.checking.finders.patterns import MAX_LENGTH, pattern_for
from logitsmith.checking.finders.signatures import exception_for
from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.pacing import paced

_LISTS = ("keywords", "stopwords", "unless_value", "unless_match", "unless_line")
_MOST_LISTED = 10_000  # stopwords; keywords and patterns run more often
_MOST_RUN = 64
_TEXTS = {"type": "array", "items": {"type": "string"}}
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "pattern": {"type": "string"},
        "group": {"type": "integer", "minimum": 0},
        "entropy": {"type": "number", "minimum": 0},
        **dict.fromkeys(_LISTS, _TEXTS),
    },
    "required": ["name", "pattern"],
}


def parse_signature(fields: Mapping[str, Any]) -> Signature:
    for key in fields:
        if key not in Signature._fields:
            advice = suggestion(key, Signature._fields)
            raise RequestError(f"a signature has no field {quote(key)}. {advice}")
    name = fields.get("name")
    pattern = fields.get("pattern")
    if not (isinstance(name, str) and name and isinstance(pattern, str)):
        raise RequestError(f"a signature needs a name and a pattern, unlike {quote(fields)}.")
    group = fields.get("group", 0)
    groups = pattern_for(pattern).groups
    if type(group) is not int or not 0 <= group <= groups:
        raise RequestError(f"the pattern of {quote(name)} has no group {quote(group)}. Correct it.")
    entropy = fields.get("entropy", 0)
    if type(entropy) not in (int, float) or not 0 <= entropy < math.log2(1 << 21):
        raise RequestError(f"entropy is in bits a character, such as 3.5, not {quote(entropy)}.")
    lists = {key: _texts(key, fields.get(key, [])) for key in _LISTS}
    for key in ("keywords", "stopwords"):
        lists[key] = tuple(text.lower() for text in lists[key])
    signature = Signature(name, pattern, group, float(entropy), **lists)
    for source in paced(signature.exceptions):
        exception_for(source)
    return signature


def signature_as_json(signature: Signature) -> dict[str, Any]:
    given = {name: value for name, value in signature._asdict().items() if value}
    return {name: list(value) if name in _LISTS else value for name, value in given.items()}


def _texts(name: str, given: Any) -> tuple[str, ...]:
    is_list = isinstance(given, list | tuple)
    texts = tuple(given) if is_list else ()
    if not is_list or not all(isinstance(text, str) and text for text in texts):
        raise RequestError(f"{name} is a list of strings, none empty, unlike {quote(given)}.")
    most = _MOST_LISTED if name == "stopwords" else _MOST_RUN
    if len(texts) > most or max(map(len, texts), default=0) > MAX_LENGTH:
        raise RequestError(
            f"{name} may have {most:,} entries of up to {MAX_LENGTH:,} characters. Give fewer."
        )
    return texts
