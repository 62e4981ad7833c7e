"""Lets commands share groups of options."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Returns the command for typer: each parameter that is a dataclass becomes its fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        n: p.annotation for n, p in parameters.items() if is_dataclass(p.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def spread(**given: Any) -> None:
        made = {
            n: group(**{key: given.pop(key) for key in members[n]}) for n, group in groups.items()
        }
        command(**given, **made)

    flat = [p for name in parameters for p in members.get(name, {name: parameters[name]}).values()]
    spread.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    spread.__annotations__ = {p.name: p.annotation for p in flat}
    return spread
