"""JSON as the server sends it."""

import json
from json.encoder import encode_basestring_ascii

from logitsmith.pacing import paced

# ASCII, so that no client splits a stream's line at a Unicode line separator.
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def to_json(content: object) -> bytes:
    return _ENCODER.encode(content).encode()


def to_json_string(text: str) -> bytes:
    return encode_basestring_ascii(text).encode()


def to_json_in_parts(content: object, depth: int = 5) -> bytes:
    """Like `to_json`, in many short calls: one for megabytes would hold the GIL for too long."""
    if depth == 0:
        return to_json(content)
    if isinstance(content, dict) and any(map(_is_nested, content.values())):
        members = [
            to_json(key) + b":" + to_json_in_parts(value, depth - 1)
            for key, value in content.items()
        ]
        return b"{%s}" % b",".join(members)
    if isinstance(content, list) and content and _is_nested(content[-1]):
        items = [to_json_in_parts(item, depth - 1) for item in paced(content, 64)]
        return b"[%s]" % b",".join(items)
    return to_json(content)


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)
