"""Grammars for a tool's arguments, in each notation. The schema has been prepared.

llguidance knows JSON alone. For the notations with bare strings, a schema is taken apart by type
and translated. A keyword that this cannot hold is reported, never dropped in silence.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from typing import Any

from logitsmith.formats.calls import GEMMA_QUOTE, IGNORED, LITERALS, SPACE, Parameter, Tags, pieces
from logitsmith.grammar.key_order import FreeOrder
from logitsmith.grammar.lark import fits, json_rule, search_lexeme
from logitsmith.grammar.subschemas import (
    ANNOTATIONS,
    CHECK,
    DAY,
    KEYS,
    TARGETS,
    TYPES,
    UNIQUE,
    Schema,
    as_document,
    resolved,
    types_of,
    with_movable_parts,
)

_MOST_MEMBERS = 64  # llguidance keeps a bit for each
_MOST_NESTED_UNIONS = 8
_SCALAR = re.compile(r"true|false|null|-?\d[\d.eE+-]*")
_DATE = rf"(?:[1-9][0-9]{{3}}-({DAY})|(?:19|20)(?:0[48]|[2468][048]|[13579][26])-02-29)"
_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:Z|[+-]{_CLOCK})"
_UUID = "-".join(f"[0-9a-fA-F]{{{digits}}}" for digits in (8, 4, 4, 4, 12))
_FORMATS = {"date": _DATE, "time": _TIME, "date-time": f"{_DATE}T{_TIME}", "uuid": _UUID}
_UNDECLARED_KEY = r"/[\p{L}\p{N}_][\p{L}\p{N}_ .-]{0,99}/"  # in Gemma's notation, without quotes
# The keywords that users wrote, for those that the prepared schema has in their place.
_ORIGINAL_KEYWORDS = {CHECK: "pattern", UNIQUE: "uniqueItems", KEYS: "propertyNames"}
_COMBINING = ("allOf", "anyOf", "oneOf", "not", "if", "$ref")
# By type, the keywords that the translation cannot hold.
_NOT_HELD = {
    "string": (*_COMBINING, CHECK),
    "array": (*_COMBINING, "const", "prefixItems", "contains", UNIQUE),
    "object": (
        *_COMBINING,
        "const",
        "patternProperties",
        "minProperties",
        "maxProperties",
        KEYS,
        "dependentRequired",
        "dependentSchemas",
        "dependencies",
    ),
}


def spelling(text: str, name: str = "") -> str:
    """Returns the Lark expression for one of a format's texts, with `name` for its variable."""
    known = {variable: f"/{pattern}/" for variable, pattern in IGNORED.items()}
    known[SPACE] = "SPACE?"
    known["$NAME"] = _literal(name)
    known["$KEY"] = _literal(name)
    return " ".join(known.get(piece) or _literal(piece) for piece in pieces(text))


