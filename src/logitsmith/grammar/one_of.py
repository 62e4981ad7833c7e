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
    schemas = [resolved(branch, root) for branch in branches]
    narrowed = []
    for branch, schema in zip(branches, schemas, strict=True):
        changed = schema
        for other in schemas:
            if other is schema or _are_disjoint(changed, other, root):
                continue
            apart = _object_apart(changed, other, parent, root)
            if not apart:
                return None
            changed = apart
        narrowed.append(branch if changed == schema else changed)
    has_repeats = len({id(schema) for schema in schemas}) < len(schemas)
    return None if has_repeats else narrowed


def _object_apart(own: Schema, other: Schema, parent: Schema, root: Schema) -> Schema | None:
    """Returns `own`, narrowed so that none of its objects fits `other`, or None if it cannot be."""
    if own.get("type", parent.get("type", "object")) != "object":
        return None
    ours = own.get("properties", {})
    theirs = other.get("properties", {})
    required = list(own.get("required", ()))
    always_present = {*required, *parent.get("required", ())}
    own = own | {"type": "object"}

    # A tag is a property that both have, with no value in common.
    shared = [name for name in ours if name in theirs]
    tags = [name for name in shared if _are_disjoint(ours[name], theirs[name], root)]
    if always_present.intersection(tags):
        return own
    if tags:
        return own | {"required": [*required, tags[0]]}

    is_closed = other.get("additionalProperties") is False and "patternProperties" not in other
    if is_closed and always_present - theirs.keys():
        return own

    can_leave_out = [name for name in other.get("required", ()) if name not in always_present]
    if not can_leave_out:
        return None
    # Forbidding a property that this branch does not describe loses the least.
    undescribed = [name for name in can_leave_out if ours.get(name, False) is False]
    left_out = (undescribed or can_leave_out)[0]
    return own | {"properties": ours | {left_out: False}}


def _are_disjoint(first: Any, second: Any, root: Schema) -> bool:
    """Whether the schemas plainly share no value, by their listed values or by their types."""
    first = resolved(first, root)
    second = resolved(second, root)
    first_values = finite_values(first, root)
    second_values = finite_values(second, root)
    if first_values is not None and second_values is not None:
        return not any(value in second_values for value in first_values)
    return _types(first, first_values).isdisjoint(_types(second, second_values))


def _types(schema: Schema, values: list[Any] | None) -> set[str]:
    """Returns the types that a schema allows. Integers count as numbers."""
    if values is not None:
        return {TYPES[type(value)].replace("integer", "number") for value in values}
    return {name.replace("integer", "number") for name in types_of(schema) or TYPES.values()}
