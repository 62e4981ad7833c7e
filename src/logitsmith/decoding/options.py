"""A request's options. HTTP, Python and the command line all validate them here."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.sampling.history import Processor
from logitsmith.sampling.samplers import Settings

MAX_ALTERNATIVES = 100
MAX_LOOKBACK = 16
SAMPLER_FIELDS = (*Settings.model_fields, "samplers")


class Options(Settings):
    """The sampler settings, and every other field that is not a rule."""

    max_tokens: int | None = Field(None, ge=-1)  # None and -1: until the context is full
    min_tokens: int = Field(0, ge=0)
    ignore_eos: bool = False
    stop: tuple[str, ...] = ()
    n: int = Field(1, ge=1)
    seed: int | None = None
    repeatable: bool = False
    lookback: int = Field(0, ge=0, le=MAX_LOOKBACK)
    echo: bool = False
    logprobs: bool | int = False  # a number also asks for that many alternatives
    top_logprobs: int = Field(0, ge=0, le=MAX_ALTERNATIVES)
    logprobs_mode: Literal["raw", "rules"] = "raw"
    response_format: dict[str, Any] = Field(default_factory=dict)
    grammar: str = ""
    prediction: str = ""
    samplers: tuple[str | SkipJsonSchema[Processor], ...] = Field((), max_length=64)
    processors: SkipJsonSchema[tuple[Processor, ...]] = ()

    @property
    def alternatives(self) -> int | None:
        """How many alternatives go with each logprob, or None if logprobs are not wanted."""
        if isinstance(self.logprobs, bool):
            return self.top_logprobs if self.logprobs or self.top_logprobs else None
        return max(self.logprobs, self.top_logprobs)

    @field_validator("stop", mode="before")
    @classmethod
    def _stop_list(cls, stop: object) -> object:
        stops = [stop] if isinstance(stop, str) else stop
        if not isinstance(stops, list | tuple):
            return stop
        return [text for text in stops if text not in ("", None)]

    @field_validator("prediction", mode="before", json_schema_input_type=str | dict[str, Any])
    @classmethod
    def _predicted_text(cls, prediction: object) -> object:
        match prediction:
            case str(text) | {"content": str(text)}:
                return text
            case {"content": [*parts]}:
                texts = [part.get("text") if isinstance(part, dict) else None for part in parts]
                if all(isinstance(text, str) for text in texts):
                    return "".join(map(str, texts))
        raise ValueError('must be a text, or {"type": "content", "content": TEXT}')

    @field_validator("logprobs")
    @classmethod
    def _few_alternatives(cls, logprobs: bool | int) -> bool | int:
        if not 0 <= logprobs <= MAX_ALTERNATIVES:
            raise ValueError(f"must be true, false or a number from 0 to {MAX_ALTERNATIVES}")
        return logprobs

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.max_tokens is not None and 0 <= self.max_tokens < self.min_tokens:
            raise RequestError(
                f"min_tokens ({self.min_tokens}) is above max_tokens ({self.max_tokens}). "
                "Raise max_tokens.",
                param="min_tokens",
            )
        return self


def parse_options(fields: Mapping[str, Any]) -> Options:
    """Takes a request's fields, leaves those that spell rules, and reads None as absent."""
    given = {k: v for k, v in fields.items() if v is not None and k not in RULE_FIELDS}
    try:
        return Options.model_validate(given)
    except ValidationError as invalid:
        raise explained(invalid) from None


def for_completion(fields: Mapping[str, Any]) -> dict[str, Any]:
    """OpenAI's completions, unlike its chats, stop after 16 tokens by default."""
    given = fields.get("max_tokens")
    return {**fields, "max_tokens": 16 if given is None else given}


def explained(invalid: ValidationError) -> RequestError:
    """Returns pydantic's first complaint as one of our errors."""
    first = invalid.errors(include_url=False)[0]
    cause = first.get("ctx", {}).get("error")
    if isinstance(cause, RequestError):
        return cause
    name = str(first["loc"][0]) if first["loc"] else None
    if first["type"] == "extra_forbidden" and len(first["loc"]) > 1:
        return RequestError(f"{name}: unknown field {quote(first['loc'][-1])}.", param=name)
    if first["type"] == "extra_forbidden":
        known = [*Options.model_fields, *RULE_FIELDS]
        return RequestError(f"Unknown option {quote(name)}. {suggestion(name, known)}", param=name)
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "should")
    problem = problem.replace("valid tuple", "list").replace("Tuple should", "should")
    return RequestError(f"{name}: {problem}; got {quote(first['input'])}.", param=name)
