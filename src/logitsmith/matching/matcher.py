"""Everything in a set of rules that is judged on the text. It needs no vocabulary."""

import math
from collections.abc import Iterator

from logitsmith.cache import Cache
from logitsmith.matching import characters, folding
from logitsmith.matching.match import Entry, Scan, merge
from logitsmith.matching.patterns import PATTERN_BYTES, pattern_for
from logitsmith.matching.phrases import Phrases
from logitsmith.pacing import paced
from logitsmith.rules.rule import Rule, footprint

_CACHE = Cache(128 << 20)


class Matcher:
    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self.identity = object()  # for cache keys, which must not keep the matcher alive
        literals: dict[bool, list[tuple[int, Entry]]] = {False: [], True: []}
        regexes = []
        for number, rule in enumerate(rules):
            for entry in paced(entries_of(rule), 1024):
                if entry.selector == "regex":
                    regexes.append(entry)
                else:
                    literals[entry.exact].append((number, entry))
        self.patterns = [(pattern_for(entry.text), entry) for entry in paced(regexes)]
        self.phrases = [Phrases(group, exact=exact) for exact, group in literals.items() if group]
        self.has_soft = bool(self) and any(rule.action != "ban" for rule in rules)
        self.size = 3 * footprint(rules) + PATTERN_BYTES * len(self.patterns)

    def __bool__(self) -> bool:
        return bool(self.phrases or self.patterns)

    def scan(self, text: str, start: int = 0) -> Scan:
        scans = [phrases.scan(text, start) for phrases in self.phrases]
        scans += [pattern.scan(text, start, entry) for pattern, entry in self.patterns]
        return scans[0] if len(scans) == 1 else merge(scans, len(text))


def matcher_for(rules: tuple[Rule, ...]) -> Matcher:
    """Cached apart from the token rules, so a big list is not indexed again for each bias."""
    relevant = tuple(rule for rule in rules if (rule.on_phrases or rule.chars) and rule.shift < 0)
    return _CACHE.get(relevant, lambda: Matcher(relevant), lambda matcher: matcher.size)


def entries_of(rule: Rule) -> Iterator[Entry]:
    keep = math.exp(rule.shift)
    for selector, texts in (("words", rule.words), ("substrings", rule.substrings)):
        for text in texts:
            # Folded, a ban on a blank line would forbid every space.
            yield Entry(text, selector, rule.exact or folding.is_blank(text), keep)
    if rule.chars:
        for sequence in characters.sequences(rule.chars):
            yield Entry(sequence, "chars", True, keep)
    for pattern in dict.fromkeys(rule.regex):
        yield Entry(pattern, "regex", True, keep)
