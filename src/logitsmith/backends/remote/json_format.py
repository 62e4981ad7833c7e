"""The JSON that an upstream was asked for. It enforces the schema, but not on what a rule edits."""

import json
import time
from collections.abc import Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, ValidationError, validators
from referencing import Registry

from logitsmith.checking.finders import patterns
from logitsmith.formats.sections import JsonSpec
from logitsmith.grammar.fixed_strings import keys_of_fixed_strings

_MOST_SECONDS = 1.0  # to validate one text; references can make that exponential


class JsonFormat:
    """A client's schema, for an answer or for a tool's arguments.

    Attributes:
        spec: Its keys. The client wrote those, so no rule judges them.
    """

    def __init__(self, schema: Any = True) -> None:
        self._schema = schema
        self._has_key_patterns = False
        keys = set[str]()
        for subschema in _objects_in(schema):
            named = subschema.get("properties")
            if isinstance(named, Mapping):
                keys.update(map(str, named))
            self._has_key_patterns |= "patternProperties" in subschema
        self.spec = JsonSpec(sorted(keys), None, keys_of_fixed_strings(schema))

    def survives(self, original: str, edited: str) -> bool:
        """Whether an edit has left a text no further from the schema than it was.

        >>> city = JsonFormat({"properties": {"city": {"enum": ["Paris", "Rome"]}}})
        >>> [city.survives('{"city": "Paris"}', f'{{"city": "{c}"}}') for c in ("Rome", "Lyon")]
        [True, False]
        """
        if not is_valid_json(original):  # it was cut off, so no client can expect it to be valid
            return begins_json(edited)
        if self._has_key_patterns:  # the validator would search for those with no time limit
            return False
        try:
            return self._faults(edited) <= self._faults(original)
        except Exception:  # the text is no JSON, or the schema is one that cannot be checked
            return False

    def _faults(self, text: str) -> set[tuple[str, object]]:
        """Returns each place at which a text breaks the schema, with the keyword that it breaks."""
        deadline = time.thread_time() + _MOST_SECONDS
        kind = validators.validator_for(self._schema, default=Draft202012Validator)

        def follow(validator: Any, reference: str, instance: object, schema: Any) -> Any:
            if time.thread_time() > deadline:
                raise TimeoutError
            return kind.VALIDATORS["$ref"](validator, reference, instance, schema)

        keywords = {"$ref": follow, "pattern": _pattern}
        bounded = validators.extend(kind, keywords)  # type: ignore[no-untyped-call]
        # With an empty registry, a reference to an address fails and is not fetched.
        validator = bounded(self._schema, registry=Registry(), format_checker=kind.FORMAT_CHECKER)
        errors = validator.iter_errors(json.loads(text, parse_constant=int))
        return {(error.json_path, error.validator) for error in errors}


def is_valid_json(text: str) -> bool:
    try:
        json.loads(text, parse_constant=int)  # which refuses NaN and Infinity
    except (ValueError, RecursionError):
        return False
    return True


def begins_json(text: str) -> bool:
    """Whether a text is JSON, or would be but that it was cut off."""
    try:
        json.loads(text, parse_constant=int)
    except json.JSONDecodeError as error:
        return error.pos == len(text) or error.msg.startswith("Unterminated string")
    except (ValueError, RecursionError):
        return False
    return True


def _pattern(validator: Any, source: str, instance: object, _: Any) -> Iterator[ValidationError]:
    """Takes the place of the validator's own keyword, which searches with no time limit."""
    if not isinstance(instance, str):
        return
    if not patterns.is_in(patterns.compile_for_search(source), instance):
        yield ValidationError("The string does not match the pattern.")


def _objects_in(schema: object) -> Iterator[Mapping[str, Any]]:
    unread = [schema]
    while unread:
        found = unread.pop()
        if isinstance(found, Mapping):
            yield found
            unread += found.values()
        elif isinstance(found, list | tuple):
            unread += found
