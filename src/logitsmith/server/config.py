"""What the operator chose for a server."""

from dataclasses import dataclass, field

from logitsmith.server.audit.recorder import Recorder
from logitsmith.server.limits import Limits
from logitsmith.server.policies.policy import LivePolicies
from logitsmith.server.policies.stored import StoredResponses
from logitsmith.vocab.table import TokenTable


@dataclass(frozen=True, slots=True)
class Config:
    """The options of `logitsmith serve` that concern requests."""

    policies: LivePolicies = field(default_factory=LivePolicies)
    recorder: Recorder = field(default_factory=Recorder)
    stored_responses: StoredResponses = field(default_factory=StoredResponses)
    client_vocabulary: TokenTable | None = None
    strict: bool = False
    repeatable: bool = False  # the default of the request's field of this name
    reasoning_format: str = "auto"  # also a default
    continue_assistant: bool = False  # the default of continue_final_message
    limits: Limits = field(default_factory=Limits)
    metrics_key: str | None = field(default=None, repr=False)
    cors_origins: tuple[str, ...] = ()
    is_local: bool = True  # bound to a loopback address
