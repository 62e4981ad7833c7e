"""The one answer to "does this text break a rule?"."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from logitsmith.checking.finders.character_rules import CharacterRules
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.pattern_index import PatternIndex
from logitsmith.checking.finders.phrases import Phrases, index_phrases
from logitsmith.checking.match import Entry, Match, Scan, merge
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
    """

    phrases: tuple[Phrases, ...] = ()
    patterns: tuple[PatternIndex, ...] = ()
    characters: CharacterRules = CharacterRules()  # noqa: RUF009 (a tuple)
    others: tuple[Finder, ...] = ()
    replaces: bool = False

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
        """Finds the matches in a growing text. `start` is the last scan's `hold`."""
        scans = [finder.scan(text, start) for finder in self.finders]
        return scans[0] if len(scans) == 1 else merge(scans, len(text))

    def unfinished(self, text: str, start: int = 0) -> list[Match]:
        """Returns the beginnings of matches that a text ends with, of entries that may not stay."""
        begun = (match for finder in self.finders for match in finder.unfinished(text, start))
        return [match for match in begun if match.entry.effect.keeps_out]

    def banned_in(self, text: str, *, is_whole: bool = True) -> list[Match]:
        """Returns what may not stay in a finished text: what is banned, replaced or halts.

        Patterns are skipped unless the text `is_whole`, since they may look at its surroundings.
        """
        matcher = self if is_whole else replace(self, patterns=())
        kept_out = [match for match in matcher.scan(text).matches if match.entry.effect.keeps_out]
        return kept_out + self.characters.banned_in(text)
