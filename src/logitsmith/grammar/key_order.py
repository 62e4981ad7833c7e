"""JSON in which an object's optional keys may come at any place. The schema has been prepared.

llguidance keeps all keys in the schema's order. A model that began with a later key could then no
longer write an optional one before it, and would lose that in silence. So such objects, and the
arrays and unions that lead to them, are spelt out as Lark rules. All else stays llguidance's.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

from logitsmith.grammar.conjunctions import Conjunction, TooComplexError, branches_of, name_of
from logitsmith.grammar.key_state import KeyState
from logitsmith.grammar.lark import JSON_SPACE, fits, json_rule, search_lexeme
from logitsmith.grammar.subschemas import Schema, as_document, with_movable_parts
from logitsmith.pacing import paced

_MOST_KEYS = 500  # of one object
_MOST_RULES = 2000  # for values
# The text of an undeclared key. With further escapes it could spell a declared one.
_ANY_KEY = r"""/(?:[^"\\\x00-\x1F\x7F]|\\["\\bfnrt])*/"""
_UNESCAPED_KEY = r"""/[^"\\\x00-\x1F\x7F]*/"""  # which a pattern can judge as it is written
_QUOTE = r'"\""'


class FreeOrder:
    """One schema as Lark rules. Required keys keep their order.

    Attributes:
        expression: For a whole value.
        rules: Those that it needs. There are none if the schema has no such object.

    Raises:
        TooComplexError: Some optional keys cannot be freed.
    """

    def __init__(self, schema: Schema, prefix: str, *, any_escape: bool = True) -> None:
        """`prefix` begins the name of each rule. `any_escape` is as for `json_rule`."""
        self.rules: list[str] = []
        self.expression = json_rule(schema, any_escape=any_escape)
        self._prefix = prefix
        self._any_escape = any_escape
        self._space = f"{prefix.upper()}_SPACE?"
        self._comma = f"{prefix}_comma"
        self._names: dict[str, str] = {}  # of the rules, by those of their schemas' branches
        if not (isinstance(schema, dict) and '"properties"' in json.dumps(schema)):
            return
        self._root = with_movable_parts(schema)
        if self._lead_to_optional_key(branches_of([self._root], self._root)):
            self.rules.append(f"{prefix.upper()}_SPACE: /{JSON_SPACE}/")
            self.rules.append(f'{self._comma}: "," {self._space}')
            self.expression = self._rule_for([self._root])

    def _rule_for(self, schemas: Sequence[Any]) -> str:
        """Returns the name of the rule for the values that fit all of some schemas."""
        branches = branches_of(schemas, self._root)
        key = name_of(branches)
        if key not in self._names:
            if len(self._names) >= _MOST_RULES:
                raise TooComplexError
            name = f"{self._prefix}_{len(self._names)}"
            self._names[key] = name  # first, since a schema may hold itself
            self.rules.append(f"{name}: {self._expression_for(branches, name)}")
        return self._names[key]

    def _expression_for(self, branches: Sequence[Conjunction], name: str) -> str:
        options = []
        plain = []  # the schemas that are left to llguidance
        for number, branch in enumerate(branches):
            if not self._lead_to_optional_key([branch]):
                plain.append(_all_of(branch.parts))
                continue
            if "object" in branch.types:
                options.append(self._object(branch, f"{name}_{number}"))
            if "array" in branch.types:
                options.append(self._array(branch))
            if scalars := [kind for kind in branch.types if kind not in ("object", "array")]:
                plain.append(_all_of([*branch.parts, {"type": scalars}]))
        options = list(filter(None, options))
        if plain or not options:
            document = as_document(plain[0] if len(plain) == 1 else {"anyOf": plain}, self._root)
            rule = f"{name}_plain"
            self.rules.append(f"{rule}: {json_rule(document, any_escape=self._any_escape)}")
            options.append(rule)
        return " | ".join(options)

    def _object(self, branch: Conjunction, name: str) -> str:
        """Returns the expression for a branch's objects, or "" if it has none."""
        required = branch.required_keys()
        optional = branch.optional_keys()
        if len(required) + len(optional) > _MOST_KEYS:
            raise TooComplexError
        if any(False in branch.under_key(key) for key in required):
            return ""
        others = self._undeclared_members(branch, name)
        least, most = branch.bounds("Properties")
        room = min(most, math.inf if others else len(required) + len(optional))
        if room < max(least, len(required)):
            return ""
        if not room:
            return f'"{{" {self._space} "}}"'
        state = KeyState(name, len(required), len(optional), least, most, is_open=bool(others))
        members = []
        for number, key in enumerate(paced([*required, *optional], 16)):
            member = self._member(_spelt(key), branch.under_key(key))
            members.append(f"{member} {state.after_declared(number)}")
        members += [f"{member} {state.after_undeclared()}" for member in others]
        self.rules += state.rules(members, self._comma)
        if_empty = "" if required or least else ' | "}"'
        return f'"{{" {self._space} ({state.start}{if_empty})'

    def _undeclared_members(self, branch: Conjunction, name: str) -> list[str]:
        """Returns one for each pattern of keys, and one for the keys that match none."""
        patterns = branch.patterns()
        if patterns and not fits({"patternProperties": dict.fromkeys(patterns, True)}, "{}"):
            raise TooComplexError  # they overlap, and llguidance says so
        exceptions = "".join(f" & ~{_spelt(key)}" for key in branch.keys())  # noqa: SIM118
        members = []
        for number, pattern in enumerate([*patterns, None]):
            schemas = branch.under_pattern(pattern)
            if False in schemas:
                continue
            limits = [_UNESCAPED_KEY if patterns else _ANY_KEY]
            if pattern is None:
                limits += [f"~{search_lexeme(other)}" for other in patterns]
            else:
                limits.append(search_lexeme(pattern))
            label = f"{name.upper()}_KEY{number}"
            self.rules.append(f"{label}: ({_QUOTE} ({' & '.join(limits)}) {_QUOTE}){exceptions}")
            members.append(self._member(label, schemas))
        return members

    def _member(self, label: str, schemas: Sequence[Any]) -> str:
        space = self._space
        return f'{label} {space} ":" {space} {self._rule_for(schemas)} {space}'

    def _array(self, branch: Conjunction) -> str:
        """Returns the expression for a branch's arrays, or "" if it has none."""
        least, most = branch.bounds("Items")
        own = max(branch.prefix_length(), 1)  # the first items, which are spelt one by one
        for index in range(own + 1):
            if False in branch.under_index(index):
                most = min(most, index)
        if most < least:
            return ""
        listing = ""
        if most > own:
            further = f"{max(least - own, 0)},{'' if most == math.inf else most - own}"
            listing = f"({self._comma} {self._item(branch, own)}){{{further}}}"
        for index in reversed(range(int(min(own, most)))):
            listing = f"{self._comma if index else ''} {self._item(branch, index)} {listing}"
            if index >= least:
                listing = f"({listing})?"
        return f'"[" {self._space} {listing} "]"'

    def _item(self, branch: Conjunction, index: int) -> str:
        return f"{self._rule_for(branch.under_index(index))} {self._space}"

    def _lead_to_optional_key(self, branches: Sequence[Conjunction]) -> bool:
        seen: set[str] = set()
        pending = list(branches)
        while pending:
            branch = pending.pop()
            name = name_of([branch])
            if name in seen or not (branch.parts and branch.is_by_members):
                continue
            if len(seen) >= _MOST_RULES:
                raise TooComplexError
            seen.add(name)
            if "object" in branch.types and _has_movable_key(branch):
                return True
            for schemas in paced(branch.children(), 16):
                pending += branches_of(schemas, self._root)
        return False


def _has_movable_key(branch: Conjunction) -> bool:
    has_others = len(branch.keys()) > 1 or branch.patterns()
    return bool(has_others and branch.optional_keys())


def _all_of(parts: Sequence[Schema]) -> Schema:
    return parts[0] if len(parts) == 1 else {"allOf": [{}, *parts]}


def _spelt(key: str) -> str:
    """Returns the Lark literal for a key in its quotes."""
    return json.dumps(json.dumps(key, ensure_ascii=False), ensure_ascii=False)
