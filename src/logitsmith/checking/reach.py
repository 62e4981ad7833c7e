"""Decides which of a section's matches count, by where they stand."""

from logitsmith.api.parts import Part
from logitsmith.checking.copying import copy_in, could_bend_copy, with_whole_words
from logitsmith.checking.editing.fitting import spans_blocks, stands_in_its_value
from logitsmith.checking.match import Match, Scan
from logitsmith.checking.sources import NO_SOURCES, Sources
from logitsmith.checking.views.regions import Regions
from logitsmith.checking.views.view import View


class Reaches:
    """Drops the matches that their rule does not reach, and marks those that are being copied.

    Attributes:
        regions: Where the section's spans stand.
        has_left_any: Whether it has dropped a match of a rule that is for prose by default.
    """

    def __init__(
        self, part: Part | None, view: View | None = None, sources: Sources = NO_SOURCES
    ) -> None:
        self.regions = Regions(part, view)
        self.has_left_any = False
        self._part = part
        # A miscopy in a thought breaks nothing.
        self._sources = NO_SOURCES if part == "reasoning" else sources

    def narrowed(self, text: str, scan: Scan) -> Scan:
        """Returns a scan of the text, which also holds each match whose place is undecided.

        A match over which such a one would have precedence waits with it.
        """
        undecided = []
        matches = []
        for match in scan.matches:
            is_reached, is_decided = self.reaches(text, match)
            if is_reached and self._may_be_copied(text, match):
                match, is_settled = self._marked(text, match)
                is_decided = is_decided and is_settled
            if not is_decided:
                undecided.append(match)
            if is_reached:
                matches.append(match if is_decided else match._replace(certain=False))
        if not undecided:
            return Scan(scan.hold, matches)
        hold = min(scan.hold, *(match.start for match in undecided))
        for number, match in enumerate(matches):
            if match.certain and any(_comes_before(other, match) for other in undecided):
                matches[number] = match._replace(certain=False)
                hold = min(hold, match.start)
        return Scan(hold, matches)

    def reaches(self, text: str, match: Match) -> tuple[bool, bool]:
        """Returns whether its rule covers a match if the text ends here, and if that is final.

        Part of a match is enough to keep it out. But a rewording must not touch what is no prose.
        """
        effect = match.entry.effect
        reach = effect.reach
        if reach is None or self._part in reach.regions:
            return True, True
        if effect.rewords and spans_blocks(text, match):
            return False, True
        regions, is_decided, _ = self.regions.setting_of(text, match.start, match.end)
        if effect.rewords:
            is_reached = regions <= reach.regions
        else:
            is_reached = not regions.isdisjoint(reach.regions)
        self.has_left_any |= reach.warns and not is_reached
        if is_reached and effect.rewords:
            is_right = stands_in_its_value(text, match)
            return not is_right, is_decided and is_right is not None
        return is_reached, is_decided

    def _may_be_copied(self, text: str, match: Match) -> bool:
        """Rules most matches out quickly. Escapes could hide one from this search."""
        if not (could_bend_copy(match.entry) and self._sources.text):
            return False
        word = with_whole_words(text, match.start, match.end)
        return "\\" in word or word.strip() in self._sources.text

    def _marked(self, text: str, match: Match) -> tuple[Match, bool]:
        """Returns the match as a copy or not, and whether that is final."""
        setting = self.regions.setting_of(text, match.start, match.end)
        line = setting.line()
        if line is None:
            return match, setting.is_decided
        copy = copy_in(line, self._sources)
        return match._replace(is_copied=copy.is_copy), setting.is_decided and copy.is_decided


def _comes_before(first: Match, second: Match) -> bool:
    """Whether two matches overlap, and the rule of the first has precedence."""
    overlaps = first.start < second.end and second.start < first.end
    return overlaps and first.entry.effect.precedence < second.entry.effect.precedence
