"""The policies that a server has at one moment, and the keys that pick them."""

import hashlib
import hmac
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from logitsmith.rules.rule_set import RuleSet

_PEPPER = secrets.token_bytes(32)


@dataclass(frozen=True, slots=True, eq=False)
class ServerPolicy:
    """What holds for some of the clients. A request keeps the one that it began under.

    Attributes:
        rules: Are enforced on each request.
        shadow: Rules that are judged on the returned text, and only recorded.
        rule_sets: Those that a request may add, by their names.
        fallback: The answer in place of one that the rules have left empty.
        key_digests: The SHA-256 of each key that picks it.
        revision: Differs once a rule has been added, renamed, taken out or enforced.
    """

    name: str = "default"
    rules: RuleSet = field(default_factory=RuleSet)
    shadow: RuleSet = field(default_factory=RuleSet)
    rule_sets: Mapping[str, RuleSet] = field(default_factory=dict)
    fallback: str = ""
    key_digests: tuple[bytes, ...] = field(default=(), repr=False)
    revision: str = field(init=False)

    def __post_init__(self) -> None:
        # A raw completion has no messages, so there a rule that reads them finds none.
        object.__setattr__(self, "rules", self.rules.as_servers().with_messages(()))
        object.__setattr__(self, "shadow", self.shadow.as_servers().with_messages(()))
        checksums = f"{self.rules.label_checksum} {self.shadow.label_checksum}"
        object.__setattr__(self, "revision", digest_of(checksums.encode()).hex()[:8])


class Policies:
    """One policy or more. Either each has keys, or there is one and it has none.

    Attributes:
        by_name: All of them.
        keyless: The one for every request, if no key is needed.
        is_from_file: Whether a policies file gave them, and so their clients are strangers.
    """

    def __init__(self, policies: Iterable[ServerPolicy], *, is_from_file: bool = False) -> None:
        self.by_name = {policy.name: policy for policy in policies}
        self.is_from_file = is_from_file
        self._by_key: dict[bytes, ServerPolicy] = {}
        for policy in self.by_name.values():
            self._by_key |= dict.fromkeys(map(_blinded, policy.key_digests), policy)
        needs_key = is_from_file or self._by_key
        self.keyless = None if needs_key else next(iter(self.by_name.values()))

    def for_key(self, key: bytes) -> ServerPolicy | None:
        """Returns a key's policy, in a time that tells nothing about any key."""
        return self._by_key.get(_blinded(digest_of(key)))


@dataclass(slots=True)
class LivePolicies:
    """The policies in force. A reload swaps `current` whole, so any thread may read it."""

    current: Policies = field(default_factory=lambda: Policies([ServerPolicy()]))
    reloads: int = 0
    failed_reloads: int = 0


def digest_of(key: bytes) -> bytes:
    return hashlib.sha256(key).digest()


def _blinded(digest: bytes) -> bytes:
    """A dict's look-up takes longer for a near miss. No client can aim one at these values."""
    return hmac.digest(_PEPPER, digest, "sha256")
