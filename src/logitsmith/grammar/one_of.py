"""Turns `oneOf` into `anyOf`, which a grammar can enforce, by keeping its branches apart."""

from typing import Any

from logitsmith.grammar.subschemas import TYPES, Schema, finite_values, resolved, types_of

_MOST_BRANCHES = 100  # each is compared with each


def kept_apart(branches: list[Any], parent: Schema, root: Schema) -> list[Any] | None:
    """Returns the branches, narrowed so that a value of one fits no other, or None.

    An object is told from another branch by a tag, which is then required; by a property that the
    other forbids; or by leaving out one that the other requires.
    """
    if len(branches) > _MOST_BRANCHES:
        return None
    whole = [resolved(branch, root) for branch in branches]
    narrowed = []
    for branch, own in zip(branches, whole, strict=True):
        changed = own
        for other in whole:
            if other is not own and not _are_disjoint(changed, other, root):
                if not (apart := _object_apart(changed, other, parent, root)):
                    return None
                changed = apart
        narrowed.append(branch if changed == own else changed)
    return narrowed if len({*map(id, whole)}) == len(whole) else None


def _object_apart(own: Schema, other: Schema, parent: Schema, root: Schema) -> Schema | None:
    if own.get("type", parent.get("type", "object")) != "object":
        return None
    ours, theirs = own.get("properties", {}), other.get("properties", {})
    required = [*own.get("required", ())]
    own, present = own | {"type": "object"}, {*required, *parent.get("required", ())}
    if tags := [n for n in ours if n in theirs and _are_disjoint(ours[n], theirs[n], root)]:
        return own if present.intersection(tags) else own | {"required": [*required, tags[0]]}
    is_closed = other.get("additionalProperties") is False and "patternProperties" not in other
    if is_closed and present - theirs.keys():
        return own
    if missing := [name for name in other.get("required", ()) if name not in present]:
        name = min(missing, key=lambda name: ours.get(name, False) is not False)
        return own | {"properties": ours | {name: False}}
    return None


def _are_disjoint(first: Any, second: Any, root: Schema) -> bool:
    pair = [resolved(schema, root) for schema in (first, second)]
    ours, theirs = (finite_values(schema, root) for schema in pair)
    if ours is not None and theirs is not None:
        return not any(value in theirs for value in ours)
    return not _types(pair[0], ours) & _types(pair[1], theirs)


def _types(schema: Schema, values: list[Any] | None) -> set[str]:
    if values is not None:
        return {TYPES[type(value)].replace("integer", "number") for value in values}
    return {name.replace("integer", "number") for name in types_of(schema) or TYPES.values()}