class Translation:
    """One tool's arguments as Lark rules.

    Attributes:
        rules: Those that the expression from `tagged`, `json` or `gemma` needs.
        parameters: What the reader needs to know, after `tagged`.
        not_held: The keywords that the rules do not enforce.
    """

    def __init__(self, schema: Schema, prefix: str, *, frees_order: bool) -> None:
        """`prefix` begins the name of each rule, to keep several tools apart.

        If it `frees_order`, the optional keys of JSON may come at any place.
        """
        self._schema = schema
        self._frees_order = frees_order
        self._root = with_movable_parts(schema)
        self._prefix = prefix
        self._gemma_rule_names: dict[str, str] = {}  # by the JSON of their schemas
        self.rules: list[str] = []
        self.parameters: dict[str, Parameter] = {}
        self.not_held: set[str] = set()

    def tagged(self, tags: Tags) -> str:
        """Returns the expression for arguments between tags. Only declared keys can be given."""
        root = resolved(self._root, self._root)
        self._note_not_held(root, "object")
        if not root.get("properties") and root.get("additionalProperties"):
            self.not_held.add("additionalProperties")
        members = {}
        for key, schema in _properties(root).items():
            if value := self._tagged_value(tags, key, schema):
                opening = f"SPACE? {spelling(tags.open, key)} {_literal(tags.padding)}"
                members[key] = f"{opening} ({value})"
        return self._in_any_order(members, root.get("required", ()), separator="")

    def json(self) -> str:
        """Returns the expression for arguments in JSON."""
        return self._json_rule(self._schema)

    def gemma(self) -> str:
        """Returns the expression for arguments in Gemma's notation."""
        return self._gemma_rule(self._root)

    def _tagged_value(self, tags: Tags, key: str, schema: Any) -> str:
        """Returns the expression for a value and its closing tag, or "" if no value fits."""
        branches = list(self._by_type(schema))
        strings = [branch for branch in branches if branch["type"] == "string"]
        others = [branch for branch in branches if branch["type"] != "string"]
        # A string stands bare between the tags, and any other value as JSON.
        as_json = as_document({"anyOf": others}, self._root)
        is_json = cache(partial(_is_json, as_json if others else None, bool(strings)))
        types = {branch["type"] for branch in others}
        brackets = ""
        if "array" in types:
            brackets += "["
        if "object" in types:
            brackets += "{"
        self.parameters[key] = Parameter(brackets, is_json)
        options = [
            self._bare_string(branch, tags.close, tags.padding, brackets, tags.wrapper[0])
            for branch in strings
        ]
        if others:
            values = [self._json_rule(as_json)]
            for word, json_word in LITERALS.items():  # such as Python's True for true
                if word != json_word and is_json(json_word):
                    values.append(_literal(word))
            closing = f"{_literal(tags.padding)}? {_literal(tags.close)}"
            options.append(f"({' | '.join(values)}) {closing}")
        return " | ".join(options)

    def _json_rule(self, schema: Schema) -> str:
        if not self._frees_order:
            return self._add_rule(json_rule(schema))
        free = FreeOrder(schema, f"{self._prefix}_json{len(self.rules)}")
        self.rules += free.rules
        return self._add_rule(free.expression)

    def _gemma_rule(self, schema: Any) -> str:
        """Returns the name of the rule for a schema's values, and adds the rule if it is new."""
        key = json.dumps(schema)
        if key not in self._gemma_rule_names:
            name = f"{self._prefix}_value{len(self._gemma_rule_names)}"
            self._gemma_rule_names[key] = name  # first, since the schema may hold itself
            options = [self._gemma_of_type(branch) for branch in self._by_type(schema)]
            expression = " | ".join(options) or json_rule(False)
            self.rules.append(f"{name}: {expression}")
        return self._gemma_rule_names[key]

    def _gemma_of_type(self, schema: Schema) -> str:
        if schema["type"] == "string":
            return f"{_literal(GEMMA_QUOTE)} {self._bare_string(schema, GEMMA_QUOTE)}"
        if schema["type"] == "array":
            return self._gemma_array(schema)
        if schema["type"] == "object":
            return self._gemma_object(schema)
        return self._add_rule(json_rule(as_document(schema, self._root)))

    def _gemma_array(self, schema: Schema) -> str:
        self._note_not_held(schema, "array")
        least = schema.get("minItems", 0)
        most = schema.get("maxItems")
        items = schema.get("items", True)
        if most == 0 or items is False:
            return '"[]"'
        item = self._gemma_rule(items)
        least_further = max(least - 1, 0)
        most_further = most - 1 if most else ""
        listing = item if most == 1 else f'{item} ("," {item}){{{least_further},{most_further}}}'
        optional = "" if least else "?"
        return f'"[" ({listing}){optional} "]"'

    def _gemma_object(self, schema: Schema) -> str:
        self._note_not_held(schema, "object")
        declared = {key: child for key, child in _properties(schema).items() if child is not False}
        others = schema.get("additionalProperties", True)
        if not declared and others is not False:
            member = f'{_UNDECLARED_KEY} ":" {self._gemma_rule(others)}'
            return f'"{{" ({member} ("," {member})*)? "}}"'
        members = {}
        for key, child in declared.items():
            label = _literal(f"{key}:")
            members[key] = f"{label} {self._gemma_rule(child)}"
        listing = self._in_any_order(members, schema.get("required", ()), separator='","')
        return f'"{{" {listing} "}}"'

    def _bare_string(
        self, schema: Schema, end: str, padding: str = "", brackets: str = "", wrapper: str = ""
    ) -> str:
        """Returns a lexeme for a bare string and the marker that ends it, which it cannot hold.

        It cannot begin with one of the `brackets`, which would make it JSON. If it has limits, nor
        can it with the `wrapper`, which they would count.
        """
        self._note_not_held(schema, "string")
        limits = [_literal(schema["const"])] if "const" in schema else []
        if "minLength" in schema or "maxLength" in schema:
            least = schema.get("minLength", 0)
            most = schema.get("maxLength", "")
            limits.append(f"/(?s:.){{{least},{most}}}/")
        if pattern := schema.get("pattern"):
            limits.append(search_lexeme(pattern))
        elif schema.get("format") in _FORMATS:
            limits.append(f"/{_FORMATS[schema['format']]}/")
        elif "format" in schema and "const" not in schema:
            self.not_held.add("format")
        text = f"({' & '.join(limits)}) {_literal(padding)}" if limits else "ANY*"
        lexeme = f"({text} {_literal(end)}) & ~(ANY* {_literal(end)} ANY+)"
        forbidden_starts = list(brackets)
        if limits and wrapper:
            forbidden_starts.append(wrapper)
        for start in forbidden_starts:
            lexeme += f" & ~({_literal(start)} ANY*)"
        return self._add_rule(lexeme, is_lexeme=True)

    def _in_any_order(
        self, members: Mapping[str, str], required: Collection[str], separator: str
    ) -> str:
        """Returns an expression that has each member at most once, and each required one.

        It uses a parametric rule of llguidance, whose parameter has a bit for each member so far.
        """
        keys = sorted(members, key=lambda key: key not in required)  # the required get the low bits
        if len(keys) > _MOST_MEMBERS:
            self.not_held.add(f"properties beyond {_MOST_MEMBERS}")
            keys = keys[:_MOST_MEMBERS]
        if not keys:
            return '""'
        rules = [self._add_rule(members[key]) for key in keys]
        required_count = sum(key in required for key in keys)
        rest = f"{self._prefix}_rest{len(self.rules)}"
        options = [f'"" %if is_ones([0:{required_count}])' if required_count else '""']
        for bit, rule in enumerate(rules):
            options.append(f"{separator} {rule} {rest}::set_bit({bit}) %if bit_clear({bit})")
        self.rules.append(f"{rest}::_ : " + "\n  | ".join(options))
        first = " | ".join(f"{rule} {rest}::{1 << bit:#x}" for bit, rule in enumerate(rules))
        return f"({first})" if required_count else f"({first})?"

    def _by_type(self, given: Any, depth: int = 0) -> Iterator[Schema]:
        """Yields schemas of one type each, whose union is the given one."""
        if given is False:
            return
        schema = resolved(given, self._root)
        keyword = _union_keyword(schema) if depth < _MOST_NESTED_UNIONS else None
        if keyword:
            rest = {name: value for name, value in schema.items() if name != keyword}
            for branch in schema[keyword]:
                if branch is not False:
                    merged = self._merged(rest, resolved(branch, self._root))
                    yield from self._by_type(merged, depth + 1)
        elif "const" in schema or "enum" in schema:
            yield from self._constants(schema)
        else:
            for name in types_of(schema) or _implied_types(schema):
                yield schema | {"type": name}

    def _merged(self, outer: Schema, branch: Schema) -> Schema | bool:
        """Returns a union's branch with the keywords beside the union, or False if none can fit."""
        shared = (outer.keys() & branch.keys()) - ANNOTATIONS - {"type"}
        self.not_held.update(name for name in shared if outer[name] != branch[name])
        if not ("type" in outer and "type" in branch):
            return outer | branch
        common = sorted(_with_integers(outer) & _with_integers(branch))
        if not common:
            return False
        return outer | branch | {"type": common}

    def _constants(self, schema: Schema) -> Iterator[Schema]:
        """Yields a schema for each value of `const` or `enum` that the other keywords allow."""
        keyword = "const" if "const" in schema else "enum"
        left_out = {*ANNOTATIONS, keyword, TARGETS}
        rest = {name: value for name, value in schema.items() if name not in left_out}
        if CHECK in rest:
            self.not_held.add("pattern")
        values = [schema["const"]] if keyword == "const" else schema["enum"]
        for value in values:
            constant = {"type": TYPES[type(value)], "const": value}
            is_plain = rest in ({}, {"type": constant["type"]})  # which spares compiling it
            both = {"allOf": [rest, constant]}
            if is_plain or fits(as_document(both, self._root), _compact(value)):
                yield constant

    def _note_not_held(self, schema: Schema, kind: str) -> None:
        """Adds to `not_held` the keywords that the rules for this kind of value leave out."""
        for keyword in schema.keys() & _NOT_HELD[kind]:
            self.not_held.add(_ORIGINAL_KEYWORDS.get(keyword, keyword))

    def _add_rule(self, expression: str, *, is_lexeme: bool = False) -> str:
        """Adds a rule and returns its name."""
        name = f"{self._prefix}_{len(self.rules)}"
        if is_lexeme:
            name = name.upper()
        self.rules.append(f"{name}: {expression}")
        return name


