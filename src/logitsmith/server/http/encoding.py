"""JSON as the server sends it."""

import json

from logitsmith.pacing import paced

# ASCII, so that no client splits a stream's line at a Unicode line separator.
_ENCODER = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def to_json(content: object) -> bytes:
    return _ENCODER.encode(content).encode()


def to_json_in_parts(content: object, depth: int = 5) -> bytes:
    """As `to_json`, in many short calls: one for megabytes would hold the GIL for too long."""
    if depth and isinstance(content, dict) and any(map(_is_nested, content.values())):
        pairs = (to_json(k) + b":" + to_json_in_parts(v, depth - 1) for k, v in content.items())
        return b"{%s}" % b",".join(pairs)
    if depth and isinstance(content, list) and content and _is_nested(content[-1]):
        return b"[%s]" % b",".join(to_json_in_parts(item, depth - 1) for item in paced(content, 64))
    return to_json(content)


def _is_nested(value: object) -> bool:
    return isinstance(value, dict | list)
