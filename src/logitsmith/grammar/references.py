"""Gives all the references in a schema one form, so that the rest can be moved and rewritten."""

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any
from urllib.parse import urljoin

from logitsmith.errors import quote
from logitsmith.grammar.subschemas import (
    CHECK,
    KEYS,
    TARGETS,
    UNIQUE,
    Schema,
    path_below,
    pointed_to,
    reference_to,
    refusal,
    with_children,
)
from logitsmith.pacing import paced

_DROPPED = {
    "$id",
    "id",
    "$anchor",
    "definitions",
    "discriminator",  # beside it, llguidance does not let a reference recur
    UNIQUE,
    CHECK,
    KEYS,
    TARGETS,
}
_METASCHEMAS = ("http://json-schema.org/", "https://json-schema.org/")  # llguidance has those
_LONGEST_ADDRESS = 1000
_SPARE_BYTES = 1 << 20  # by which a schema may grow, beyond four times its size


def bundled(root: Schema) -> Schema:
    """Returns an equal schema, in which each `$ref` names the root or one of its `TARGETS`."""
    addresses = _Addresses(root)
    pending: list[tuple[str, Any]] = [("#", root)]  # each target, after its name
    references = {id(root): "#"}
    names = {"#"}

    def rewritten(given: Any, path: str) -> Any:
        if not isinstance(given, dict):
            return given
        keywords = paced(given.items(), 64)
        schema = {keyword: value for keyword, value in keywords if keyword not in _DROPPED}
        if "$ref" in schema:
            place, target = addresses.target_of(given)
            if isinstance(target, dict | bool):
                schema["$ref"] = reference_for(target, place)
            elif not schema["$ref"].startswith(_METASCHEMAS):
                raise refusal(path, f"{quote(schema['$ref'])} is not in the schema. Add it there.")
        return with_children(_without_draft_3(schema), path, rewritten)

    def reference_for(target: Any, place: str) -> str:
        """Returns the new reference to a target. The first time, it queues the target too."""
        if id(target) not in references:
            name = f"{place} ({len(pending)})" if place in names else place
            names.add(name)
            pending.append((name, target))
            references[id(target)] = reference_to(name)
        return references[id(target)]

    targets = {}
    bytes_left = _SPARE_BYTES + 4 * len(json.dumps(root))
    for name, target in pending:  # the list grows meanwhile
        targets[name] = rewritten(target, name)
        bytes_left -= len(json.dumps(targets[name]))
        if bytes_left < 0:  # a target inside another is a copy, so the whole can grow fast
            raise refusal(name, "too many references name large parts. Put those under $defs.")
    whole: Schema = targets.pop("#")
    return whole | {TARGETS: targets}


class _Addresses:
    """What each `$id` and `$anchor` in a schema names."""

    def __init__(self, root: Schema) -> None:
        keyword = "id" if "draft-04" in str(root.get("$schema")) else "$id"
        self._places: dict[str, tuple[str, Any]] = {"": ("#", root)}  # each a path and a value
        self._bases: dict[int, str] = {}  # for each object, the address of its document
        # Each entry is a value, its path, and the address of the document around it.
        pending: list[tuple[Any, str, str]] = [(root, "#", "")]
        for value, path, base in paced(pending, 64):  # the list grows meanwhile
            children: Iterable[tuple[object, Any]]
            if isinstance(value, dict):
                base = self._add_object(value, path, base, keyword)
                children = value.items()
            else:
                children = enumerate(value)
            for step, child in children:
                if isinstance(child, dict | list):
                    pending.append((child, path_below(path, step), base))

    def _add_object(self, value: Schema, path: str, base: str, id_keyword: str) -> str:
        """Notes the names that an object gives itself, and returns the address of its document."""
        address = value.get(id_keyword)
        if isinstance(address, str):
            base, anchor = _split(address, base)
            if len(base) > _LONGEST_ADDRESS:
                raise refusal(path, f"its {id_keyword} is too long. Shorten it.")
            self._places.setdefault(_joined(base, anchor), (path, value))
        for keyword in value.keys() & {"$anchor", "$dynamicAnchor"}:
            self._places.setdefault(f"{base}#{value[keyword]}", (path, value))
        self._bases[id(value)] = base
        return base

    def target_of(self, schema: Schema) -> tuple[str, Any]:
        """Returns the path and the value that a subschema's `$ref` names. The value may be None."""
        document, fragment = _split(schema["$ref"], self._bases[id(schema)])
        if not fragment.startswith("/"):
            return self._places.get(_joined(document, fragment), ("", None))
        path, value = self._places.get(document, ("", {}))
        return path_below(path, fragment[1:]), pointed_to(f"#{fragment}", value)


def _split(address: str, base: str) -> tuple[str, str]:
    """Returns the document that an address names, and its fragment."""
    document, _, fragment = address.partition("#")
    with suppress(ValueError):
        document = urljoin(base, document)
    return document, fragment


def _joined(document: str, fragment: str) -> str:
    return f"{document}#{fragment}" if fragment else document


def _without_draft_3(schema: Schema) -> Schema:
    """Rewrites the form of draft 3, in which a property says `"required": true` itself."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    flagged = [
        name
        for name, child in schema.get("properties", {}).items()
        if isinstance(child, dict) and child.get("required") is True
    ]
    if flagged:
        required = [*schema.get("required", ()), *flagged]
        schema["required"] = list(dict.fromkeys(required))  # without repeats
    return schema
