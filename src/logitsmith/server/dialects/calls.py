"""For the dialects in which a call's arguments are an object, and not a text."""

import json
from contextlib import suppress

from logitsmith.api import notices
from logitsmith.api.replies import Delta, ToolCall
from logitsmith.errors import Notice
from logitsmith.server.http.encoding import to_json
from logitsmith.server.reader import Json


class ObjectCalls:
    """Those of one reply. An upstream's model can write arguments that are no object.

    Attributes:
        count: Of the calls that have been given out.
        notices: About those that were left out.
    """

    def __init__(self) -> None:
        self.count = 0
        self.notices: list[Notice] = []

    def take(self, delta: Delta) -> list[tuple[ToolCall, Json]]:
        """Returns each of a delta's calls that can be sent, with its arguments."""
        taken = []
        for _, call in delta.calls:
            arguments = parsed_arguments(call.arguments)
            if arguments is None:
                self.notices.append(notices.CALL_NO_OBJECT)
            else:
                taken.append((call, arguments))
        self.count += len(taken)
        return taken


def parsed_arguments(text: str) -> Json | None:
    """Returns None unless the text is an object that can be sent."""
    with suppress(ValueError, RecursionError):
        value = json.loads(text or "{}")
        to_json(value)  # it raises for a number that is too large
        if isinstance(value, dict):
            return value
    return None
