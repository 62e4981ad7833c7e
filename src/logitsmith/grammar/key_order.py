"""JSON in which an object's optional keys may come at any place. The schema has been prepared.

llguidance keeps all keys in the schema's order. A model that began with a later key could then no
longer write an optional one before it, and would lose that in silence. So such objects, and the
arrays and unions that lead to them, are spelt out as Lark rules. All else stays llguidance's.
"""

import json
import re
from typing import Any

from logitsmith.grammar.lark import JSON_SPACE, json_rule
from logitsmith.grammar.subschemas import (
    ANNOTATIONS,
    TARGETS,
    TYPES,
    UNIQUE,
    Schema,
    as_document,
    resolved,
    types_of,
    with_movable_parts,
)
from logitsmith.pacing import paced

_MOST_KEYS = 64  # llguidance keeps a bit for each
_MOST_RULES = 500  # for objects and arrays. Any further ones stay llguidance's
_NO_LIMITS = {*ANNOTATIONS, TARGETS, UNIQUE, "readOnly", "writeOnly"}  # for a grammar
_OF_OBJECT = {"type", "properties", "required", "additionalProperties"}
_OF_ARRAY = {"type", "items", "minItems", "maxItems"}
# A schema is spelt out only if it has no keyword of these but its own kind's. Others limit nothing.
_LIMITS = re.compile(
    r"\$(?:dynamicRef|recursiveRef|ref)|(?:all|any|one)Of|const|contains|content.*|dependen.*|else"
    r"|enum|format|if|items|(?:exclusive)?[mM](?:ax|in)(?:imum|[A-Z].*)|multipleOf|not|pattern"
    r"|properties|propertyNames|required|then|type|.*(?:Items|Properties)|x-logitsmith-.*"
)
# With the escapes that this lacks, it could spell a declared key.
_UNDECLARED_KEY = r"""/"(?:[^"\\\x00-\x1F\x7F]|\\["\\bfnrt])*"/"""


