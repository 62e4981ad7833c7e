"""What a row of the table of selectors says. A new one is a subclass of `FinderSelector`."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from itertools import filterfalse
from numbers import Integral
from typing import Any, Literal, NamedTuple

from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.match import Entry
from logitsmith.errors import RequestError, quote
from logitsmith.pacing import paced
from logitsmith.rules.options import Option
from logitsmith.rules.rule import Rule
from logitsmith.text import characters

SelectorKind = Literal["token", "character", "phrase"]
Schema = Mapping[str, Any]

_CHECKED_AT_ONCE = 10_000  # entries
_ADVICE_ON_FUNCTIONS = " For a rule in Python, give a Detector under detect."


def list_schema(items: Schema) -> Schema:
    """Returns the JSON Schema of a list of entries."""
    return {"type": "array", "items": items}


class Remark(NamedTuple):
    """A warning about a rule, or something that an export loses of it."""

    code: str
    message: str


class CharacterLimit(NamedTuple):
    """The server's limit on all the characters that one request gives under a selector."""

    name: str  # a field of `Limits`
    counted: str  # what the error calls them


class Selector:
    """A field of a rule that says what the rule acts on.

    Attributes:
        name: The field's name.
        kind: What it selects. Each action takes some of the kinds.
        noun: What the summary of a file calls one of its entries.
        schema: The field's JSON Schema, or None if JSON cannot hold it.
        options: The fields that may stand beside it, apart from `exact` and `scope`.
        longest: The most characters in one entry, if there is such a number.
        refused_actions: Actions that do not take it, though they take its kind.
        why_not_exact: The error for `exact`, if that means nothing to it.
        why_not_boosted: The error for a bias towards it, if it cannot have one.
        is_costly: Whether a rule with it counts towards the server's limit `patterns`.
        joins_overlaps: Whether `violations` reports matches that overlap as one.
    """

    name: str
    kind: SelectorKind
    noun: str
    schema: Schema | None = list_schema({"type": "string"})
    options: tuple[Option, ...] = ()
    longest: int | None = None
    refused_actions: tuple[str, ...] = ()
    why_not_exact: str | None = None
    why_not_boosted: str | None = None
    is_costly = False
    joins_overlaps = False

    def parse(self, given: Any) -> Any:
        """Validates what a rule gives under this name, and returns the entries."""
        entries = self.as_tuple(given)
        self._check_texts(entries)
        self.check_entries(entries)
        return entries

    def check_entries(self, entries: tuple[str, ...]) -> None:
        """Raises `RequestError` for a text that is no entry of this selector."""

    def as_json(self, entries: tuple[Any, ...]) -> list[Any]:
        """Returns what `parse` reads back as these entries."""
        return list(entries)

    def patterns_in(self, entries: Collection[Any]) -> int:
        """Counts the regexes in some unchecked entries, for the server's limit `regexes`."""
        return 0

    def export_loss(self, rule: Rule) -> Remark | None:
        """Returns what to report, if a fixed bias on tokens has to leave the selector out."""
        return None

    def why_unmaskable(self, rule: Rule) -> str | None:
        """Returns the cause and a fix, if a processor in another engine must refuse it."""
        return None

    def as_tuple(self, given: Any) -> tuple[Any, ...]:
        """Returns the unchecked entries. A single one may be given without a list."""
        if isinstance(given, list | tuple):
            return tuple(given)
        if isinstance(given, str | Integral):
            return () if given == "" else (given,)
        if isinstance(given, Mapping | bytes) or not isinstance(given, Iterable):
            advice = _ADVICE_ON_FUNCTIONS if callable(given) else ""
            raise RequestError(f"{self.name} must be a list, not {quote(given)}.{advice}")
        return tuple(given)

    def blank_entry_error(self, entry: str) -> RequestError:
        return RequestError(f"{self.name} has a blank entry, {quote(entry)}. Remove it.")

    def _check_texts(self, entries: tuple[Any, ...]) -> None:
        name = self.name
        longest = self.longest
        if _are_plainly_fine(entries, longest):
            return
        for entry in paced(entries, 1024):
            if not isinstance(entry, str):
                advice = _ADVICE_ON_FUNCTIONS if callable(entry) else " Token ids go in ids."
                raise RequestError(f"{name} holds strings, not {quote(entry)}.{advice}")
            if not entry:
                raise self.blank_entry_error(entry)
            if longest and len(entry) > longest:
                raise RequestError(
                    f"{name} has an entry of {len(entry):,} characters, and the most is "
                    f"{longest:,}. Give each phrase on its own."
                )
            if not entry.isascii() and characters.NOT_TEXT.search(entry):
                cause = "with a lone surrogate or a pile of accents"
                raise RequestError(f"{name} has {quote(entry)}, {cause}. Remove it.")


def _are_plainly_fine(entries: tuple[Any, ...], longest: int | None) -> bool:
    """Checks a list of usual size in a few calls. Front ends send theirs with every request."""
    if len(entries) > _CHECKED_AT_ONCE or set(map(type, entries)) != {str} or not all(entries):
        return False
    if longest and max(map(len, entries)) > longest:
        return False
    return not characters.NOT_TEXT.search("\n".join(filterfalse(str.isascii, entries)))


class FinderSelector(Selector, ABC):
    """A selector that finds text with a `Finder` of its own.

    A subclass needs only `name`, `noun` and `finder`. It can then be banned, replaced, halted at
    and biased against, on every backend. Processors refuse it, and exports report it as a loss.

    Attributes:
        character_limit: A further limit of the server's, if it has one.
        stand_in: For one that reads a chat's messages, the selector that takes such texts as its
            entries. Errors point to it where there is no chat.
    """

    kind: SelectorKind = "phrase"
    why_not_boosted = "it has no spelling to boost. List the texts under words."
    is_costly = True  # each rule's finder runs at every token
    character_limit: CharacterLimit | None = None
    stand_in = "substrings"

    @abstractmethod
    def finder(self, rule: Rule) -> Finder | None:
        """Returns what looks for `rule.entries(self.name)`, or None if another selector's does.

        This is called a few times for each request, so an index that is costly needs a cache.
        """

    def finders(self, rule: Rule) -> Iterable[Finder]:
        """Returns all of them, for a selector that can have several."""
        finder = self.finder(rule)
        return () if finder is None else (finder,)

    def has_tests(self, rule: Rule) -> bool:
        """Whether a finder calls a user's function. That may be slow, and gets the whole chat."""
        return False

    def entry_for(self, rule: Rule, text: str) -> Entry:
        """Returns the entry for a finder's matches. Warnings and `violations` show its text."""
        return Entry(text, self.name, rule.exact, rule.effect_of(self.name), rule.origin)

    def roles_read(self, rule: Rule) -> Collection[str]:
        """Returns the roles whose messages the finder needs. It gets them in `rule.messages`."""
        return ()

    def judges_text_alone(self, rule: Rule) -> bool:
        """Whether a text can break the rule where there is no chat."""
        return not self.roles_read(rule)

    def warnings(self, rule: Rule) -> Iterable[Remark]:
        """Returns the ways in which the rule does less than it says, for replies and `explain`."""
        return ()

    def notes(self, rule: Rule) -> Iterable[str]:
        """Returns what else `explain` says about the rule."""
        return ()

    def export_loss(self, rule: Rule) -> Remark | None:
        return Remark(self.name, f"A bias cannot look for {self.name}, so that is left out.")

    def why_unmaskable(self, rule: Rule) -> str | None:
        return (
            f"a processor does not look for {self.name}. List the phrases to keep out under words"
        )
