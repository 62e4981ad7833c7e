"""Gives all the references in a schema one form, so that the rest can be moved and rewritten."""

import json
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

_DROPPED = {"$id", "id", "$anchor", "definitions", UNIQUE, CHECK, KEYS, TARGETS}
_DROPPED |= {"discriminator"}  # beside it, llguidance does not let a reference recur
_METASCHEMAS = ("http://json-schema.org/", "https://json-schema.org/")  # llguidance has those
_LONGEST_ADDRESS, _SPARE_BYTES = 1000, 1 << 20


def bundled(root: Schema) -> Schema:
    """Returns an equal schema, in which each `$ref` names the root or one of its `TARGETS`."""
    addresses = _Addresses(root)
    due: list[tuple[str, Any]] = [("#", root)]
    references, names = {id(root): "#"}, {"#"}

    def rewritten(given: Any, path: str) -> Any:
        if not isinstance(given, dict):
            return given
        schema = {k: v for k, v in paced(given.items(), 64) if k not in _DROPPED}
        if "$ref" in schema:
            place, target = addresses.target_of(given)
            if isinstance(target, dict | bool):
                schema["$ref"] = references.get(id(target)) or added(place, target)
            elif not schema["$ref"].startswith(_METASCHEMAS):
                raise refusal(path, f"{quote(schema['$ref'])} is not in the schema. Add it there.")
        return with_children(_without_draft_3(schema), path, rewritten)

    def added(place: str, target: Any) -> str:
        names.add(name := f"{place} ({len(due)})" if place in names else place)
        due.append((name, target))
        return references.setdefault(id(target), reference_to(name))

    targets, room = {}, _SPARE_BYTES + 4 * len(json.dumps(root))
    for name, target in due:  # it grows meanwhile
        targets[name] = rewritten(target, name)
        if (room := room - len(json.dumps(targets[name]))) < 0:  # nested targets are copies
            raise refusal(name, "too many references name large parts. Put those under $defs.")
    whole: Schema = targets.pop("#")
    return whole | {TARGETS: targets}


class _Addresses:
    """What each `$id` and `$anchor` in a schema names."""

    def __init__(self, root: Schema) -> None:
        keyword = "id" if "draft-04" in str(root.get("$schema")) else "$id"
        self._places: dict[str, tuple[str, Any]] = {"": ("#", root)}  # each a path and a value
        self._bases: dict[int, str] = {}  # for each object, the address of its document
        due: list[tuple[Any, str, str]] = [(root, "#", "")]
        for value, path, outer in paced(due, 64):
            base = outer
            if isinstance(value, dict):
                if isinstance(address := value.get(keyword), str):
                    base, anchor = _split(address, outer)
                    if len(base) > _LONGEST_ADDRESS:
                        raise refusal(path, f"its {keyword} is too long. Shorten it.")
                    self._places.setdefault(f"{base}#{anchor}" if anchor else base, (path, value))
                for name in value.keys() & {"$anchor", "$dynamicAnchor"}:
                    self._places.setdefault(f"{base}#{value[name]}", (path, value))
                self._bases[id(value)] = base
            for step, child in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(child, dict | list):
                    due.append((child, path_below(path, step), base))

    def target_of(self, schema: Schema) -> tuple[str, Any]:
        """Returns the path and the value that a subschema's `$ref` names. The value may be None."""
        document, fragment = _split(schema["$ref"], self._bases[id(schema)])
        if not fragment.startswith("/"):
            return self._places.get(f"{document}#{fragment}" if fragment else document, ("", None))
        path, value = self._places.get(document, ("", {}))
        return path_below(path, fragment[1:]), pointed_to(f"#{fragment}", value)


def _split(address: str, base: str) -> tuple[str, str]:
    """Returns the document that an address names, and its fragment."""
    document, _, fragment = address.partition("#")
    with suppress(ValueError):
        document = urljoin(base, document)
    return document, fragment


def _without_draft_3(schema: Schema) -> Schema:
    """There a property said `"required": true` itself."""
    if isinstance(schema.get("required"), bool):
        del schema["required"]
    own = schema.get("properties", {}).items()
    flagged = [name for name, s in own if isinstance(s, dict) and s.get("required") is True]
    if flagged:
        schema["required"] = [*dict.fromkeys([*schema.get("required", ()), *flagged])]
    return schema
