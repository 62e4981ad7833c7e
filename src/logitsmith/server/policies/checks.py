"""Checks the operator's rules before they come into force. Only the log is told what they say."""

import logging
from collections.abc import Hashable, Iterator

from logitsmith.api.parts import PARTS
from logitsmith.backends.backend import Backend
from logitsmith.errors import RequestError, quote
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.violations import spans_with_rules
from logitsmith.server.policies.fallback import rule_against
from logitsmith.server.policies.policy import Policies, ServerPolicy

_LOG = logging.getLogger("logitsmith")


class PolicyChecks:
    """Compiles policies for a backend. Those that are alike, or have not changed, pass at once."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._passed: set[Hashable] = set()

    def check(self, policies: Policies) -> None:
        """Raises what every request under a policy would, and logs the hints for the operator."""
        passed = set()
        hints: list[str] = []
        for policy in policies.by_name.values():
            content = _content_of(policy)
            try:
                if content not in passed and content not in self._passed:
                    hints += self._hints_for(policy)
            except RequestError as error:
                if not policies.is_from_file:
                    raise
                message = f"The policy {quote(policy.name)}: {error}"
                raise RequestError(message, code=error.code) from None
            passed.add(content)
        self._passed = passed
        for hint in dict.fromkeys(hints):
            _LOG.warning("%s", hint)

    def _hints_for(self, policy: ServerPolicy) -> Iterator[str]:
        yield from self._compile(policy.rules)
        for rule_set in policy.rule_sets.values():
            self._compile(RuleSet.join(policy.rules, rule_set))
        if name := rule_against(policy.fallback, policy.rules):
            raise RequestError(f"The fallback has text that the rule {name} keeps out. Reword it.")
        if name := rule_against(policy.fallback, policy.shadow):
            yield f"The fallback breaks the shadow rule {name}. Reword it before you enforce that."
        for part in PARTS:
            spans_with_rules(policy.shadow, "", part)
        for rule in policy.shadow:
            if unseen := _unseen_in_shadow(rule):
                yield f"The shadow rule {rule.label.name} is not judged in full: {unseen}."

    def _compile(self, rules: RuleSet) -> list[str]:
        try:
            hints = self._backend.check(rules)
        except RequestError:
            self._backend.check(RuleSet(map(_disclosed, rules)))  # raises it again, with the entry
            raise
        return [f"{hint.code}: {hint.message}" for hint in hints]


def _content_of(policy: ServerPolicy) -> Hashable:
    rule_sets = tuple(policy.rule_sets.values())
    return policy.rules.parts, policy.shadow.parts, rule_sets, policy.fallback


def _disclosed(rule: Rule) -> Rule:
    """Returns a rule whose errors may quote it."""
    return rule._replace(from_server=False, origin=rule.label.name)


def _unseen_in_shadow(rule: Rule) -> str | None:
    """Returns why a finished text does not show all that a rule would do."""
    if rule.on_tokens:
        return "a text does not show its tokens. Select words or chars"
    if rule.shift > 0:
        return "no text breaks a boost"
    return None
