"""What the playground shows of a reply: each token's rivals, and what was taken back before it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from logitsmith.api.parts import Part
from logitsmith.checking.disclosure import is_visible
from logitsmith.checking.match import RECENT, Entry
from logitsmith.decoding.events import Decoding, MatchEvent, Observer, Release
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.sequence import Odds, Proposal
from logitsmith.formats.sections import Section

Note = dict[str, Any]


class _Undone(NamedTuple):
    """Text that a rewind took back."""

    text: str
    cause: Entry | None  # None for a dead end
    is_cut: bool = False  # whether an unfinished character followed the text


class _Thinned(NamedTuple):
    """A token with which a thinned phrase began, as likely as that entry leaves it."""

    odds: Odds
    cause: Entry


@dataclass(slots=True)
class _Step:
    """One position of a reply: the token that was kept there, and what was tried before it.

    Attributes:
        text: The characters that the token finished.
        thinned: By token.
        is_changed: Whether it would be another token without rules.
        is_dictated: Whether a rule wrote it.
        in_thought: The thought's own markers count too.
        is_marker: Whether none of its text belongs to a part.
        required: At the reply's end, the spans of all of it that a goal asked for.
    """

    undone: list[_Undone] = field(default_factory=list)
    token: int | None = None
    text: str = ""
    odds: Sequence[Odds] = ()
    thinned: dict[int, _Thinned] = field(default_factory=dict)
    is_changed: bool = False
    is_dictated: bool = False
    in_call: bool = False
    in_thought: bool = False
    is_marker: bool = False
    required: Sequence[tuple[int, int]] = ()


class Trace(Observer):
    """Records a reply's steps, and gives them to the page as notes. `Observer` has the rest."""

    def __init__(self) -> None:
        self._decoding: Decoding | None = None
        self._steps: list[_Step] = []
        self._discarded: list[_Undone] = []  # whole answers, until the next is sent

    def on_begin(self, decoding: Decoding) -> None:
        self._decoding = decoding
        self._steps = []

    def on_token(self, proposal: Proposal) -> None:
        position = len(self._parts.sequence)
        if position == len(self._steps):
            self._steps.append(_Step())
        step = self._steps[position]
        step.token = proposal.token
        step.odds = proposal.odds
        step.is_changed = proposal.is_changed
        step.is_dictated = proposal.is_dictated and not proposal.is_favoured
        if not self._parts.policy.soft_budget_spent:  # or the logits have the thinning already
            self._lower_rivals(step)

    def on_match(self, event: MatchEvent) -> None:
        """A thinned phrase edits no logit, so its effect on the odds is worked out here."""
        entry = event.entry
        is_in_steps = bool(self._steps) and event.part in self._parts.checker.matchers
        if entry.effect.keeps_out or not (is_in_steps and is_visible(entry)):
            return
        position = min(self._parts.checker.piece_at(event.start), len(self._steps) - 1)
        step = self._steps[position]
        own = self._lowered(step.odds, step.token, entry)
        if own and (own.id not in step.thinned or own.after < step.thinned[own.id].odds.after):
            step.thinned[own.id] = _Thinned(own, entry)

    def on_rewind(self, position: int, cause: Entry | None) -> None:
        """Earlier rewinds inside the text that goes move to its first step too."""
        checker = self._parts.checker
        first, *later = self._steps[position:]
        del self._steps[position + 1 :]
        start = checker.length_after(position)
        inside = [undone for step in later for undone in step.undone]
        hidden = self._parts.screen.cause_to_hide(checker.text, start, cause)
        if hidden:  # the tries inside it would show it piece by piece
            first.undone += [_Undone("", hidden) for _ in range(len(inside) + 1)]
        else:
            own = _Undone(checker.text[start:], cause, is_cut=bool(checker.last.pending))
            first.undone += [*inside, own]
        if cause and cause.effect.keeps_out and first.token is not None:
            first.thinned.pop(first.token, None)
        first.token = None
        first.odds = ()
        first.is_dictated = False

    def on_release(self, release: Release) -> list[Note]:
        checker = self._parts.checker
        ending = release.ending
        first = release.positions.start
        end = release.positions.stop
        is_closed_thought = checker.last.state.part == "reasoning" and not checker.last.state.exits
        if ending and not (is_closed_thought and ending.reason == "stop"):
            end += 1  # the step at which the reply ended
        steps = self._steps[first:end]
        text = checker.text[: ending.length] if ending else checker.text
        sections = checker.sections_until(checker.last.chars)
        for position, step in enumerate(steps, first):
            if self._parts.screen and step.odds:
                self._screen(step, position, text)
            if position < checker.count:
                self._describe(step, position, text, sections)
        if ending and steps:
            steps[-1].text += ending.parting_words or ""
            paid = (payment.match for payment in ending.payments if payment.match)
            steps[-1].required = [(match.start, match.end) for match in paid]
        return [self._note(step) for step in steps]

    def on_discard(self, text: str, cause: Entry | None, screen: Screen) -> None:
        hidden = screen.cause_to_hide(text, 0, cause)
        self._discarded.append(_Undone("", hidden) if hidden else _Undone(text, cause))

    def on_whole_text(self, part: Part, pieces: Sequence[str]) -> list[Note]:
        """Such pieces have no odds, so any number will do for their tokens."""
        steps = [_Step(token=-1, text=piece, in_thought=part == "reasoning") for piece in pieces]
        if part == "answer" and self._discarded:
            steps.insert(0, _Step(self._discarded))
            self._discarded = []
        return [self._note(step) for step in steps]

    @property
    def _parts(self) -> Decoding:
        assert self._decoding is not None, "a decoder begins before it draws"
        return self._decoding

    def _lower_rivals(self, step: _Step) -> None:
        """Lowers the token's rivals that the client bans or thins if they end their word."""
        checker = self._parts.checker
        last = checker.last
        matcher = checker.matchers.get(last.state.part)
        if last.pending or last.cursor is not None or matcher is None:
            return
        before = checker.text[max(last.place.start, last.chars - RECENT) :]
        for rival in [rival.id for rival in step.odds if rival.id != step.token]:
            text = before + self._parts.source.bytes_of(rival).decode(errors="ignore")
            matches = matcher.scan(text, len(before)).matches
            matches += matcher.characters.banned_in(text, len(before))
            found = (match.entry for match in matches)
            own = [entry for entry in found if is_visible(entry) and not entry.effect.writes]
            cause = min(own, key=lambda entry: entry.effect.keep, default=None)
            if cause and (lowered := self._lowered(step.odds, rival, cause)):
                step.odds = _with_share(step.odds, lowered)

    def _lowered(self, odds: Sequence[Odds], token: int | None, cause: Entry) -> Odds | None:
        """Returns the odds of a token that begins a match, or None if there is no other token.

        By chance, the match stays at its entry's odds. In a greedy reply, it competes with its own
        odds lowered as much.
        """
        own = next((rival for rival in odds if rival.id == token), None)
        if own is None or not (rest := _others(odds, own.id)):
            return None
        kept = own.after * cause.effect.keep
        return own._replace(after=kept / (kept + rest) if self._parts.source.is_greedy else kept)

    def _screen(self, step: _Step, position: int, text: str) -> None:
        """Hides the rivals that the server rules out, and so its own token, if that was cut off."""
        checker = self._parts.checker
        bytes_of = self._parts.source.bytes_of
        may_show = self._parts.screen.filter_at(*checker.context_after(position))
        is_returned = position < checker.count and checker.length_after(position + 1) <= len(text)
        if step.token is not None and not is_returned and not may_show(bytes_of(step.token), -1):
            step.token = None
        step.odds = [o for o in step.odds if o.id == step.token or may_show(bytes_of(o.id), -1)]

    def _describe(self, step: _Step, position: int, text: str, sections: Sequence[Section]) -> None:
        """Gives a step its share of the text, and says where in the reply that lies."""
        checker = self._parts.checker
        start = checker.length_after(position)
        end = checker.length_after(position + 1)
        place = checker.last.place
        step.text = text[start:end]
        step.in_thought = start < _end_of_thought(sections)
        step.in_call = place.state.in_call and end > place.calls_start
        if step.odds:
            for thinned in reversed(step.thinned.values()):
                step.odds = _with_share(step.odds, thinned.odds)
        step.is_marker = bool(step.text) and not any(
            max(start, section.start) < min(end, section.end)
            for section in sections
            if section.state.part or section.state.in_call
        )

    def _note(self, step: _Step) -> Note:
        is_drawn = step.token is not None and step.token >= 0
        return {
            "undone": [
                {"text": one.text, "is_cut": one.is_cut, "cause": one.cause and _cause(one.cause)}
                for one in step.undone
            ],
            "thinned": [{"id": t.odds.id, "cause": _cause(t.cause)} for t in step.thinned.values()],
            "required": [{"start": start, "end": end} for start, end in step.required],
            "is_changed": step.is_changed,
            "is_dictated": step.is_dictated,
            "in_call": step.in_call,
            "token": step.token,
            "text": step.text,
            "in_thought": step.in_thought,
            "is_marker": step.is_marker,
            "ends": is_drawn and self._parts.source.is_end(step.token or 0),
            "odds": [
                rival._asdict() | {"bytes": list(self._parts.source.bytes_of(rival.id))}
                for rival in step.odds
            ],
        }


def _cause(entry: Entry) -> Note:
    if not is_visible(entry):
        return {"effect": "server"}
    if entry.is_goal:
        return {"effect": "goal", "text": entry.text}
    return {"effect": entry.effect.kind, "text": entry.text, "keep": entry.effect.keep}


def _with_share(odds: Sequence[Odds], own: Odds) -> list[Odds]:
    """Gives one token its share, and the others the rest in proportion."""
    scale = (1 - own.after) / (_others(odds, own.id) or 1)
    scaled = {rival.id: rival._replace(after=rival.after * scale) for rival in odds}
    scaled[own.id] = own
    return list(scaled.values())


def _others(odds: Sequence[Odds], token: int) -> float:
    """Returns the probability of all tokens but one. Near 1, a subtraction alone rounds to 0."""
    own = sum(rival.after for rival in odds if rival.id == token)
    return max(1 - own, sum(rival.after for rival in odds if rival.id != token))


def _end_of_thought(sections: Sequence[Section]) -> float:
    """Returns where the text after the thought begins: 0 without one, infinity while it is open."""
    for section, following in zip(sections, [*sections[1:], None], strict=True):
        if section.state.part == "reasoning":
            return following.start if following else math.inf
    return 0
