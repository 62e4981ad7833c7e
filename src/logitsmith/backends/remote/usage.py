"""Adds up what a hosted upstream bills, over all the tries of a request."""

from collections.abc import Mapping
from typing import Any

from logitsmith.backends.remote.upstream.exchange import UpstreamRequest

_CHARACTERS_PER_TOKEN = 4
_MOST_NESTING = 4


def add_usage(total: dict[str, Any], usage: Mapping[str, Any], depth: int = _MOST_NESTING) -> None:
    """Adds each number in one stream's `usage`, also those that we do not know.

    >>> total = {"cost": 0.5, "details": {"cached": 2}}
    >>> add_usage(total, {"cost": 0.25, "details": {"cached": 1}, "is_byok": False, "note": "x"})
    >>> total
    {'cost': 0.75, 'details': {'cached': 3}, 'is_byok': False}
    """
    for name, value in usage.items():
        earlier = total.get(name)
        if isinstance(value, bool):
            total[name] = value
        elif isinstance(value, int | float) and 0 <= value < 1e15:
            total[name] = value + (earlier if isinstance(earlier, int | float) else 0)
        elif isinstance(value, Mapping) and depth:
            total[name] = earlier if isinstance(earlier, dict) else {}
            add_usage(total[name], value, depth - 1)


def estimated_prompt(request: UpstreamRequest) -> int:
    """Guesses a prompt's tokens, for a stream that was closed before the upstream told them."""
    if not isinstance(request.prompt, str):
        return len(request.prompt)
    fields = request.fields
    unread = [
        request.prompt,
        request.messages,
        *map(fields.get, ("tools", "instructions", "input")),
    ]
    characters = 0
    while unread:
        found = unread.pop()
        if isinstance(found, str) and not found.startswith("data:"):
            characters += len(found)
        elif isinstance(found, Mapping):
            unread += found.values()
        elif isinstance(found, list):
            unread += found
    return 1 + characters // _CHARACTERS_PER_TOKEN
