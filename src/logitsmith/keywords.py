"""The options of `Model`'s methods as typed keywords, so that editors can show them."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from logitsmith.rules.rules import Rules
from logitsmith.sampling.history import Processor


class _Options(TypedDict, total=False):
    """The fields of `docs/replies/sampling.md` and `docs/interfaces/http.md`.

    None means the default.
    """

    rules: Rules | Sequence[Mapping[str, Any]] | None
    scope: Sequence[Literal["reasoning", "answer", "tools", "prose", "code", "links"]] | None
    bad_words: Iterable[str] | None
    bad_words_ids: Sequence[Sequence[int]] | None
    banned_phrases: Iterable[str] | None
    banned_regex: Iterable[str] | None
    banned_strings: Iterable[str] | None
    banned_tokens: Iterable[str | int] | None
    custom_token_bans: Iterable[int] | str | None
    allowed_token_ids: Iterable[int] | None
    logit_bias: Mapping[Any, float] | Sequence[Sequence[str | float]] | None
    logit_bias_type: Literal["input_ids", "tokens"] | None
    response_format: Mapping[str, Any] | type[Any] | None
    grammar: str | None
    prediction: str | Mapping[str, Any] | None
    max_tokens: int | None
    min_tokens: int | None
    ignore_eos: bool | None
    stop: str | Sequence[str] | None
    lookback: int | None
    seed: int | None
    repeatable: bool | None
    logprobs: bool | int | None
    top_logprobs: int | None
    logprobs_mode: Literal["raw", "rules"] | None
    processors: Sequence[Processor] | None
    samplers: Sequence[str | Processor] | None
    temperature: float | None
    dynatemp_range: float | None
    dynatemp_exponent: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    top_a: float | None
    typical_p: float | None
    tfs_z: float | None
    top_n_sigma: float | None
    xtc_probability: float | None
    xtc_threshold: float | None
    smoothing_factor: float | None
    smoothing_curve: float | None
    adaptive_target: float | None
    adaptive_decay: float | None
    min_keep: int | None
    repeat_penalty: float | None
    repeat_last_n: int | None
    frequency_penalty: float | None
    presence_penalty: float | None
    dry_multiplier: float | None
    dry_base: float | None
    dry_allowed_length: int | None
    dry_penalty_last_n: int | None
    dry_sequence_breakers: Sequence[str] | None
    mirostat: int | None
    mirostat_tau: float | None
    mirostat_eta: float | None


class ChatOptions(_Options, total=False):
    """The common options, and the fields of `docs/replies/reasoning-and-tools.md`."""

    tools: Sequence[Mapping[str, Any]] | None
    tool_choice: Literal["none", "auto", "required"] | Mapping[str, Any] | None
    parallel_tool_calls: bool | None
    reasoning_effort: str | None
    reasoning_budget_tokens: int | None
    reasoning_format: Literal["auto", "none"] | None
    chat_template_kwargs: Mapping[str, Any] | None
    continue_final_message: bool | None
    add_generation_prompt: bool | None


class CompletionOptions(_Options, total=False):
    """The common options, and `echo`, with which the reply begins with its prompt."""

    echo: bool | None
