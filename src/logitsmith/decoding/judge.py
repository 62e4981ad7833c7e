"""Judges the draft after each token, as the text would be returned."""

import math
import time
from collections.abc import Iterator
from typing import NamedTuple

from logitsmith.decoding.draft import Draft, Guard
from logitsmith.decoding.json_strings import scan_strings
from logitsmith.decoding.plan import Plan
from logitsmith.errors import blame
from logitsmith.rules import patterns
from logitsmith.rules.phrases import Phrases
from logitsmith.rules.scan import Entry, Match, Scan, merge

_GUARDED_TOKENS = 8
_LONG_NAME = 8  # letters; the stem of a shorter one belongs to many other words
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
        reads_text = self._matcher or plan.controls.gate.limits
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
            settled = merge([settled, *self._glued(settled_text)], len(settled_text))
        here.scan_from = settled.hold
        candidates = returned.matches if strict else settled.matches
        matches = character + [m for m in candidates if m.certain or strict or end is not None]
        return Verdict(sorted(matches, key=lambda m: (m.start, m.entry.keep)), end, stop.reached)

    def guard(self, entry: Entry, matched: str, tokens: int) -> None:
        """After a rewind the model may try the word again, glued to another: "ofParis"."""
        here, place = self._draft.here, len(self._draft.tokens)
        if entry.selector == "regex" and r"\b" in entry.text and matched.strip():
            entry = Entry(matched, "words", exact=True, keep=entry.keep)
        if entry.selector == "words":
            last = place + tokens + _GUARDED_TOKENS
            earlier = next((guard for guard in here.guards if guard.entry == entry), None)
            guard = earlier or Guard(entry, self._disguises(entry, matched), place, last)
            others = [other for other in here.guards if other is not earlier]
            here.guards = (*others, guard._replace(last=last))

    def _character(self) -> list[Match]:
        """A match if the last token turns a begun character into one that rules are against."""
        draft, controls = self._draft, self._plan.controls
        start, keep = draft.places[-2].chars, self._chance_of_character()
        entry = Entry(
            draft.text[start : start + 1] or controls.limited_characters, "chars", keep=keep
        )
        return [Match(start, start + 1, entry, certain=True)] if keep < 1 else []

    def _chance_of_character(self) -> float:
        """What is left of its odds by the biases that have come due since its first token."""
        draft, gate, log_odds = self._draft, self._plan.controls.gate, 0.0
        before = draft.places[-2]
        if draft.tokens[-1] in gate.inside(before.pending).banned:
            return 0.0
        for place in (
            range(draft.place_of(before.chars) + 1, len(draft.tokens)) if gate.bias else ()
        ):
            ids, bias, _ = gate.inside(draft.places[place].pending)
            log_odds += float(bias[ids == draft.tokens[place]].min(initial=0))
        return math.exp(log_odds)

    def _glued(self, text: str) -> Iterator[Scan]:
        draft = self._draft
        start = max(draft.places[-2].scan_from, draft.places[draft.floor].chars)
        for entry, phrases, first, last in draft.here.guards:
            edges = {place.chars for place in draft.places[first : last + 1]}
            hold, matches = phrases.scan(text, start, edges)
            kept = (m for m in matches if m.entry.selector == "words" or not self._is_known(m))
            yield Scan(hold, [match._replace(entry=entry) for match in kept])

    def _disguises(self, entry: Entry, matched: str) -> Phrases:
        """The entry, and for a name its near misses: "Shakespeares", "Williamakespeare"."""
        text, words, entries = entry.text.strip(), matched.split() or [""], [entry]
        if self._is_long_name(words[-1]):
            entries.append(Entry(text[:-2], "substrings", entry.exact))
            entries.append(Entry(f"{text}s", "words", entry.exact))  # it may even be a token
        if self._is_long_name(words[0]):
            entries.append(Entry(text[2:], "substrings", entry.exact))
        return Phrases([(0, one) for one in entries], exact=entry.exact)

    def _is_long_name(self, word: str) -> bool:
        """As the model wrote it. A common word has a token in lower case too."""
        is_capitalised = len(word) >= _LONG_NAME and word.isalpha() and word[0].isupper()
        return is_capitalised and not self._plan.vocabulary.ids_of(f" {word.lower()}".encode())

    def _is_known(self, match: Match) -> bool:
        """A word that is one token is no misspelling: " Australian" beside "Australia"."""
        draft = self._draft
        place = draft.place_of(match.start)
        begins_word = draft.text[draft.places[place].chars] == " "
        return begins_word and draft.place_of(match.end - 1) == place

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
