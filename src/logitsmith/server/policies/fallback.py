"""Gives a policy's own answer to a reply that the rules have left with none."""

from dataclasses import replace

from logitsmith.api.replies import Delta, Reply
from logitsmith.backends.backend import Emit, Event
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.violations import spans_with_rules

# The warnings of a reply that found no way on. A halt, or an upstream's own filter, has none.
_GAVE_UP = frozenset(
    [
        "banned_in_copy",
        "detector_failed",
        "match_too_long",
        "no_token_left",
        "requirement_unmet",
        "too_many_tries",
        "upstream_budget_spent",
    ]
)


def rule_against(fallback: str, rules: RuleSet) -> str | None:
    """Returns the name of a rule that keeps some of a fallback out. It owes no required phrase."""
    spans = spans_with_rules(rules.where(Rule.keeps_out), fallback, "answer") if fallback else []
    return next((rule.name for _, rule in spans), None)


def with_fallback(emit: Emit, fallback: str) -> Emit:
    """Returns what passes a job's events on to `emit`, with the fallback where that is due."""

    def emit_with_fallback(event: Event) -> None:
        if not (isinstance(event, Delta) and event.reply and _has_given_up(event.reply)):
            emit(event)
            return
        reply = replace(event.reply, text=event.reply.text + fallback)
        emit(event._replace(reply=None))
        emit(Delta(event.choice, fallback, [], reply))

    return emit_with_fallback


def _has_given_up(reply: Reply) -> bool:
    if reply.finish_reason != "content_filter" or reply.text.strip() or reply.tool_calls:
        return False
    return any(warning.code in _GAVE_UP for warning in reply.warnings)
