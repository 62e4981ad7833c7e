"""For the dialects whose own servers hold an answer to its schema."""

from logitsmith.server.reader import Json


def strict_format(schema: Json) -> Json:
    """Returns the `response_format` with which a chat asks for the same."""
    named = {"name": "answer", "schema": schema, "strict": True}
    return {"type": "json_schema", "json_schema": named}
