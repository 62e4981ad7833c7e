"""Grammars for a tool's arguments, in each notation. The schema has been prepared.

llguidance knows JSON alone. For the notations with bare strings, a schema is taken apart by type
and translated. A keyword that this cannot hold is reported, never dropped in silence.
"""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from functools import cache, partial
from typing import Any

from logitsmith.grammar.grammar import fits, json_rule
from logitsmith.grammar.subschemas import (
    CHECK,
    DAY,
    KEYS,
    REMARKS,
    TARGETS,
    TYPES,
    UNIQUE,
    Schema,
    resolved,
    types_of,
)
from logitsmith.matching.calls import GEMMA_QUOTE, IGNORED, LITERALS, SPACE, Parameter, Tags, pieces

_MOST_MEMBERS = 64  # llguidance keeps a bit for each
_MOST_NESTED_UNIONS = 8
_SCALAR = re.compile(r"true|false|null|-?\d[\d.eE+-]*")
_DATE = rf"(?:[1-9][0-9]{{3}}-({DAY})|(?:19|20)(?:0[48]|[2468][048]|[13579][26])-02-29)"
_CLOCK = r"(?:[01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:[0-5][0-9](?:\.[0-9]{{1,9}})?(?:Z|[+-]{_CLOCK})"
_FORMATS = {"date": _DATE, "time": _TIME, "date-time": f"{_DATE}T{_TIME}"}
_FORMATS |= {"uuid": "-".join(f"[0-9a-fA-F]{{{digits}}}" for digits in (8, 4, 4, 4, 12))}
# By type, the keywords that the translation cannot hold.
_COMBINED = ("allOf", "anyOf", "oneOf", "not", "if", "$ref")
_NOT_HELD = {
    "string": (*_COMBINED, CHECK),
    "array": (*_COMBINED, "const", "prefixItems", "contains", UNIQUE),
    "object": (
        *(*_COMBINED, "const", "patternProperties", "minProperties", "maxProperties", KEYS),
        *("dependentRequired", "dependentSchemas", "dependencies"),
    ),
}


def spelling(text: str, name: str = "") -> str:
    """Returns the Lark expression for one of a format's texts, with `name` for its variable."""
    known = {variable: f"/{pattern}/" for variable, pattern in IGNORED.items()}
    known |= {SPACE: "SPACE?", "$NAME": _literal(name), "$KEY": _literal(name)}
    return " ".join(known.get(piece) or _literal(piece) for piece in pieces(text))


