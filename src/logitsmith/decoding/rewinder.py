"""Acts on a match: goes back for a ban, writes a replacement, or ends the text at a halt."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import partial

from logitsmith.api import notices
from logitsmith.api.parts import Part
from logitsmith.api.replies import FinishReason
from logitsmith.checking.checker import Checker, MoreScans, SafeEnd, Verdict
from logitsmith.checking.disclosure import shown
from logitsmith.checking.excerpts import Excerpts, is_secret
from logitsmith.checking.goals.progress import Progress, Sought
from logitsmith.checking.match import RECENT, Match, Scan
from logitsmith.checking.matcher import Matcher
from logitsmith.checking.rewrite import (
    END,
    end_at,
    halting,
    replacing,
    stutters,
    with_later_replacements,
)
from logitsmith.decoding.choices import Choices
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.rewind import Rewind, RewindPolicy
from logitsmith.decoding.screen import Screen
from logitsmith.decoding.sequence import Transcript
from logitsmith.decoding.trace import Trace
from logitsmith.errors import Notice
from logitsmith.vocab.table import TokenTable

_INSISTENT = 0.95  # a model that gives a token this probability has nothing better to say there


class Rewinder(ABC):
    """A text that is being written under rules. A subclass supplies the tokens.

    The local `Decoder` draws them from logits, and the proxy's `Passage` gets them from an
    upstream. Each sets `_policy`, `_choices` and `_required`, and gives every token's matches to
    `_deal_with`.

    Attributes:
        finish_reason: Set once the text is over.
        rewinds: How often it has gone back.
        notices: What went wrong at its end.
        parting_words: A halt's.
        stop_string: That ended it.
    """

    _policy: RewindPolicy
    _choices: Choices
    _required: Progress[Sought]

    def __init__(
        self,
        prompt: list[int],
        checker: Checker,
        answer: Matcher,
        vocabulary: TokenTable | None,
        trace: Trace | None,
        screen: Screen,
    ) -> None:
        """`answer` has the rules for the answer, which is where a halt's value goes."""
        self.finish_reason: FinishReason | None = None
        self.rewinds = 0
        self.notices: list[Notice] = []
        self.parting_words = ""
        self.stop_string: str | None = None
        self._checker, self._answer, self._trace = checker, answer, trace
        self._transcript = Transcript(prompt)
        self._found: list[Match] = []  # the required phrases, once the text is over
        self._evasions = Evasions(checker, vocabulary)
        self._excerpts: dict[Part | None, Excerpts] = {}
        self._screen = screen
        self._end: int | None = None  # of the text, once that is known

    @abstractmethod
    def _why_it_gives_up(self) -> Notice: ...

    def _watched(self, strict: bool) -> MoreScans | None:
        """Returns the scans for what earlier rewinds have made suspect, if anything is."""
        if self._excerpts or (not strict and self._evasions.watching(len(self._transcript))):
            return partial(self._suspect_scans, strict)
        return None

    def _suspect_scans(self, strict: bool, text: str, offset: int) -> Iterator[Scan]:
        checker = self._checker
        before = checker.boundaries[-2]
        if excerpts := self._excerpts.get(before.place.state.part):
            yield excerpts.scan(text, max(before.stop_hold - offset, 0))
        if not strict:  # a disguise is a guess, for which no reply is given up
            first = max(self._transcript.settled, checker.piece_at(before.chars - RECENT))
            watches = self._evasions.watching(len(self._transcript))
            yield from self._evasions.scans(watches, first, text, offset)

    def _deal_with(self, matches: Iterable[Match], verdict: Verdict, strict: bool) -> bool:
        """Acts on the first of the last token's matches that may not stay, if there is one."""
        for match in matches:
            effect = match.entry.effect
            if effect.kind == "halt" and (match.certain or verdict.end is not None):
                self._halt(match)
                return True
            if effect.kind == "replace" and not strict and self._replace(match, verdict):
                return True
            if self._trace and not (effect.keeps_out or strict or self._policy.soft_budget_spent):
                first = min(self._checker.piece_at(match.start), len(self._transcript) - 1)
                if first >= self._transcript.settled:
                    self._trace.thinned(first, match.entry)
            found = match.as_ban() if effect.writes else match
            if rewind := self._decide(found, strict):
                self._carry_out(rewind, found)
                return True
        if verdict.overlong:
            self.notices.append(
                notices.of_long_match(
                    shown(verdict.overlong.entry, [verdict.overlong.entry.text]),
                    verdict.overlong.entry.origin,
                )
            )
            self._halt(verdict.overlong.as_halt())
            return True
        return False

    def _decide(self, match: Match, strict: bool) -> Rewind | None:
        return self._policy.after_match(match, strict)

    def _carry_out(self, rewind: Rewind, match: Match | None) -> None:
        """Rewinds for a match, or with none, out of a dead end."""
        transcript, position = self._transcript, rewind.position
        if match:
            self._remember(match)
        if self._trace and position < len(transcript):
            self._trace.rewound(position, self._checker, match.entry if match else None)
        if rewind.gives_up:
            self._give_up_at(position, self._why_it_gives_up())
            return
        self.rewinds += 1
        undone, text = len(transcript) - position, self._checker.text
        self._go_back(rewind)
        if match and not match.entry.effect.writes:
            self._evasions.watch(match.entry, text[match.start : match.end], undone)

    def _remember(self, match: Match) -> None:
        """Notes a match that is being taken back, so that it does not come to light another way."""
        matched = self._checker.text[match.start : match.end]
        self._screen.note(match.entry, matched, match.start)
        if match.entry.effect.is_ban and is_secret(match, matched):
            section, _ = self._checker.surroundings(match.start)
            self._excerpts.setdefault(section.state.part, Excerpts()).add(match.entry, matched)

    def _give_up_at(self, position: int, cause: Notice) -> None:
        self.notices.append(cause)
        self._finish("content_filter", position, is_cut=True)
        self._found = self._required.found()

    def _go_back(self, rewind: Rewind) -> None:
        self._transcript.rule_out(rewind.position, rewind.shifts, rewind.also_forbidden)
        self._checker.rollback(rewind.position)
        self._drop(rewind.position)

    def _replace(self, match: Match, verdict: Verdict) -> bool:
        """Goes back to write a match's replacement. Returns False to treat it as banned."""
        transcript, checker = self._transcript, self._checker
        first, last = checker.piece_at(match.start), transcript.proposals[-1]
        is_open = transcript.settled <= first < len(transcript)
        would_stutter = is_open and stutters(checker.text, match)
        if would_stutter and self._choices.probability(first) < _INSISTENT:
            return False
        is_late = len(checker.text) - match.end > RECENT  # it has waited behind a long hold
        keeps_rest = verdict.stop_string or last.is_dictated or is_late
        ending = END if last.is_end else last.owed or (b"" if keeps_rest else None)
        edit = replacing(checker, match, transcript.settled, ending)
        if not (edit and edit.text):
            return False
        self._policy.after_replacement(match, edit.position)
        self._carry_out(Rewind(edit.position), match)
        if is_late:
            edit = with_later_replacements(checker, edit, is_last=verdict.end is not None)
        transcript.dictated = edit.text
        checker.written.begin(edit.position, edit.spans)
        return True

    def _halt(self, match: Match) -> None:
        """Ends the text before a match, with its rule's value."""
        checker, settled = self._checker, self._transcript.settled
        self._remember(match)
        if self._trace:
            self._trace.rewound(max(checker.piece_at(match.start), settled), checker, match.entry)
        halt = halting(checker, match, settled, self._answer)
        self._end = halt.end
        self._drop(halt.kept)
        self._found = self._required.found()
        if halt.has_dropped:
            self.notices.append(notices.HELD_TEXT_DROPPED)
        if halt.value is None:
            self.notices.append(notices.NO_PARTING_WORDS)
        self.finish_reason = "content_filter"
        self.parting_words = halt.value or ""

    def _stop(self, verdict: Verdict, reason: FinishReason, sent: int) -> None:
        """Ends the text where the checker did: at a stop string, or else for `reason`."""
        transcript, checker = self._transcript, self._checker
        kept = len(transcript) - transcript.proposals[-1].is_end
        self._end = end = verdict.end or 0
        is_cut = reason != "stop" or verdict.stop_string is not None
        if verdict.stop_string:  # the tokens that lie wholly in it are not kept
            reason, self.stop_string = "stop", verdict.stop_string
            while kept > sent and checker.boundaries[kept - 1].chars >= end:
                kept -= 1
        missing = self._required.missing(len(transcript))
        self._found = self._required.found()
        self._finish(reason, kept, is_cut=is_cut)
        if (self._end or 0) < end:  # a required phrase may have gone with what was dropped
            missing = self._required.missing(len(transcript))
            self._found = self._required.found()
        if missing:
            self.notices += (notices.of_missing(shown(m, m.phrases[:1]), m.origin) for m in missing)
            self.finish_reason = "content_filter"

    def _finish(self, reason: FinishReason, kept: int, *, is_cut: bool = False) -> None:
        """Ends the text after `kept` tokens. If it `is_cut`, the model would have gone on."""
        checker = self._checker
        settled = self._transcript.settled
        self.finish_reason = reason
        checker.rollback(kept)
        end = checker.last.place.hold if self._end is None else self._end
        safe = checker.safe_end(end, settled) if is_cut else SafeEnd(end, has_dropped=False)
        if safe.has_dropped:
            self.notices.append(notices.HELD_TEXT_DROPPED)
        if safe.end < end or self._runs_into_secret(end):
            self._note_dropped(safe.end)
            kept = end_at(checker, safe.end, settled)
        self._drop(kept)
        self._end = safe.end

    def _runs_into_secret(self, end: int) -> bool:
        """Whether a stop string cut the last token, and its logprob would show a banned rest."""
        text = self._checker.text
        is_split = self.stop_string is not None and len(text) > end
        return is_split and self._screen.cause_to_hide(text, end, None) is not None

    def _note_dropped(self, end: int) -> None:
        """The tokens from a place on go without a rewind, so nothing of them may be shown."""
        checker = self._checker
        if hidden := self._screen.cause_to_hide(checker.text, end, None):
            self._screen.note(hidden, checker.text[end:], end)
        position = max(checker.piece_at(end), self._transcript.settled)
        if self._trace and position < len(self._transcript):
            self._trace.rewound(position, checker, None)

    def _drop(self, position: int) -> None:
        """Forgets the tokens from a position on, in all but the checker."""
        for part in (self._policy, self._evasions, self._required, self._transcript):
            part.rollback(position)
