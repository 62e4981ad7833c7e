"""Remembers whose each response is that an upstream stores, and which of its tries counts.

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
        self._last_tries = OrderedDict[str, str]()  # by the id that the client was told
        self._lock = threading.Lock()

    def add(self, response_id: str, policy: str) -> None:
        if len(response_id) > _LONGEST_ID:
            return
        with self._lock:
            self._policies.setdefault(response_id, policy)
            if len(self._policies) > MOST_REMEMBERED:
                self._policies.popitem(last=False)

    def add_later_try(self, told_id: str, later_id: str) -> None:
        """A stream cannot change its id, but each try has its own at the upstream."""
        if max(len(told_id), len(later_id)) > _LONGEST_ID:
            return
        with self._lock:
            self._last_tries[told_id] = later_id
            if len(self._last_tries) > MOST_REMEMBERED:
                self._last_tries.popitem(last=False)

    def last_try_of(self, told_id: str) -> str:
        return self._last_tries.get(told_id, told_id)

    def belongs_to(self, response_id: object, policy: str) -> bool:
        return isinstance(response_id, str) and self._policies.get(response_id) == policy
