"""Judges the draft after each token, as the text would be returned."""

import math
import time
from typing import NamedTuple

from logitsmith.decoding import evasions
from logitsmith.decoding.plan import Plan
from logitsmith.decoding.transcript import Draft
from logitsmith.errors import blame
from logitsmith.matching import patterns
from logitsmith.matching.json_strings import scan_strings
from logitsmith.matching.match import Entry, Match, Scan, merge

_PATTERN_SECONDS, _PATTERN_SECONDS_PER_SCAN = 0.25, 0.005


class Verdict(NamedTuple):
    matches: list[Match]  # earliest first
    end: int | None  # the length of the returned text, if the reply ends with this token
    by_stop_string: bool = False


class Judge:
    def __init__(self, plan: Plan, draft: Draft) -> None:
        self._plan = plan
        self._draft = draft
        self._matcher = plan.controls.matcher
        reads_text = self._matcher or plan.controls.gate.limits or plan.controls.gate.bias
        self._unescapes = bool(plan.grammar and plan.grammar.is_json and reads_text)
        self._seconds_left = _PATTERN_SECONDS

    def judge(self, *, is_last: bool, strict: bool) -> Verdict:
        """Fills in the newest place. `strict` counts the token's end as a word edge."""
        draft, plan = self._draft, self._plan
        before, here, text = draft.places[-2], draft.here, draft.text
        character = self._character() if before.pending else []
        if character and not character[0].entry.keep:
            return Verdict(character, None)

        may_stop = len(draft.tokens) > plan.options.min_tokens
        stop = plan.stops.scan(text, before.stop_from if may_stop else len(text))
        end = stop.at if stop.reached else len(text) if is_last else None
        here.stop_from = here.scan_from = stop.at
        if not (self._matcher or self._unescapes):
            return Verdict(character, end, stop.reached)

        returned = self._scan(text[:end], before.scan_from)
        here.clean = all(match.entry.keep for match in returned.matches)
        # What a stop string may yet cut off can neither make a match nor clear one.
        settled_text = text[: stop.at if end is None else end]
        may_be_cut = end is None and stop.at < len(text)
        settled = self._scan(settled_text, before.scan_from) if may_be_cut else returned
        if here.guards and not strict:
            settled = merge([settled, *evasions.scans(draft, settled_text)], len(settled_text))
        here.scan_from = settled.hold
        candidates = returned.matches if strict else settled.matches
        matches = character + [m for m in candidates if m.certain or strict or end is not None]
        return Verdict(sorted(matches, key=lambda m: (m.start, m.entry.keep)), end, stop.reached)

    def _character(self) -> list[Match]:
        """A match if the last token turns a begun character into one that rules are against."""
        if (keep := self._chance_of_character()) == 1:
            return []
        start = self._draft.places[-2].chars
        name = self._draft.text[start : start + 1] or self._plan.controls.limited_characters
        return [Match(start, start + 1, Entry(name, "chars", keep=keep), certain=True)]

    def _chance_of_character(self) -> float:
        """What is left of its odds by the biases that have come due since its first token."""
        draft, gate, log_odds = self._draft, self._plan.controls.gate, 0.0
        before = draft.places[-2]
        if draft.tokens[-1] in gate.inside(before.pending).banned:
            return 0.0
        for place in range(draft.place_of(before.chars) + 1, len(draft.tokens)):
            ids, bias, _ = gate.inside(draft.places[place].pending)
            log_odds += float(bias[ids == draft.tokens[place]].min(initial=0))
        return math.exp(log_odds)

    def _scan(self, text: str, start: int) -> Scan:
        if not self._matcher.patterns:
            return self._scan_views(text, start)
        began = time.thread_time()
        with blame(next(rule.origin for rule in self._plan.controls.rules if rule.regex)):
            scan = self._scan_views(text, start)
            self._seconds_left += _PATTERN_SECONDS_PER_SCAN - (time.thread_time() - began)
            if self._seconds_left < 0:  # each search was in time, but together they stall others
                raise patterns.too_slow("a regex")
        self._seconds_left = min(self._seconds_left, _PATTERN_SECONDS)
        return scan

    def _scan_views(self, text: str, start: int) -> Scan:
        scan = self._matcher.scan(text, start)
        if self._unescapes:
            return merge([scan, scan_strings(self._plan.controls, text, start)], len(text))
        return scan
