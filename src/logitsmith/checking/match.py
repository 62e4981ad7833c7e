"""What a matcher looks for, and what it finds in a text that may still grow."""

import math
import re
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple, get_args

from logitsmith.api.parts import ScopeName
from logitsmith.checking.questions import Question

DEFAULT_HELD = 16_384  # characters that a reply may hold back while they could become a match
RECENT = 256  # characters at a text's end, which are searched again with each new piece

Kind = Literal["ban", "halt", "replace", "thin"]
Precedence = tuple[bool, bool, int, bool, float]
_RANKS = {kind: rank for rank, kind in enumerate(get_args(Kind))}
_MASK = re.compile(r"\[.*\]|<.*>|\{.*\}|REDACTED|[*#█•]+|X{3,}")


def is_mask(value: str) -> bool:
    """Whether a value stands for a withheld text, as "[email]" does, and is no word."""
    return bool(_MASK.fullmatch(value.strip()))


class Reach(NamedTuple):
    """Where a rule acts, if it covers only some kinds of text.

    Attributes:
        regions: Those kinds, and the parts that it covers whole.
        warns: Whether nobody asked for this scope, so that a match elsewhere gives a warning.
    """

    regions: frozenset[ScopeName]
    warns: bool = False


def covers(reach: Reach | None, region: ScopeName) -> bool:
    """Whether a rule acts on a kind of text, or for "tools" on an argument."""
    return reach is None or region in reach.regions


class RuleLabel(NamedTuple):
    """What a record of a match says about its rule. It holds none of the rule's entries.

    Attributes:
        name: As it was given, or else the rule's file or field, with its number there.
        action: The rule's own, whatever effect a match had in the end.
        is_from_file: Whether it was read from a file. In a server, all others came with a request.
    """

    name: str
    action: str
    is_from_file: bool = False


class Effect(NamedTuple):
    """What happens to a match.

    Attributes:
        kind: A ban removes it, a halt ends the reply before it, a replace writes another text for
            it, and thinning lets it stay by chance.
        keep: The odds at which thinning lets it stay.
        value: The text that a halt or a replace writes.
        from_server: Whether the rule is the operator's, not a request's.
        reach: None if it acts on every kind of text.
        rule: Whose effect it is. None for the sum of the rules on characters, and for no rule.
    """

    kind: Kind
    keep: float = 0.0
    value: str = ""
    from_server: bool = False
    reach: Reach | None = None
    rule: RuleLabel | None = None

    @staticmethod
    def keeping(keep: float) -> "Effect":
        """Returns the effect that lets a match stay at these odds, which is a ban if they are 0."""
        return Effect("thin", keep) if keep else BAN

    def with_odds(self, keep: float) -> "Effect":
        """Returns `keeping(keep)`, for the same rule and the same reach."""
        return self._replace(kind=Effect.keeping(keep).kind, keep=keep, value="")

    @property
    def is_ban(self) -> bool:
        return self.kind == "ban"

    @property
    def writes(self) -> bool:
        return self.kind in ("halt", "replace")

    @property
    def keeps_out(self) -> bool:
        """Whether the match never stays in the text."""
        return self.kind != "thin"

    @property
    def masks(self) -> bool:
        """Whether it writes a mask in a match's place."""
        return self.kind == "replace" and is_mask(self.value)

    @property
    def rewords(self) -> bool:
        """Whether it writes other words, and only in some kinds of text."""
        return self.kind == "replace" and self.reach is not None and not is_mask(self.value)

    @property
    def precedence(self) -> Precedence:
        """Sorts the effects on one text: the server's first, and then ban, halt and replace.

        Thinning comes last even if it is the server's, or it would let a banned text stay. A
        rewording comes after other replacements, or it would break up a text that they hide.
        """
        return not self.keeps_out, not self.from_server, _RANKS[self.kind], self.rewords, self.keep

    @property
    def shift(self) -> float:
        """The same effect as a bias on a logit."""
        return math.log(self.keep) if self.keep else -math.inf


BAN = Effect("ban")


class Allowance(NamedTuple):
    """What spares an entry's matches: the texts of `allow`, and the roles of `allow_from`."""

    texts: frozenset[str]
    roles: frozenset[str]
    exact: bool


