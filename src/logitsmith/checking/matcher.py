"""The one answer to "does this text break a rule?"."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from logitsmith.checking.allowances import Sparing
from logitsmith.checking.finders import windows
from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.pattern_index import PatternIndex
from logitsmith.checking.finders.phrases import Phrases, index_phrases
from logitsmith.checking.match import Entry, Match, Scan, merge
from logitsmith.checking.questions import NeedAnswers
from logitsmith.pacing import paced


@dataclass(frozen=True, slots=True)
class Matcher:
    """All the finders of some rules. It keeps no state, so replies share it.

    Attributes:
        phrases: The finders of words and substrings.
        patterns: The finders of regexes.
        characters: The bans and biases on characters. They act on logits, so `scan` skips them.
        others: The finders of other selectors, and of characters that are replaced or halt.
        replaces: Whether any entry is replaced.
        sparings: One for each allowance of the phrases and patterns.
        asks: Whether any finder has questions for a user's detector.
    """

    phrases: tuple[Phrases, ...] = ()
    patterns: tuple[PatternIndex, ...] = ()
    characters: CharacterRules = CharacterRules()  # noqa: RUF009 (a tuple)
    others: tuple[Finder, ...] = ()
    replaces: bool = False
    sparings: tuple[Sparing, ...] = ()
    asks: bool = False

    def __bool__(self) -> bool:
        """Whether `scan` has anything to look for."""
        return bool(self.phrases or self.patterns or self.others)

    @property
    def finders(self) -> tuple[Finder, ...]:
        return self.phrases + self.patterns + self.others

    def extended(self, entries: Iterable[tuple[int, Entry]]) -> "Matcher":
        """Returns a matcher for further entries too, each after the number of its rule.

        Only the new ones are indexed, so a word beside a long list costs as much as a word.
        """
        literals = []
        regexes = []
        for number, entry in paced(entries, 1024):
            if entry.is_pattern:
                regexes.append(entry)
            else:
                literals.append((number, entry))
        patterns = [PatternIndex(regexes)] if regexes else []
        phrases = index_phrases(literals, self.phrases)
        return replace(
            self, phrases=(*self.phrases, *phrases), patterns=(*self.patterns, *patterns)
        )

    def scan(self, text: str, start: int = 0) -> Scan:
        """Finds the matches in a growing text. `start` is the last scan's `hold`.

        It runs no user's test. A span whose answer is not known is not reported.
        """
        scan = self.scan_with_questions(text, start)
        if not self.asks:
            return scan
        return Scan(scan.hold, [match for match in scan.matches if not match.question])

    def scan_with_questions(self, text: str, start: int = 0) -> Scan:
        """Like `scan`, but such a span is among the matches, with its `question`."""
        if len(text) > 2 * windows.CONTEXT:
            scans = [windows.scan_in_windows(finder, text, start) for finder in self.finders]
        else:
            scans = [finder.scan(text, start) for finder in self.finders]
        scan = scans[0] if len(scans) == 1 else merge(scans, len(text))
        return self.spared(text, scan) if self.sparings else scan

    def spared(self, text: str, scan: Scan) -> Scan:
        """Returns a scan of the text without the matches that `allow` and `allow_from` spare."""
        if scan.matches:
            for sparing in self.sparings:
                scan = sparing.narrowed(text, scan)
        return scan

    def for_one_text(self) -> "Matcher":
        """Returns the matcher for one growing text, as `Finder.for_one_text` describes."""
        others = tuple(finder.for_one_text() for finder in self.others)
        return self if others == self.others else replace(self, others=others)

    def for_syntax(self) -> "Matcher":
        """Returns the matcher for the raw text of a format such as JSON."""
        others = tuple(finder for finder in self.others if finder.reads_syntax)
        return self if len(others) == len(self.others) else replace(self, others=others)

    def ask_about(self, text: str) -> None:
        """Runs the users' tests on a finished text, so that `scan` knows all. It blocks."""
        if self.asks:
            found = self.scan_with_questions(text).matches
            NeedAnswers([match.question for match in found if match.question]).wait()

    def unfinished(self, text: str, start: int = 0) -> list[Match]:
        """Returns the beginnings of matches that a text ends with, of entries that may not stay."""
        begun = (match for finder in self.finders for match in finder.unfinished(text, start))
        return [match for match in begun if match.entry.effect.keeps_out]

    def banned_in(self, text: str, *, is_whole: bool = True, may_ask: bool = True) -> list[Match]:
        """Returns what may not stay in a finished text: what is banned, replaced or halts.

        Patterns are skipped unless the text `is_whole`, since they may look at its surroundings.
        It blocks for users' tests, unless it is not whole or `may_ask` is false.
        """
        if is_whole and may_ask:
            self.ask_about(text)
        matcher = self if is_whole else replace(self, patterns=())
        kept_out = [match for match in matcher.scan(text).matches if match.entry.effect.keeps_out]
        return kept_out + self.characters.banned_in(text)
