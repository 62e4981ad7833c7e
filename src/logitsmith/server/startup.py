"""Checks the operator's rules before the first request. Only the operator is told what they say."""

import logging

from logitsmith.backends.backend import Backend
from logitsmith.errors import RequestError
from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.config import Config

_LOG = logging.getLogger("logitsmith")


def check_rules(backend: Backend, config: Config, given: RuleSet) -> None:
    """Raises what every request would, and logs the hints that no client gets.

    Args:
        backend: That is about to serve.
        config: Its `rules` are marked as the server's, so errors about them quote nothing.
        given: The same rules, as they were read.
    """
    try:
        hints = backend.check(config.rules)
    except RequestError:
        backend.check(given)  # which raises the same error with the file and the entry
        raise
    for hint in hints:
        _LOG.warning("%s: %s", hint.code, hint.message)
    for rule_set in config.rule_sets.values():
        try:
            backend.check(RuleSet.join(config.rules, rule_set))
        except RequestError:
            backend.check(RuleSet.join(given, rule_set))
            raise