class Translation:
    """One tool's arguments as Lark rules.

    Attributes:
        rules: Those that the expression from `tagged` or `gemma` needs.
        parameters: What the reader needs to know, after `tagged`.
        not_held: The keywords that the rules do not enforce.
    """

    def __init__(self, schema: Schema, prefix: str) -> None:
        """`prefix` begins the name of each rule, to keep several tools apart."""
        # Each part of the schema becomes a document of its own, in which "#" would be that part.
        root = json.loads(json.dumps(schema).replace('"$ref": "#"', f'"$ref": "#/{TARGETS}/root"'))
        targets = root.pop(TARGETS, {})
        self._root = root | {TARGETS: targets | {"root": root}}
        self._prefix = prefix
        self._names: dict[str, str] = {}  # of the rules for Gemma's values, by their schemas
        self.rules: list[str] = []
        self.parameters: dict[str, Parameter] = {}
        self.not_held: set[str] = set()

    def tagged(self, tags: Tags) -> str:
        """Returns the expression for arguments between tags. Only declared keys can be given."""
        root = resolved(self._root, self._root)
        self._note(root, "object")
        if not root.get("properties") and root.get("additionalProperties"):
            self.not_held.add("additionalProperties")
        members = {
            key: f"SPACE? {spelling(tags.open, key)} {_literal(tags.padding)} ({value})"
            for key, schema in _properties(root).items()
            if (value := self._between(tags, key, schema))
        }
        return self._in_any_order(members, root.get("required", ()), "")

    def gemma(self) -> str:
        """Returns the expression for arguments in Gemma's notation."""
        return self._gemma(self._root)

    def _between(self, tags: Tags, key: str, schema: Any) -> str:
        """Returns the expression for a value and its closing tag, or "" if no value fits."""
        branches = [*self._by_type(schema)]
        others = [branch for branch in branches if branch["type"] != "string"]
        as_json = self._with_targets({"anyOf": others})
        is_string = len(others) < len(branches)
        is_json = cache(partial(_is_json, as_json if others else None, is_string))
        types = {branch["type"] for branch in others}
        brackets = "[" * ("array" in types) + "{" * ("object" in types)
        self.parameters[key] = Parameter(brackets, is_json)
        around = tags.close, tags.padding, brackets, tags.wrapper[0]
        ways = [self._string(branch, *around) for branch in branches if branch["type"] == "string"]
        if others:
            words = [_literal(w) for w, value in LITERALS.items() if w != value and is_json(value)]
            values = " | ".join([self._rule(json_rule(as_json)), *words])
            ways.append(f"({values}) {_literal(tags.padding)}? {_literal(tags.close)}")
        return " | ".join(ways)

    def _gemma(self, schema: Any) -> str:
        if (key := json.dumps(schema)) not in self._names:
            self._names[key] = name = f"{self._prefix}_value{len(self._names)}"
            ways = [self._gemma_of_type(branch) for branch in self._by_type(schema)]
            self.rules.append(f"{name}: {' | '.join(ways) or json_rule(False)}")
        return self._names[key]

    def _gemma_of_type(self, schema: Schema) -> str:
        if schema["type"] == "string":
            return f"{_literal(GEMMA_QUOTE)} {self._string(schema, GEMMA_QUOTE)}"
        if schema["type"] not in ("array", "object"):
            return self._rule(json_rule(self._with_targets(schema)))
        self._note(schema, schema["type"])
        if schema["type"] == "array":
            least, most = schema.get("minItems", 0), schema.get("maxItems")
            items = schema.get("items", True)
            if most == 0 or items is False:
                return '"[]"'
            item, more = self._gemma(items), f"{max(least - 1, 0)},{most - 1 if most else ''}"
            listing = item if most == 1 else f'{item} ("," {item}){{{more}}}'
            return f'"[" ({listing}){"" if least else "?"} "]"'
        own = {key: child for key, child in _properties(schema).items() if child is not False}
        if not own and (others := schema.get("additionalProperties", True)) is not False:
            member = rf'/[\p{{L}}\p{{N}}_][\p{{L}}\p{{N}}_ .-]{{0,99}}/ ":" {self._gemma(others)}'
            return f'"{{" ({member} ("," {member})*)? "}}"'
        members = {key: f"{_literal(f'{key}:')} {self._gemma(child)}" for key, child in own.items()}
        listing = self._in_any_order(members, schema.get("required", ()), '","')
        return f'"{{" {listing} "}}"'

    def _string(
        self, schema: Schema, end: str, padding: str = "", brackets: str = "", wrapper: str = ""
    ) -> str:
        """Returns a lexeme for a bare string and the marker that ends it, which it cannot hold.

        It cannot begin with one of the `brackets`, which would make it JSON. If it has limits, nor
        can it with the `wrapper`, which they would count.
        """
        self._note(schema, "string")
        limits = [_literal(schema["const"])] if "const" in schema else []
        if "minLength" in schema or "maxLength" in schema:
            limits.append(f"/(?s:.){{{schema.get('minLength', 0)},{schema.get('maxLength', '')}}}/")
        if pattern := schema.get("pattern"):
            limits.append(_searching(pattern))
        elif schema.get("format") in _FORMATS:
            limits.append(f"/{_FORMATS[schema['format']]}/")
        elif "format" in schema and "const" not in schema:
            self.not_held.add("format")
        text = f"({' & '.join(limits)}) {_literal(padding)}" if limits else "ANY*"
        lexeme = f"({text} {_literal(end)}) & ~(ANY* {_literal(end)} ANY+)"
        not_first = [*brackets, wrapper] if limits and wrapper else brackets
        lexeme += "".join(f" & ~({_literal(first)} ANY*)" for first in not_first)
        return self._rule(lexeme, is_lexeme=True)

    def _in_any_order(self, members: Mapping[str, str], required: Collection[str], gap: str) -> str:
        """Each member comes at most once, and the required ones must. `gap` stands between."""
        keys = sorted(members, key=lambda key: key not in required)
        if len(keys) > _MOST_MEMBERS:
            self.not_held.add(f"properties beyond {_MOST_MEMBERS}")
        if not (rules := [self._rule(members[key]) for key in keys[:_MOST_MEMBERS]]):
            return '""'
        count = min(sum(key in required for key in keys), _MOST_MEMBERS)
        rest = f"{self._prefix}_rest{len(self.rules)}"
        ways = [f'"" %if is_ones([0:{count}])' if count else '""']
        ways += [f"{gap} {r} {rest}::set_bit({n}) %if bit_clear({n})" for n, r in enumerate(rules)]
        self.rules.append(f"{rest}::_ : " + "\n  | ".join(ways))
        first = " | ".join(f"{rule} {rest}::{1 << bit:#x}" for bit, rule in enumerate(rules))
        return f"({first})" if count else f"({first})?"

    def _by_type(self, given: Any, depth: int = 0) -> Iterator[Schema]:
        """Yields schemas of one type each, whose union is the given one."""
        if given is False:
            return
        schema = resolved(given, self._root)
        for keyword in ("anyOf", "allOf") if depth < _MOST_NESTED_UNIONS else ():
            rest = {name: value for name, value in schema.items() if name != keyword}
            is_union = keyword == "anyOf" or len(schema.get(keyword, ())) == 1
            if keyword in schema and is_union and not rest.keys() & {"properties", "required"}:
                for branch in filter(lambda branch: branch is not False, schema[keyword]):
                    both = self._merged(rest, resolved(branch, self._root))
                    yield from self._by_type(both, depth + 1)
                return
        if "const" in schema or "enum" in schema:
            yield from self._constants(schema)
        else:
            implied = ["object"] * ("properties" in schema) or ["array"] * ("items" in schema)
            types = types_of(schema) or implied or TYPES.values()
            yield from (schema | {"type": name} for name in types)

    def _merged(self, outer: Schema, branch: Schema) -> Schema | bool:
        """Returns a union's branch with the keywords beside the union, or False if none can fit."""
        shared = (outer.keys() & branch.keys()) - REMARKS - {"type"}
        self.not_held.update(name for name in shared if outer[name] != branch[name])
        if not ("type" in outer and "type" in branch):
            return outer | branch
        common = sorted(_with_integers(outer) & _with_integers(branch))
        return bool(common) and outer | branch | {"type": common}

    def _constants(self, schema: Schema) -> Iterator[Schema]:
        """Yields a schema for each value of `const` or `enum` that the other keywords allow."""
        keyword = "const" if "const" in schema else "enum"
        rest = {k: v for k, v in schema.items() if k not in REMARKS and k not in (keyword, TARGETS)}
        if CHECK in rest:
            self.not_held.add("pattern")
        for value in [schema["const"]] if keyword == "const" else schema["enum"]:
            constant = {"type": TYPES[type(value)], "const": value}
            is_plain = rest in ({}, {"type": constant["type"]})  # which spares compiling it
            if is_plain or fits(self._with_targets({"allOf": [rest, constant]}), _compact(value)):
                yield constant

    def _note(self, schema: Schema, kind: str) -> None:
        """Adds to `not_held` the keywords that the rules for this kind of value leave out."""
        names = {CHECK: "pattern", UNIQUE: "uniqueItems", KEYS: "propertyNames"}
        self.not_held.update(names.get(name, name) for name in schema.keys() & _NOT_HELD[kind])

    def _with_targets(self, schema: Schema) -> Schema:
        return schema | {TARGETS: self._root[TARGETS]} if '"$ref"' in json.dumps(schema) else schema

    def _rule(self, expression: str, *, is_lexeme: bool = False) -> str:
        name = f"{self._prefix}_{len(self.rules)}"
        name = name.upper() if is_lexeme else name
        self.rules.append(f"{name}: {expression}")
        return name


