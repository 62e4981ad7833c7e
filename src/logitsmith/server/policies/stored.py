"""Remembers under which policy each response that an upstream stores was made.

All policies reach the upstream with one key. What it stores has another client's prompts, and what
that client's rules took out.
"""

import threading
from collections import OrderedDict

MOST_REMEMBERED = 100_000
_LONGEST_ID = 200  # characters


class StoredResponses:
    """The last so many, in this process. Any thread may use it."""

    def __init__(self) -> None:
        self._policies = OrderedDict[str, str]()
        self._lock = threading.Lock()

    def add(self, response_id: str, policy: str) -> None:
        if len(response_id) > _LONGEST_ID:
            return
        with self._lock:
            self._policies.setdefault(response_id, policy)
            if len(self._policies) > MOST_REMEMBERED:
                self._policies.popitem(last=False)

    def belongs_to(self, response_id: object, policy: str) -> bool:
        return isinstance(response_id, str) and self._policies.get(response_id) == policy