class Entry(NamedTuple):
    """One word, substring, pattern, character or detector of a rule."""

    text: str
    selector: str
    exact: bool = False
    effect: Effect = BAN
    origin: str = "rules"  # the field or file to blame
    allowance: Allowance | None = None
    is_private: bool = False  # whether it is a detector whose values must not show even in part

    @property
    def from_server(self) -> bool:
        return self.effect.from_server

    @property
    def is_word(self) -> bool:
        """Whether it matches only between word edges."""
        return self.selector == "words"

    @property
    def is_phrase(self) -> bool:
        """Whether its text is what it matches, as a word or a substring."""
        return self.selector in ("words", "substrings")

    @property
    def is_pattern(self) -> bool:
        return self.selector == "regex"

    @property
    def is_character(self) -> bool:
        return self.selector == "chars"

    @property
    def is_detector(self) -> bool:
        return self.selector == "detect"

    @property
    def is_goal(self) -> bool:
        """Whether it stands for a rule about the whole answer. Its text says what that asks."""
        return self.selector == "goal"

    @property
    def is_on_writing(self) -> bool:
        """Whether it is about how a model writes, so that it means nothing in other texts."""
        is_number = self.is_detector and self.text == "number"
        return self.is_character or is_number or self.selector == "copies_of"

    @property
    def is_schema_fault(self) -> bool:
        """Whether it stands for no rule, but for a value that its JSON schema refuses."""
        return self.selector == "schema"


class Mending(NamedTuple):
    """How a match could have followed a source: its first `kept` characters, then a way on."""

    kept: int
    ways_on: tuple[str, ...]


class Match(NamedTuple):
    """An entry, found at `text[start:end]`.

    Attributes:
        certain: If it is not, more text could clear it, as "egory" clears "cat".
        is_copied: Whether it is part of a copy that a ban must not bend.
        mending: Works out how it could have been spared, if its rule has `allow_from`.
        question: Set if it is only a span, whose detector has yet to say whether it is a match.
        failure: Set if that detector has failed to say so.
        is_surplus: Whether it is one too many, so that no part of it is of use.
    """

    start: int
    end: int
    entry: Entry
    certain: bool
    is_copied: bool = False
    mending: Callable[[], Mending | None] | None = None
    question: Question | None = None
    failure: BaseException | None = None
    is_surplus: bool = False

    def as_ban(self) -> "Match":
        return self.keeping(0)

    def as_halt(self) -> "Match":
        """Returns it as a match that ends the reply, with no value."""
        effect = Effect("halt", from_server=self.entry.from_server, rule=self.entry.effect.rule)
        return self._replace(entry=self.entry._replace(effect=effect))

    def keeping(self, keep: float) -> "Match":
        """Returns it as a match that stays at these odds, which is a ban if they are 0."""
        effect = self.entry.effect.with_odds(keep)
        return self._replace(entry=self.entry._replace(effect=effect))


class Scan(NamedTuple):
    """The matches in a text so far, and the position from which more text could add others."""

    hold: int
    matches: list[Match]


def merge(scans: Iterable[Scan], length: int) -> Scan:
    """Combines the scans of one text, which has `length` characters."""
    hold = length
    matches = []
    for scan in scans:
        hold = min(hold, scan.hold)
        matches += scan.matches
    return Scan(hold, matches)


def in_order(matches: list[Match]) -> list[Match]:
    """Sorts matches as they are to be dealt with: the leftmost first, and of those the longest.

    Nothing is written for a match while one that overlaps it has precedence.
    """
    if len(matches) < 2:
        return matches
    matches = _with_masks_joined(matches)
    weakest = max(match.entry.effect.precedence for match in matches)
    stronger = [match for match in matches if match.entry.effect.precedence < weakest]

    def rank(match: Match) -> tuple[int, Precedence, int]:
        precedence = match.entry.effect.precedence
        if not match.entry.effect.writes:
            return match.start, precedence, 0
        start = match.start
        for other in stronger:
            if other.entry.effect.precedence < precedence and other.start < match.end:
                start = max(start, other.start)
        return start, precedence, -match.end

    return sorted(matches, key=rank)


def _with_masks_joined(matches: list[Match]) -> list[Match]:
    """Widens the matches of two masks that overlap in part, so that either hides all of both."""
    masked = sorted((match for match in matches if match.entry.effect.masks), key=_span)
    chains: list[list[Match]] = []
    for match in masked:
        last = chains[-1][-1] if chains else None
        if last is None or match.start >= last.end:
            chains.append([match])
        elif match.end > last.end and match.entry != last.entry:
            chains[-1].append(match)
    widened = {}
    for chain in chains:
        for match in chain:
            widened[match] = match._replace(start=chain[0].start, end=chain[-1].end)
    return [widened.get(match, match) for match in matches] if widened else matches


def _span(match: Match) -> tuple[int, int]:
    """Sorts from left to right, and the longest first."""
    return match.start, -match.end
