"""Acts on a match: goes back for a ban, writes a replacement, or ends the text at a halt."""

from abc import ABC, abstractmethod
from collections.abc import Iterable

from logitsmith.decoding import notices
from logitsmith.decoding.checker import Checker, Verdict
from logitsmith.decoding.choices import Choices
from logitsmith.decoding.edits import halting, replacing, stutters
from logitsmith.decoding.evasions import Evasions
from logitsmith.decoding.progress import Progress, Sought
from logitsmith.decoding.reply import FinishReason
from logitsmith.decoding.rewind import Rewind, RewindPolicy
from logitsmith.decoding.trace import Trace
from logitsmith.decoding.transcript import END, Transcript
from logitsmith.errors import Notice
from logitsmith.matching.match import Match
from logitsmith.matching.matcher import Matcher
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
        self._end: int | None = None  # of the text, once that is known

    @abstractmethod
    def _why_it_gives_up(self) -> Notice: ...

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
        return False

    def _decide(self, match: Match, strict: bool) -> Rewind | None:
        return self._policy.after_match(match, strict)

    def _carry_out(self, rewind: Rewind, match: Match | None) -> None:
        """Rewinds for a match, or with none, out of a dead end."""
        transcript, position = self._transcript, rewind.position
        if self._trace and position < len(transcript):
            self._trace.rewound(position, self._checker, match.entry if match else None)
        if rewind.gives_up:
            self.notices.append(self._why_it_gives_up())
            self._finish("content_filter", position)
            self._found = self._required.found()
            return
        self.rewinds += 1
        undone, text = len(transcript) - position, self._checker.text
        self._go_back(rewind)
        if match and not match.entry.effect.writes:
            self._evasions.watch(match.entry, text[match.start : match.end], undone)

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
        keeps_rest = verdict.stop_string or last.is_dictated
        ending = END if last.is_end else last.owed or (b"" if keeps_rest else None)
        edit = replacing(checker, match, transcript.settled, ending)
        if not (edit and edit.text):
            return False
        self._carry_out(Rewind(edit.position), match)
        transcript.dictated = edit.text
        checker.written.begin(edit.position, edit.spans)
        return True

    def _halt(self, match: Match) -> None:
        """Ends the text before a match, with its rule's value."""
        checker, settled = self._checker, self._transcript.settled
        if self._trace:
            self._trace.rewound(max(checker.piece_at(match.start), settled), checker, match.entry)
        kept, self._end, value = halting(checker, match, settled, self._answer)
        self._drop(kept)
        self._found = self._required.found()
        self.notices += [notices.NO_PARTING_WORDS] * (value is None)
        self.finish_reason, self.parting_words = "content_filter", value or ""

    def _stop(self, verdict: Verdict, reason: FinishReason, sent: int) -> None:
        """Ends the text where the checker did: at a stop string, or else for `reason`."""
        transcript, checker = self._transcript, self._checker
        kept = len(transcript) - transcript.proposals[-1].is_end
        self._end = end = verdict.end or 0
        if verdict.stop_string:  # the tokens that lie wholly in it are not kept
            reason, self.stop_string = "stop", verdict.stop_string
            while kept > sent and checker.boundaries[kept - 1].chars >= end:
                kept -= 1
        missing, self._found = self._required.missing(len(transcript)), self._required.found()
        self.notices += [notices.of_missing(one.phrases[0], one.origin) for one in missing]
        self._finish("content_filter" if missing else reason, kept)

    def _finish(self, reason: FinishReason, kept: int) -> None:
        self.finish_reason = reason
        self._checker.rollback(kept)
        self._drop(kept)
        self._end = self._checker.last.place.hold if self._end is None else self._end

    def _drop(self, position: int) -> None:
        """Forgets the tokens from a position on, in all but the checker."""
        for part in (self._policy, self._evasions, self._required, self._transcript):
            part.rollback(position)
