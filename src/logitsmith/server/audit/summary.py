"""Sums audit logs up by rule. Its memory does not grow with their length."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from logitsmith.errors import RequestError
from logitsmith.server.audit.recorder import REQUESTS_RULE, VERSION, MatchKind

MOST_ROWS = 100_000
MOST_EXAMPLES = 20
_LONGEST_LINE = 64 << 20  # bytes


@dataclass(slots=True)
class RuleRow:
    """What one rule did under one policy.

    Attributes:
        replies: The requests in which it had a match.
        revisions: Those of the policy under which it had one.
        examples: The first few that differ: a match in its context, or else a response's id.
    """

    replies: int = 0
    matches: int = 0
    revisions: set[str] = field(default_factory=set)
    examples: list[str] = field(default_factory=list)


class AuditSummary:
    """Takes one log after another.

    Attributes:
        requests: All the lines that could be read.
        replies: For each policy and revision, the requests that got a reply, whole or in part.
        filtered: The replies that ended with `content_filter`.
        unjudged: The replies that shadow rules did not judge.
        unreadable: The lines that are no record.
    """

    def __init__(self, examples: int) -> None:
        self.rows: dict[MatchKind, RuleRow] = {}
        self.requests = 0
        self.replies = Counter[tuple[str, str]]()
        self.filtered = 0
        self.unjudged = 0
        self.unreadable = 0
        self._most_examples = examples

    def read(self, file: BinaryIO) -> None:
        for line in _lines(file):
            try:
                self._add(json.loads(line))
            except RequestError:
                raise
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                self.unreadable += 1
            if len(self.rows) + len(self.replies) > MOST_ROWS:
                raise RequestError(f"it has over {MOST_ROWS:,} rules. Take one policy's lines.")

    def share_of(self, kind: MatchKind) -> float:
        """Returns the share of replies that a rule touched, while it was known to be there."""
        row = self.rows[kind]
        return row.replies / sum(self.replies[kind.policy, one] for one in row.revisions)

    def _add(self, record: dict[str, Any]) -> None:
        if record.get("version", VERSION) > VERSION:
            raise RequestError("a newer logitsmith wrote it. Upgrade this one.")
        policy = str(record["policy"])
        revision = str(record.get("revision"))
        matches = [(_kind_of(policy, match), match) for match in record["matches"]]
        self.requests += 1
        if record["finish_reason"] or matches:
            self.replies[policy, revision] += 1
        if record["finish_reason"] == "content_filter":
            self.filtered += 1
        if record.get("shadow_skipped"):
            self.unjudged += 1
        for kind in {kind for kind, _ in matches}:
            row = self.rows.setdefault(kind, RuleRow())
            row.replies += 1
            row.revisions.add(revision)
        for kind, match in matches:
            row = self.rows[kind]
            row.matches += int(match.get("count", 1))
            if len(row.examples) < self._most_examples:
                example = match.get("context") or match.get("text") or record.get("id")
                if example and str(example) not in row.examples:
                    row.examples.append(str(example))


def _kind_of(policy: str, match: dict[str, Any]) -> MatchKind:
    name = REQUESTS_RULE if match.get("from_request") else str(match["rule"])
    return MatchKind(policy, name, str(match["action"]), bool(match["shadow"]))


def _lines(file: BinaryIO) -> Iterator[bytes]:
    while line := file.readline(_LONGEST_LINE):
        if line.strip():
            yield line
