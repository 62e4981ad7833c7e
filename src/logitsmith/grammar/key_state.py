"""Keeps track of the keys that an object has so far, in the parameter of llguidance's rules."""

import math
from collections.abc import Sequence

_BITS = 64  # of a parameter
MOST_TRACKED_KEYS = 32  # optional ones that surely have a bit. Others may repeat, for the grammar


class KeyState:
    """The rules for one object's members. Declared keys are numbered, the required ones first.

    The parameter has three fields. From the lowest bit on they are the number of required keys,
    the number of other keys if that is limited, and a bit for each optional key.

    Attributes:
        start: The expression for one member or more, and the closing brace. That is in the rules
            because llguidance misjudges one with a parameter that can be empty.
    """

    def __init__(
        self, name: str, required: int, optional: int, least: int, most: float, *, is_open: bool
    ) -> None:
        """The object has from `least` to `most` keys. If it `is_open`, some may be undeclared."""
        self.start = f"{name}_member::0x0"
        self._name = name
        self._required = required
        self._optional = optional
        self._is_open = is_open
        self._least_others = max(least - required, 0)
        self._most_others = most - required
        highest = self._least_others if most == math.inf else int(self._most_others)
        self._count_begins = required.bit_length()
        self._flags_begin = self._count_begins + highest.bit_length()
        self._required_field = f"[0:{self._count_begins}]"
        self._count_field = f"[{self._count_begins}:{self._flags_begin}]"

    def after_declared(self, number: int) -> str:
        """Returns what follows a declared member in its rule, with the condition for it."""
        field = self._required_field
        if number < self._required:
            return f"{self._name}_rest::incr({field}) %if eq({field}, {number})"
        bit = self._flags_begin + number - self._required
        if bit >= _BITS:
            return f"{self._name}_other::_{_provided(self._has_room())}"
        is_new = f"bit_clear({bit})"
        return f"{self._name}_other::set_bit({bit}){_provided([is_new, *self._has_room()])}"

    def after_undeclared(self) -> str:
        """The same for an undeclared member, which comes after all required ones."""
        return f"{self._name}_other::_{_provided([*self._has_required(), *self._has_room()])}"

    def rules(self, members: Sequence[str], comma: str) -> list[str]:
        name = self._name
        is_whole = self._has_required()
        if self._least_others:
            is_whole.append(f"ge({self._count_field}, {self._least_others})")
        counted = "_"
        if self._flags_begin > self._count_begins:
            # Without a condition, llguidance would inline this rule and lose its increment.
            counted = f"incr({self._count_field}) %if ge({self._count_field}, 0)"
        return [
            f"{name}_member::_ : " + "\n  | ".join(members),
            f"{name}_other::_ : {name}_rest::{counted}",
            f'{name}_rest::_ : "}}"{_provided(is_whole)}'
            f"\n  | {comma} {name}_member::_{_provided(self._has_more())}",
        ]

    def _has_required(self) -> list[str]:
        return [f"eq({self._required_field}, {self._required})"] if self._required else []

    def _has_room(self) -> list[str]:
        if self._most_others == math.inf:
            return []
        return [
            f"lt({self._count_field}, {self._most_others})" if self._most_others else "not(true)"
        ]

    def _has_more(self) -> list[str]:
        """Returns the conditions for a comma, which would otherwise be a dead end."""
        has_other = self._has_room()
        flags_end = self._flags_begin + self._optional
        if not self._is_open and flags_end <= _BITS:
            is_unused = f"not(is_ones([{self._flags_begin}:{flags_end}]))"
            has_other.append(is_unused if self._optional else "not(true)")
        if not (has_other and self._required):
            return has_other
        return [f"or(lt({self._required_field}, {self._required}), {_all(has_other)})"]


def _provided(conditions: Sequence[str]) -> str:
    return f" %if {_all(conditions)}" if conditions else ""


def _all(conditions: Sequence[str]) -> str:
    first, *rest = conditions
    return f"and({first}, {_all(rest)})" if rest else first
