"""What no grammar can enforce of a schema, and is therefore checked on the reply's text."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from logitsmith.checking.finders import patterns
from logitsmith.errors import RequestError
from logitsmith.grammar.subschemas import CHECK, COMBINED, KEYS, UNIQUE, Schema, pointed_to, refusal

_compiled = lru_cache(256)(patterns.compile_for_search)


class ApplicableSchemas:
    """The subschemas that may apply to one value, as a `Shape`. Of alternatives, all count."""

    def __init__(self, schemas: list[Any], root: Schema) -> None:
        found: dict[int, Schema] = {}
        pending = list(schemas)
        while pending:
            schema = pending.pop()
            if not isinstance(schema, dict) or id(schema) in found:
                continue
            found[id(schema)] = schema
            for keyword in COMBINED:
                pending += schema.get(keyword, ())
            pending.append(pointed_to(schema.get("$ref"), root))
        self._schemas = list(found.values())
        self._root = root
        self._checks = [schema[CHECK] for schema in self._schemas if CHECK in schema]
        self._last_child: tuple[object, ApplicableSchemas] | None = None
        self.is_unique = any(UNIQUE in schema for schema in self._schemas)
        self.checks_text = bool(self._checks)

    def child(self, step: str | int | None) -> "ApplicableSchemas":
        """Returns what applies to the value under a key or an index, or for None to the keys."""
        if self._last_child:  # the same child is asked for again at every token
            last_step, last_child = self._last_child
            if last_step == step:
                return last_child
        children = [child for schema in self._schemas for child in _children(schema, step)]
        child = ApplicableSchemas(children, self._root)
        self._last_child = (step, child)
        return child

    def accepts(self, text: str) -> bool:
        """Whether a string passes the checks.

        Each check has the looser pattern that the grammar got, and then the patterns that count. A
        string that does not match the looser one belongs to another branch of the schema.
        """
        for loose, *strict in self._checks:
            if finds(loose, text) and not all(finds(pattern, text) for pattern in strict):
                return False
        return True


def finds(pattern: str, text: str) -> bool:
    """Whether a schema's pattern matches anywhere in a text."""
    return patterns.is_in(_compiled(pattern), text)


def finds_or_refuses(pattern: str, text: str, path: str) -> bool:
    """Like `finds`, while the schema is prepared: a fault in the pattern names its path."""
    try:
        return finds(pattern, text)
    except RequestError as error:
        raise refusal(path, str(error)) from None


def _children(schema: Schema, step: str | int | None) -> Iterator[Any]:
    if step is None:
        yield schema.get(KEYS)
    elif isinstance(step, str):
        yield from _schemas_of_property(schema, step)
    else:
        yield _schema_of_item(schema, step)


def _schemas_of_property(schema: Schema, key: str) -> list[Any]:
    by_pattern = schema.get("patternProperties", {})
    found = [child for pattern, child in by_pattern.items() if finds(pattern, key)]
    properties = schema.get("properties", {})
    if key in properties:
        found.append(properties[key])
    return found or [schema.get("additionalProperties")]


def _schema_of_item(schema: Schema, index: int) -> Any:
    items = schema.get("items")
    if isinstance(items, list):  # as before the draft of 2020
        return items[index] if index < len(items) else schema.get("additionalItems")
    first_items = schema.get("prefixItems", ())
    return first_items[index] if index < len(first_items) else items
