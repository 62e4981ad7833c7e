"""Lets commands share groups of options."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Returns the command for typer: each parameter that is a dataclass becomes its fields."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {}
    flat: list[inspect.Parameter] = []
    for name, parameter in parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            flat += inspect.signature(groups[name]).parameters.values()
        else:
            flat.append(parameter)

    @wraps(command)
    def spread(**given: Any) -> None:
        made = {}
        for name, group in groups.items():
            members = {member: given.pop(member) for member in inspect.signature(group).parameters}
            made[name] = group(**members)
        command(**given, **made)

    spread.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])  # type: ignore[attr-defined]
    spread.__annotations__ = {p.name: p.annotation for p in flat}
    return spread
