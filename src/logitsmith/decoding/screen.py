"""Keeps what the server's rules rule out from showing beside a reply: in logprobs and the trace."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from logitsmith.api.parts import Part
from logitsmith.arrays import Mask
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.excerpts import is_dropped_at_cut
from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.checking.match import RECENT, Effect, Entry, Match
from logitsmith.checking.matcher import Matcher
from logitsmith.rules.compiled.text_rules import character_rules_for
from logitsmith.rules.compiled.token_rules import token_rules_for
from logitsmith.rules.rule_set import RuleSet
from logitsmith.vocab.table import TokenTable

_NEAR = 64  # characters round a match that was taken back, in which the model may try it again
_ANY_OF_THE_SERVERS = Entry("", "chars", effect=Effect("ban", from_server=True))

# Says whether an alternative may be shown, given its bytes and its id, which is -1 if unknown.
Filter = Callable[[bytes, int], bool]


class HiddenRules(NamedTuple):
    """The server's rules for one part of a reply.

    Attributes:
        matcher: It has the request's entries too, so that a long list is indexed only once.
        characters: Their rules on characters.
        banned_ids: The tokens that they ban by id, which is all that is known without a vocabulary.
        vocabulary: The model's, if it is known.
        allowed: With a vocabulary, the tokens that they leave.
    """

    matcher: Matcher
    characters: CharacterRules
    banned_ids: frozenset[int]
    vocabulary: TokenTable | None
    allowed: Mask | None

    def bans_token(self, data: bytes, token: int) -> bool:
        if self.vocabulary is None or self.allowed is None:
            return token in self.banned_ids or self._bans_a_character(data)
        if ids := self.vocabulary.ids_of(data):
            return not self.allowed[list(ids)].all()
        return self._bans_a_character(data)

    def _bans_a_character(self, data: bytes) -> bool:
        return bool(self.characters.banned_in(data.decode(errors="ignore")))


def hidden_rules(
    rules: RuleSet, matchers: Mapping[Part, Matcher], vocabulary: TokenTable | None
) -> dict[Part, HiddenRules]:
    """Compiles the server's share of a request's rules, for each part that has any."""
    by_part = {}
    for part, matcher in matchers.items():
        if not (hidden := rules.in_part(part).hidden()):
            continue
        allowed = None
        banned_ids = frozenset[int]()
        if vocabulary is None:
            banned_ids = hidden.banned_ids
        else:
            tokens = token_rules_for(hidden, vocabulary)
            allowed = tokens.allowed & tokens.characters.valid
            allowed[vocabulary.ends] = tokens.allowed[vocabulary.ends]
        characters = character_rules_for(hidden)
        by_part[part] = HiddenRules(matcher, characters, banned_ids, vocabulary, allowed)
    return by_part


class _TakenBack(NamedTuple):
    """A match of the server's, and the stretch of the reply in which its pieces are hidden."""

    text: str
    start: float
    end: float


class Screen:
    """Decides that for one reply. It is false if the server has no rules."""

    def __init__(self, rules: Mapping[Part, HiddenRules]) -> None:
        self._rules = rules
        self._taken_back: dict[_TakenBack, None] = {}

    def __bool__(self) -> bool:
        return bool(self._rules)

    def note(self, entry: Entry, matched: str, start: int | None) -> None:
        """Remembers a match that is taken back. Without a `start`, it may come again anywhere."""
        if is_visible(entry):
            return
        if start is None:
            taken = _TakenBack(matched.lower(), 0, math.inf)
        else:
            taken = _TakenBack(matched.lower(), start - _NEAR, start + len(matched) + _NEAR)
        self._taken_back[taken] = None

    def filter_at(self, part: Part | None, before: str, place: int) -> Filter:
        """Returns the filter for the alternatives at one position.

        Args:
            part: That the position is in.
            before: The part's text up to there, or at least its recent end.
            place: How many characters of the reply come before it, as `note` counts them.
        """
        if part is None or (rules := self._rules.get(part)) is None:
            return lambda data, token: True
        before = before[-RECENT:]
        hold = rules.matcher.scan(before).hold
        near = [taken.text for taken in self._taken_back if taken.start <= place < taken.end]

        def may_show(data: bytes, token: int) -> bool:
            text = data.decode(errors="ignore")
            letters = text.strip().lower()
            if rules.bans_token(data, token) or (letters and any(letters in t for t in near)):
                return False
            found = rules.matcher.scan(before + text, hold).matches
            return not any(_is_hidden(match) and match.end > len(before) for match in found)

        return may_show

    def cause_to_hide(self, text: str, start: int, cause: Entry | None) -> Entry | None:
        """Returns an entry of the server's, if a text that is taken back from `start` is secret.

        A request's own rule may take it back first, and must not bring it to light by that.
        """
        if cause and not is_visible(cause):
            return cause
        origin = max(start - RECENT, 0)
        text = text[origin:]
        start -= origin
        for rules in self._rules.values():
            begun = rules.matcher.unfinished(text)
            found = [m for m in begun if is_dropped_at_cut(m.entry, text[m.start :])]
            found += rules.matcher.scan_with_questions(text).matches
            for match in found:
                if _is_hidden(match) and match.end > start:
                    return match.entry
            if rules.characters.banned_in(text, start) or _is_about_characters(rules, cause):
                return _ANY_OF_THE_SERVERS
        return None


def _is_hidden(match: Match) -> bool:
    return match.entry.effect.keeps_out and not is_visible(match.entry)


def _is_about_characters(rules: HiddenRules, cause: Entry | None) -> bool:
    """Rules on characters and tokens are summed, so such an entry does not tell whose it is."""
    if cause is None or not cause.is_character:
        return False
    is_ruled = any(map(rules.characters.bears_on, cause.text))
    return is_ruled or rules.bans_token(cause.text.encode(), -1)
