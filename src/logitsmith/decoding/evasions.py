"""After a rewind the model may try the word again in disguise: "ofParis", "Shakespeares"."""

from collections.abc import Iterator

from logitsmith.decoding.transcript import Draft, Guard
from logitsmith.matching.match import Entry, Match, Scan
from logitsmith.matching.phrases import Phrases
from logitsmith.vocab.table import TokenTable

_GUARDED_TOKENS = 8
_LONG_NAME = 8  # letters; the stem of a shorter one belongs to many other words


def post(draft: Draft, entry: Entry, matched: str, undone: int, vocabulary: TokenTable) -> None:
    """At the place that a rewind of `undone` tokens has just returned to."""
    here, place = draft.here, len(draft.tokens)
    if entry.selector == "regex" and r"\b" in entry.text and matched.strip():
        entry = Entry(matched, "words", exact=True, keep=entry.keep)
    if entry.selector == "words":
        last = place + undone + _GUARDED_TOKENS
        earlier = next((guard for guard in here.guards if guard.entry == entry), None)
        guard = earlier or Guard(entry, _disguises(entry, matched, draft, vocabulary), place, last)
        others = [other for other in here.guards if other is not earlier]
        here.guards = (*others, guard._replace(last=last))


def scans(draft: Draft, text: str) -> Iterator[Scan]:
    start = max(draft.places[-2].scan_from, draft.places[draft.floor].chars)
    for entry, phrases, first, last in draft.here.guards:
        edges = {place.chars for place in draft.places[first : last + 1]}
        hold, matches = phrases.scan(text, start, edges)
        kept = (m for m in matches if m.entry.selector == "words" or not _is_known(draft, m))
        yield Scan(hold, [match._replace(entry=entry) for match in kept])


def _disguises(entry: Entry, matched: str, draft: Draft, vocabulary: TokenTable) -> Phrases:
    """The entry, and for a name its near misses at either end."""
    text, words, entries = entry.text.strip(), matched.split() or [""], [entry]
    follows_word = draft.text.rstrip(" ,")[-1:].isalpha()
    if _is_long_name(words[-1], follows_word or len(words) > 1, vocabulary):
        entries.append(Entry(text[:-2], "substrings", entry.exact))
        entries.append(Entry(f"{text}s", "words", entry.exact))  # it may even be a token
    if _is_long_name(words[0], follows_word, vocabulary):
        entries.append(Entry(text[2:], "substrings", entry.exact))
    return Phrases([(0, one) for one in entries], exact=entry.exact)


def _is_long_name(word: str, in_sentence: bool, vocabulary: TokenTable) -> bool:
    """As the model wrote it. In lower case a name has no token, or a rarer one with a higher id.

    So has "Unfortunately", but that only begins sentences.
    """
    if len(word) < _LONG_NAME or not word.isalpha() or not word[0].isupper():
        return False
    lower, written = (vocabulary.ids_of(f" {text}".encode()) for text in (word.lower(), word))
    return not lower or (in_sentence and bool(written) and written < lower)


def _is_known(draft: Draft, match: Match) -> bool:
    """A word that is one token is no misspelling: " Australian" beside "Australia"."""
    place = draft.place_of(match.start)
    begins_word = draft.text[draft.places[place].chars] == " "
    return begins_word and draft.place_of(match.end - 1) == place
