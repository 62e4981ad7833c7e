"""What a client may see of a rule. The server's rules can hold secrets, so they go by name."""

from collections.abc import Iterable
from typing import Protocol

from logitsmith.errors import listed


class Owned(Protocol):
    """A rule, or a part of one."""

    @property
    def from_server(self) -> bool:
        """Whether the operator gave it, and not the client."""


def is_visible(owner: Owned) -> bool:
    """Whether a client may see its entries, its patterns and its value.

    Every warning, error, explanation and trace asks here, or through `shown`.
    """
    return not owner.from_server


def shown(owner: Owned, texts: Iterable[object]) -> str:
    """Quotes some of a rule's texts for a message, if the client may see them."""
    return listed(texts, 3) if is_visible(owner) else "[withheld]"
