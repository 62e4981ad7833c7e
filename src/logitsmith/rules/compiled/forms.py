"""Adds their inflections to the words of a rule with `forms`. simplemma has the tables."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from threading import Semaphore
from typing import NamedTuple

from logitsmith.errors import ModelError, RequestError, blame, needs_extra, quote
from logitsmith.pacing import paced, turn_of
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.text import folding

_MOST_CHARACTERS = 5_000_000  # in the forms of one rule
_FORMS = attrgetter("forms")
_LOADING = Semaphore(1)  # a large language takes hundreds of megabytes while it is read


class _Language(NamedTuple):
    lemmas: Mapping[str, str]  # each form's dictionary word
    forms: dict[str, str]  # each dictionary word's forms, one a line


def with_forms(rules: RuleSet) -> RuleSet:
    """Returns the rules with the forms among their words. Doing so twice changes nothing."""
    return rules.changed(_expanded) if rules.has(_FORMS) else rules


def _expanded(rule: Rule) -> Rule:
    if not rule.forms or rule.written:
        return rule
    with blame(rule.origin):
        with turn_of(_LOADING):
            language = _load(rule.forms)
        phrases = dict.fromkeys(rule.words)
        room = _MOST_CHARACTERS
        for phrase in paced(rule.words, 16):
            for form in _inflected(phrase, language, rule.exact):
                phrases[form] = None
                room -= len(form)
                if room < 0:
                    raise RequestError(
                        f"the forms of its words pass {_MOST_CHARACTERS:,} characters. Use forms "
                        "for fewer words and shorter phrases."
                    )
    return rule._replace(words=tuple(phrases), written=rule.words)


def _inflected(phrase: str, language: _Language, exact: bool) -> Iterator[str]:
    """Yields the phrase with one word at a time in another form: "logs in", "logged in"."""
    for found in folding.WORDS.finditer(phrase):
        word = found[0]
        cases = [word] if exact else dict.fromkeys((word, word.lower(), word.capitalize()))
        # "saw" is a form of "see", and has forms of its own.
        lemmas = dict.fromkeys(w for case in cases for w in (case, language.lemmas.get(case, case)))
        for form in "".join(language.forms.get(lemma, "") for lemma in lemmas).split("\n"):
            if form and (exact or form.lower() != word.lower()):
                yield phrase[: found.start()] + form + phrase[found.end() :]


@lru_cache(maxsize=4)
def _load(code: str) -> _Language:
    try:
        with needs_extra("forms", "forms"):
            from simplemma.strategies import dictionaries
    except ModelError as error:
        raise RequestError(str(error)) from error
    try:
        table = dictionaries.DefaultDictionaryFactory(0).get_dictionary(code)
    except ValueError:
        known = ", ".join(sorted(dictionaries.dictionary_factory.SUPPORTED_LANGUAGES))
        raise RequestError(f"there are no forms for {quote(code)}. Choose from {known}.") from None
    forms: dict[str, str] = defaultdict(str)
    for form, lemma in table.items():
        forms[lemma] += f"{form}\n"
    # The streamed table is too slow to invert, but a small fraction of the size to keep.
    return _Language(dictionaries.StreamDictionaryFactory(0).get_dictionary(code), dict(forms))
