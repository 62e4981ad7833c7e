"""Finds the strings of a schema that are no free text, so that no rewording touches them."""

from collections.abc import Mapping
from typing import Any

from logitsmith.grammar.subschemas import COMBINED, pointed_to

_FIXING = ("enum", "const", "pattern", "format")


def keys_of_fixed_strings(root: Any) -> frozenset[str]:
    """Returns the keys under which a string, or a list of them, has a set form. "" is the root's.

    >>> fixed = {"items": {"enum": ["login", "logout"]}}
    >>> set(keys_of_fixed_strings({"properties": {"steps": fixed, "note": {"type": "string"}}}))
    {'steps'}
    """
    keys = set()
    seen = set()
    unread: list[tuple[str, object]] = [("", root)]
    while unread:
        key, schema = unread.pop()
        if isinstance(schema, list | tuple):
            unread += ((key, item) for item in schema)
        if not isinstance(schema, Mapping) or (key, id(schema)) in seen:
            continue
        seen.add((key, id(schema)))
        if any(keyword in schema for keyword in _FIXING):
            keys.add(key)
        unread += ((key, schema.get(name)) for name in (*COMBINED, "items", "prefixItems"))
        unread.append((key, pointed_to(schema.get("$ref"), root)))
        properties = schema.get("properties")
        if isinstance(properties, Mapping):
            unread += properties.items()
    return frozenset(keys)