class FreeOrder:
    """One schema as Lark rules. Required keys keep their order.

    Attributes:
        expression: For a whole value.
        rules: Those that it needs. There are none if the schema has no such object.
    """

    def __init__(self, schema: Schema, prefix: str, *, any_escape: bool = True) -> None:
        """`prefix` begins the name of each rule. `any_escape` is as for `json_rule`."""
        self.rules: list[str] = []
        self._prefix = prefix
        self._any_escape = any_escape
        self._space = f"{prefix.upper()}_SPACE?"
        self._comma = f"{prefix}_comma"
        self._names: dict[str, str] = {}  # of the rules, by the JSON of their schemas
        self.expression = json_rule(schema, any_escape=any_escape)
        if not isinstance(schema, dict):
            return
        self._root = with_movable_parts(schema)
        if self._leads_to_optional_key(self._root):
            self.rules.append(f"{prefix.upper()}_SPACE: /{JSON_SPACE}/")
            self.rules.append(f'{self._comma}: "," {self._space}')
            self.expression = self._rule_for(self._root)

    def _rule_for(self, given: Any) -> str:
        """Returns the name of the rule for a schema's values, and adds the rule if it is new."""
        schema = self._bare(given)
        key = json.dumps(schema)
        if key not in self._names:
            name = f"{self._prefix}_{len(self._names)}"
            self._names[key] = name  # first, since the schema may hold itself
            self.rules.append(f"{name}: {self._expression_for(schema, name)}")
        return self._names[key]

    def _expression_for(self, schema: Any, name: str) -> str:
        if len(self._names) > _MOST_RULES or not self._leads_to_optional_key(schema):
            document = as_document(schema, self._root) if isinstance(schema, dict) else schema
            return json_rule(document, any_escape=self._any_escape)
        if "anyOf" in schema:
            return " | ".join(self._rule_for(one) for one in schema["anyOf"] if one is not False)
        kind = "object" if _is_object(schema) else "array"
        spelt = self._object(schema, name) if kind == "object" else self._array(schema)
        others = [other for other in types_of(schema) or TYPES.values() if other != kind]
        return f"{spelt} | {self._rule_for({'type': others})}" if others else spelt

    def _object(self, schema: Schema, name: str) -> str:
        """The rule `rest` has a parameter, with a bit for each declared key so far."""
        properties = schema.get("properties", {})
        required = [key for key in properties if key in schema.get("required", ())]
        keys = [*required, *_optional_keys(schema)]
        rest = f"{name}_rest"
        is_complete = f" %if is_ones([0:{len(required)}])" if required else ""
        firsts = []
        laters = [f'""{is_complete}']
        for bit, key in enumerate(paced(keys, 16)):
            member = self._member(f"{name}_{bit}", _spelt(key), properties[key])
            condition = f"bit_clear({bit})"
            if 0 < bit < len(required):
                condition = f"and({condition}, bit_set({bit - 1}))"
            else:
                firsts.append(f"{member} {rest}::{1 << bit:#x}")
            laters.append(f"{self._comma} {member} {rest}::set_bit({bit}) %if {condition}")
        if (others := schema.get("additionalProperties", True)) is not False:
            label = f"{name.upper()}_KEY"
            exceptions = "".join(f" & ~{_spelt(key)}" for key in properties)
            self.rules.append(f"{label}: {_UNDECLARED_KEY}{exceptions}")
            member = self._member(f"{name}_other", label, others)
            laters.append(f"{self._comma} {member} {rest}::_{is_complete}")
            if not required:
                firsts.append(f"{member} {rest}::0x0")
        self.rules.append(f"{rest}::_ : " + "\n  | ".join(laters))
        return f'"{{" {self._space} ({" | ".join(firsts)}){"" if required else "?"} "}}"'

    def _member(self, name: str, label: str, schema: Any) -> str:
        space = self._space
        self.rules.append(f'{name}: {label} {space} ":" {space} {self._rule_for(schema)} {space}')
        return name

    def _array(self, schema: Schema) -> str:
        least = schema.get("minItems", 0)
        most = schema.get("maxItems")
        item = f"{self._rule_for(schema['items'])} {self._space}"
        further = f"({self._comma} {item}){{{max(least - 1, 0)},{most - 1 if most else ''}}}"
        listing = item if most == 1 else f"{item} {further}"
        return f'"[" {self._space} ({listing}){"" if least else "?"} "]"'

    def _leads_to_optional_key(self, given: Any) -> bool:
        seen = set()
        pending = [given]
        while pending:
            child = pending.pop()
            if id(child) in seen:
                continue
            seen.add(id(child))
            schema = self._bare(child)
            if _is_object(schema):
                properties = schema.get("properties", {})
                if len(properties) > 1 and _optional_keys(schema):
                    return True
                pending += [*properties.values(), schema.get("additionalProperties")]
            elif _is_array(schema):
                pending.append(schema["items"])
            elif isinstance(schema, dict) and schema.keys() == {"anyOf"}:
                pending += schema["anyOf"]
        return False

    def _bare(self, given: Any) -> Any:
        """Returns a schema with its references followed, and only the keywords that limit it."""
        if not isinstance(given, dict):
            return given
        schema = resolved(given, self._root)
        return {name: value for name, value in schema.items() if name not in _NO_LIMITS}


def _is_object(schema: Any) -> bool:
    """Whether it is a plain object, each of whose required keys is declared and possible."""
    if not _is_plain(schema, "object", _OF_OBJECT):
        return False
    properties = schema.get("properties", {})
    required = schema.get("required", [])
    if not (isinstance(properties, dict) and isinstance(required, list)):
        return False
    is_possible = all(properties.get(str(key), False) is not False for key in required)
    has_members = bool(properties) or isinstance(schema.get("additionalProperties"), dict)
    return is_possible and has_members and len(properties) <= _MOST_KEYS


def _is_array(schema: Any) -> bool:
    if not (_is_plain(schema, "array", _OF_ARRAY) and isinstance(schema.get("items"), dict)):
        return False
    least = schema.get("minItems", 0)
    most = schema.get("maxItems", 1 << 62)
    return type(least) is int and type(most) is int and 0 <= least <= most and most > 0


def _is_plain(schema: Any, kind: str, keywords: set[str]) -> bool:
    if not isinstance(schema, dict) or any(map(_LIMITS.fullmatch, schema.keys() - keywords)):
        return False
    given = schema.get("type", kind)
    return given == kind or (isinstance(given, list) and kind in given)


def _optional_keys(schema: Schema) -> list[str]:
    required = schema.get("required", ())
    declared = schema.get("properties", {}).items()
    return [key for key, child in declared if key not in required and child is not False]


def _spelt(key: str) -> str:
    """Returns the Lark literal for a key in its quotes."""
    return json.dumps(json.dumps(key, ensure_ascii=False), ensure_ascii=False)