def _properties(schema: Schema) -> dict[str, Any]:
    """Returns an object's declared keys, and the required ones that it does not describe."""
    others = dict.fromkeys(schema.get("required", ()), schema.get("additionalProperties", True))
    return {**others, **schema.get("properties", {})}


def _with_integers(schema: Schema) -> set[str]:
    """Returns a schema's types. Integers are numbers too."""
    types = set(types_of(schema))
    return types | {"integer"} if "number" in types else types


def _is_json(as_json: Schema | None, may_be_string: bool, text: str) -> bool:
    if as_json is None or not _SCALAR.fullmatch(text):
        return False
    return (not may_be_string and not text.isalpha()) or fits(as_json, text)


def _searching(pattern: str) -> str:
    """Returns a lexeme for the strings in which a schema's pattern is found, or for some."""
    body = re.sub(r"(?<!\\)((?:\\\\)*)\$\Z", r"\1", pattern.removeprefix("^"))
    before = "" if pattern.startswith("^") else "(?s:.*)"
    after = "(?s:.*)" if body == pattern.removeprefix("^") else ""
    escaped = re.sub(r"\\.|/", lambda found: r"\/" if found[0] == "/" else found[0], body)
    return f"/{before}(?:{escaped}){after}/".replace("\n", r"\n")


def _compact(value: object) -> str:
    """Spells a value as llguidance spells a constant, in which 7.0 is 7."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
