"""A Python class as a response format."""

from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from logitsmith.errors import RequestError


def response_format_of(shape: type[Any]) -> dict[str, Any]:
    """Returns the format for a pydantic class, or for another that pydantic reads as one."""
    try:
        schema = TypeAdapter(shape).json_schema()
    except PydanticUserError as error:
        cause = error.message.split(". ")[0]
        raise RequestError(
            f"response_format: {shape.__name__} has no JSON schema ({cause}). "
            "Give a pydantic class whose fields have JSON types.",
            param="response_format",
        ) from error
    # The class would throw other keys away, so the model should spend no tokens on them.
    for part in (schema, *schema.get("$defs", {}).values()):
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return {"type": "json_schema", "json_schema": {"name": "answer", "schema": schema}}