def _union_keyword(schema: Schema) -> str | None:
    """Returns the keyword whose branches can be translated one by one, if the schema has one."""
    has_own_members = "properties" in schema or "required" in schema
    if "anyOf" in schema and not has_own_members:
        return "anyOf"
    if len(schema.get("allOf", ())) == 1 and not has_own_members:
        return "allOf"
    return None


def _implied_types(schema: Schema) -> list[str]:
    """Returns the types to offer for a schema that names none."""
    if "properties" in schema:
        return ["object"]
    if "items" in schema:
        return ["array"]
    return list(TYPES.values())


def _properties(schema: Schema) -> dict[str, Any]:
    """Returns an object's declared keys, and the required ones that it does not describe."""
    others = dict.fromkeys(schema.get("required", ()), schema.get("additionalProperties", True))
    return {**others, **schema.get("properties", {})}


def _with_integers(schema: Schema) -> set[str]:
    """Returns a schema's types. Integers are numbers too."""
    types = set(types_of(schema))
    return types | {"integer"} if "number" in types else types


def _is_json(as_json: Schema | None, may_be_string: bool, text: str) -> bool:
    """Whether a bare value is to be read as a number, true, false or null, and not as a string."""
    if as_json is None or not _SCALAR.fullmatch(text):
        return False
    return (not may_be_string and not text.isalpha()) or fits(as_json, text)


def _compact(value: object) -> str:
    """Spells a value as llguidance spells a constant, in which 7.0 is 7."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
