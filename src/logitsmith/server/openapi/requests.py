"""The fields that requests share in every dialect. They come from the models that validate them."""

from collections.abc import Collection

from pydantic import BaseModel

from logitsmith.decoding.options import Options
from logitsmith.server.openapi.shapes import TEXT, TEXTS, Schema, rule_fields

EXAMPLE_QUESTION = "What is the capital of France?"
EXAMPLE_MESSAGES = [{"role": "user", "content": EXAMPLE_QUESTION}]
EXAMPLE_PROMPT = "The capital of France is"
EXAMPLE_RULES = [{"action": "ban", "words": ["Paris"]}]


def fields_of(model: type[BaseModel]) -> Schema:
    """Returns the schema of each of a model's fields, by name."""
    fields: Schema = model.model_json_schema()["properties"]
    return fields


def generation_fields(without: Collection[str] = ()) -> Schema:
    """Returns the schemas of the options and of the rule fields, by name."""
    fields = fields_of(Options) | {"model": TEXT, **rule_fields()}
    fields["stop"] = {"anyOf": [TEXT, TEXTS]}
    return {name: schema for name, schema in fields.items() if name not in without}
