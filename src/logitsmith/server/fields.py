"""Other servers' names for fields, fields that are refused, and fields that nobody knows."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import regex

from logitsmith.decoding.options import SAMPLER_FIELDS
from logitsmith.errors import Notice, RequestError, listed, quote
from logitsmith.pacing import paced
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.server.steps import own_steps

ALIASES = {
    "max_completion_tokens": "max_tokens",
    "max_new_tokens": "max_tokens",
    "max_output_tokens": "max_tokens",
    "n_predict": "max_tokens",
    "stopping_strings": "stop",
    "ban_eos_token": "ignore_eos",
    "repetition_penalty": "repeat_penalty",
    "rep_pen": "repeat_penalty",
    "rep_pen_range": "repeat_last_n",
    "repetition_penalty_range": "repeat_last_n",
    "tfs": "tfs_z",
    "typical": "typical_p",
    "typ_p": "typical_p",
    "nsigma": "top_n_sigma",
    "mirostat_mode": "mirostat",
    "sampler_seed": "seed",
    "n_cmpl": "n",
    "n_probs": "logprobs",
    "grammar_string": "grammar",
    "json_schema": "response_format",
    "thinking_budget_tokens": "reasoning_budget_tokens",
    "thinking_token_budget": "reasoning_budget_tokens",
}

RULE_CONTROLS = (*RULE_FIELDS, "rule_sets", "lookback")  # no upstream is sent these

_NO_TOOLS = "Use tools, on /v1/chat/completions."
# For each: the values that ask for nothing, and what to do instead.
_UNSUPPORTED: dict[str, tuple[tuple[object, ...], str]] = {
    "tools": ((), _NO_TOOLS),
    "functions": ((), _NO_TOOLS),
    "tool_choice": (("none", "auto"), _NO_TOOLS),
    "function_call": (("none", "auto"), _NO_TOOLS),
    "audio": ((), "Replies are text."),
    "modalities": ((["text"],), "Replies are text."),
    "suffix": ((), "Write the model's fill-in-the-middle tokens in the prompt."),
    "web_search_options": ((), "Put the sources in the prompt."),
    "moderation": ((), "Use rules."),
    "guided_json": ((), "Use response_format."),
    "guided_grammar": ((), "Use grammar."),
    "guided_regex": ((), "Use grammar."),
    "guided_choice": ((), "Use /v1/choose."),
    "structured_outputs": ((), "Use response_format, grammar or /v1/choose."),
    "stop_token_ids": ((), "Give the tokens' text in stop."),
    "use_beam_search": ((False,), "Use n."),
}
# Common mistakes that are too far from the right name to be found as misspellings.
_MISTAKEN = {
    "banned_words": "Did you mean bad_words?",
    "extra_body": "It is an argument of OpenAI's client; put its fields in the body itself.",
}
# OpenAI's fields for billing and bookkeeping, which cannot change a reply.
_INERT = (
    "model",
    "user",
    "metadata",
    "store",
    "service_tier",
    "safety_identifier",
    "parallel_tool_calls",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
)
# An empty text or list means that a field is absent, except in these.
_EMPTY_IS_A_VALUE = (
    "prompt",
    "messages",
    "options",
    "allowed_token_ids",
    "dry_sequence_breakers",
)
_MOST_NAMED = 200
_ASKS_FOR_BAN = re.compile(
    # Some words mean a ban wherever they stand,
    r"(?:^|_)(?:bans?(?:_|$)|banned|(?:ban|black|block|deny)_?list|forbid|disallow|prohibit)"
    # some as the whole name,
    r"|^(?:avoid|blocked|censored|suppress|taboo|unwanted)$"
    # and some only before what is banned: block_size is no ban.
    r"|(?:^|_|anti|no)(?:avoid|bad|ban|block|censor|excluded?|slop|suppress|taboo|unwanted)(?:ed)?"
    r"(?:_?ids$|(?:_\w*?)?(?:word|phrase|string|token|regex|pattern|terms?(?:_|$)))"
)


def canonical(
    body: Mapping[str, Any],
    known: Collection[str],
    controls: frozenset[str],
    *,
    strict: bool,
    passes_on: bool = False,
    is_translated: bool = False,
) -> tuple[dict[str, Any], list[Notice]]:
    """Returns the `known` fields under their own names. A misspelling of `controls` is refused.

    A proxy `passes_on` the unknown fields and the samplers as they were spelt, under "passed".
    If the request `is_translated`, the unknown fields are of a dialect that no chat has, and stay.
    """
    given = {name: value for name, value in body.items() if not _is_absent(name, value)}
    fields = {name: given.pop(name) for name in known if name in given}
    notices = []
    for alias, name in ALIASES.items():
        if alias in given and name in known:
            value = _translated(alias, given.pop(alias))
            if fields.setdefault(name, value) != value:
                message = f"{alias} disagrees with {name} and was not used. Send only one."
                notices.append(Notice("synonyms_disagree", alias, message))
    upstreams = _take_upstreams_own(given) if passes_on and not is_translated else {}
    _refuse_unsupported(given, fields.get("n", 1))
    about_unknown = _check_unknown(given, controls, strict)
    if is_translated:
        given = {name: given[name] for name in given.keys() & {"model"}}
    if passes_on:
        fields["passed"] = given | upstreams | _samplers_as_spelt(body)
    if is_translated or not passes_on:
        notices += about_unknown
    if "samplers" in fields:
        fields["samplers"], about_steps = own_steps(fields["samplers"], body)
        notices += about_steps
    return {name: _translated(name, value) for name, value in fields.items()}, notices


def without_rules(
    body: Mapping[str, Any], known: Collection[str], controls: frozenset[str], *, strict: bool
) -> dict[str, Any] | None:
    """Returns a body for an upstream, or None if it has a rule. A mistyped rule is refused."""
    given = {name: value for name, value in body.items() if not _is_absent(name, value)}
    if any(name in given for name in RULE_CONTROLS):
        return None
    _take_upstreams_own(given)
    named = {*known, *ALIASES, *_UNSUPPORTED, *controls, "best_of"}
    unknown = {name: value for name, value in given.items() if name not in named}
    _check_unknown(unknown, controls, strict)
    return {name: value for name, value in body.items() if name not in RULE_CONTROLS}


def unsupported(name: str, instead: str) -> RequestError:
    """Returns the error for a field that asks for what this server cannot do."""
    return RequestError(f"{name} is not supported. {instead}", param=name, code="unsupported")


def _take_upstreams_own(given: dict[str, Any]) -> dict[str, Any]:
    """Takes out the fields that our engines refuse, but whose results a proxy can judge."""
    names: list[str] = [name for name in ("web_search_options", "moderation") if name in given]
    wrapped = given.get("extra_body")
    if isinstance(wrapped, dict) and wrapped.keys() == {"google"}:  # Gemini has such a field
        names.append("extra_body")
    return {name: given.pop(name) for name in names}


def _samplers_as_spelt(body: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: _translated(name, value)
        for name, value in body.items()
        if ALIASES.get(name, name) in SAMPLER_FIELDS and not _is_absent(name, value)
    }


def _check_unknown(given: dict[str, Any], controls: frozenset[str], strict: bool) -> list[Notice]:
    """Refuses the unknown fields that were meant as controls, and warns about the rest."""
    names = [name for name in given if name not in _INERT]
    if not names:
        return []
    for name in names[:_MOST_NAMED]:
        if name in controls:
            message = f"{name} is not supported on this route. Leave it out."
            raise RequestError(message, param=name, code="unsupported")
        meant = _misspelt(name[:64], controls)
        if fix := _MISTAKEN.get(name, meant and f"Did you mean {meant}?"):
            message = f"Unknown field {quote(name)}. {fix}"
            raise RequestError(message, param=name[:64], code="unknown_field")
    shown = listed(names, most=_MOST_NAMED)
    if strict:
        message = f"Unknown fields, which this strict server refuses: {shown}. Leave them out."
        raise RequestError(message, param=names[0][:64], code="unknown_field")
    for name in paced(names, 1024):
        words = re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", name[:64]).lower()
        could_list_bans = isinstance(given[name], list | dict | str)  # unlike a number or a flag
        if could_list_bans and _ASKS_FOR_BAN.search(words):
            fix = "Use bad_words or rules."
            message = f"{quote(name)} seems to ask for a ban, but is unknown. {fix}"
            raise RequestError(message, param=name[:64], code="unknown_field")
    return [Notice("unknown_fields", names[0][:64], f"Unknown fields had no effect: {shown}.")]


def _is_absent(name: str, value: object) -> bool:
    if name == "web_search_options":  # {} turns the search on
        return value is None
    return value is None or (value in ("", [], {}, [""]) and name not in _EMPTY_IS_A_VALUE)


def _translated(name: str, value: Any) -> Any:
    """Returns a value in the shape that our own field of that meaning takes."""
    if name == "json_schema":
        return {"type": "json_schema", "json_schema": {"schema": value}}
    if name == "n_probs":
        return value or False
    if name == "stop" and isinstance(value, str):
        return [value]
    if name == "dry_sequence_breakers" and isinstance(value, str):
        with suppress(ValueError, RecursionError):  # SillyTavern encodes the list once more
            return json.loads(value or "[]")
    return value


def _refuse_unsupported(given: dict[str, Any], n: object) -> None:
    """Takes the unsupported fields out of `given`, and refuses one that asks for something."""
    refused = {**_UNSUPPORTED, "best_of": ((1, n), "Use n.")}
    for name, (inert, instead) in refused.items():
        if name in given and given.pop(name) not in inert:
            raise unsupported(name, instead)


@lru_cache(maxsize=1024)
def _misspelt(name: str, controls: frozenset[str]) -> str | None:
    """Returns the control that a name is a slip for, if any.

    Short names get little leeway: top_h is another sampler, not a slip for top_k.
    """
    typed = re.sub(r"[\W_]", "", name.lower())
    for control in sorted(controls):
        letters = control.replace("_", "")
        if len(letters) >= 4 and _is_slip(typed, letters):
            return ALIASES.get(control, control)
    return None


def _is_slip(typed: str, letters: str) -> bool:
    """Whether a name has the letters in another order, or differs from them by a few edits."""
    if sorted(typed) == sorted(letters):
        return True
    # These are the `regex` module's limits on fuzzy matching.
    if len(letters) >= 9:
        edits = "e<=2"
    elif len(letters) >= 6:
        edits = "e<=1"
    else:
        edits = "1i+1d+2s<=1"  # a letter may be added or dropped, but not changed
    return regex.fullmatch(f"(?:{letters}){{{edits}}}", typed) is not None
