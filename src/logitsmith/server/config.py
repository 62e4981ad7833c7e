"""What the operator chose for a server."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.limits import Limits
from logitsmith.vocab.table import TokenTable


@dataclass(frozen=True, slots=True)
class Config:
    """The options of `logitsmith serve` that concern requests."""

    rules: RuleSet = field(default_factory=RuleSet)  # for every request
    rule_sets: Mapping[str, RuleSet] = field(default_factory=dict)
    client_vocabulary: TokenTable | None = None
    strict: bool = False
    repeatable: bool = False  # the default of the request's field of this name
    reasoning_format: str = "auto"  # also a default
    continue_assistant: bool = False  # the default of continue_final_message
    limits: Limits = field(default_factory=Limits)
    api_key: str | None = field(default=None, repr=False)
    cors_origins: tuple[str, ...] = ()
    is_local: bool = True  # bound to a loopback address

    def __post_init__(self) -> None:
        # A raw completion has no messages, so there a rule that reads them finds none.
        object.__setattr__(self, "rules", self.rules.as_servers().with_messages(()))
