"""What a matcher looks for, and what it finds in a text that may still grow."""

import math
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, get_args

DEFAULT_HELD = 16_384  # characters that a reply may hold back while they could become a match
RECENT = 256  # characters at a text's end, which are searched again with each new piece

Kind = Literal["ban", "halt", "replace", "thin"]
_RANKS = {kind: rank for rank, kind in enumerate(get_args(Kind))}
_MASK = re.compile(r"\[.*\]|<.*>|REDACTED|[*#█]+|X{3,}")


class Effect(NamedTuple):
    """What happens to a match.

    Attributes:
        kind: A ban removes it, a halt ends the reply before it, a replace writes another text for
            it, and thinning lets it stay by chance.
        keep: The odds at which thinning lets it stay.
        value: The text that a halt or a replace writes.
        from_server: Whether the rule is the operator's, not a request's.
    """

    kind: Kind
    keep: float = 0.0
    value: str = ""
    from_server: bool = False

    @staticmethod
    def keeping(keep: float) -> "Effect":
        """Returns the effect that lets a match stay at these odds, which is a ban if they are 0."""
        return Effect("thin", keep) if keep else BAN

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
    def precedence(self) -> tuple[bool, bool, int, float]:
        """Sorts the effects on one text: the server's first, and then ban, halt and replace.

        Thinning comes last even if it is the server's, or it would let a banned text stay.
        """
        return not self.keeps_out, not self.from_server, _RANKS[self.kind], self.keep

    @property
    def shift(self) -> float:
        """The same effect as a bias on a logit."""
        return math.log(self.keep) if self.keep else -math.inf


BAN = Effect("ban")


class Entry(NamedTuple):
    """One word, substring, pattern or character of a rule."""

    text: str
    selector: str
    exact: bool = False
    effect: Effect = BAN
    origin: str = "rules"  # the field or file to blame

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
    def is_schema_fault(self) -> bool:
        """Whether it stands for no rule, but for a value that its JSON schema refuses."""
        return self.selector == "schema"

    def replacement(self, matched: str) -> str:
        """Returns the text to write for a match. A replace's takes the match's capitals.

        A mask, such as "[email]", is no word of the sentence, so it is written as it was typed.

        >>> entry = Entry("log in", "words", effect=Effect("replace", value="sign in"))
        >>> [entry.replacement(matched) for matched in ("log in", "Log in", "LOG IN")]
        ['sign in', 'Sign in', 'SIGN IN']
        """
        value = self.effect.value
        if self.effect.kind != "replace" or _MASK.fullmatch(value.strip()):
            return value
        first = _first_letter(matched)
        if not matched[first : first + 1].isupper():
            return value
        if matched.isupper() and sum(map(str.isupper, matched)) > 1:
            return value.upper()
        at = _first_letter(value)
        if value[at + 1 : at + 2].isupper():  # as in "iPhone"
            return value
        return value[:at] + value[at : at + 1].title() + value[at + 1 :]


class Match(NamedTuple):
    """An entry, found at `text[start:end]`."""

    start: int
    end: int
    entry: Entry
    certain: bool  # if not, more text could clear it, as "egory" clears "cat"

    def as_ban(self) -> "Match":
        return self.keeping(0)

    def as_halt(self) -> "Match":
        """Returns it as a match that ends the reply, with no value."""
        effect = Effect("halt", from_server=self.entry.from_server)
        return self._replace(entry=self.entry._replace(effect=effect))

    def keeping(self, keep: float) -> "Match":
        """Returns it as a match that stays at these odds, which is a ban if they are 0."""
        effect = Effect.keeping(keep)._replace(from_server=self.entry.from_server)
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
    weakest = max(match.entry.effect.precedence for match in matches)
    stronger = [match for match in matches if match.entry.effect.precedence < weakest]

    def rank(match: Match) -> tuple[int, tuple[bool, bool, int, float], int]:
        precedence = match.entry.effect.precedence
        if not match.entry.effect.writes:
            return match.start, precedence, 0
        start = match.start
        for other in stronger:
            if other.entry.effect.precedence < precedence and other.start < match.end:
                start = max(start, other.start)
        return start, precedence, -match.end

    return sorted(matches, key=rank)


def _first_letter(text: str) -> int:
    """Returns the index of the first letter or digit, or the text's length if it has none."""
    return next((at for at, character in enumerate(text) if character.isalnum()), len(text))
