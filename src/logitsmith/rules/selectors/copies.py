"""`copies` and `copies_of`: runs of words from given texts, or from a chat's messages."""

from collections.abc import Iterator
from typing import Any

from logitsmith.checking.finders.copies import Copies, Source
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.repeats import Repeats
from logitsmith.checking.match import Entry
from logitsmith.errors import RequestError, listed, quote, suggestion
from logitsmith.rules.allowing import ROLES
from logitsmith.rules.options import Option
from logitsmith.rules.rule import PROSE, Rule
from logitsmith.rules.selectors.selector import CharacterLimit, FinderSelector, Remark, list_schema
from logitsmith.vocab.table import is_id

_REPLY = "reply"  # stands among the roles for the reply's own earlier text
_SHORTEST_RUN = 2
_LONGEST_RUN = 24
_MOST_CHECKED = 200  # texts of one rule, for a warning


def _parse_run(given: Any) -> int:
    if not (is_id(given) and _SHORTEST_RUN <= given <= _LONGEST_RUN):
        raise RequestError(
            f"run is from {_SHORTEST_RUN} to {_LONGEST_RUN} words, not {quote(given)}."
        )
    return int(given)


_RUN = Option(
    "run",
    _parse_run,
    {"type": "integer", "minimum": _SHORTEST_RUN, "maximum": _LONGEST_RUN},
    default=6,
    purpose="is the length of a copy",
)


class _CopySelector(FinderSelector):
    """What the two selectors have in common."""

    options = (_RUN,)
    refused_actions = ("replace",)
    why_not_exact = "a copy is never exact. Leave exact out, or use substrings."
    why_not_boosted = "copies cannot be boosted. List the texts under words."
    joins_overlaps = True  # in a long copy, every word begins a run

    def export_loss(self, rule: Rule) -> Remark:
        message = "A bias cannot tell a copy from other uses of its words, so it is left out."
        return Remark("copies", message)

    def why_unmaskable(self, rule: Rule) -> str:
        return "a processor does not look for copies. List the phrases to keep out under words"


class CopiesSelector(_CopySelector):
    name = "copies"
    noun = "copied text"
    character_limit = CharacterLimit("copied", "characters under copies")

    def finder(self, rule: Rule) -> Copies:
        return _index_of(rule, _sources_of(rule))

    def warnings(self, rule: Rule) -> Iterator[Remark]:
        """The texts may be secret, so those that are too short are counted and not quoted."""
        texts = rule.entries("copies")[:_MOST_CHECKED]
        too_short = sum(not _index_of(rule, [Source(text)]).keys for text in texts)
        if too_short:
            cause = "a copy is two words or more. Use words or substrings."
            yield Remark("selects_nothing", f"{too_short} of its texts cannot be copied: {cause}")


class CopiesOfSelector(_CopySelector):
    name = "copies_of"
    noun = "copied role"
    schema = list_schema({"enum": [*ROLES, "developer", _REPLY]})
    stand_in = "copies"

    def check_entries(self, entries: tuple[str, ...]) -> None:
        for role in entries:
            if role not in (*ROLES, "developer", _REPLY):
                advice = f"{suggestion(role, [*ROLES, _REPLY])} For a text, use copies."
                raise RequestError(f"copies_of lists roles, and {quote(role)} is none. {advice}")

    def roles_read(self, rule: Rule) -> set[str]:
        roles = set(rule.entries("copies_of")) - {_REPLY}
        return {"system" if role == "developer" else role for role in roles}

    def finder(self, rule: Rule) -> Copies | None:
        if rule.entries("copies") or not self.roles_read(rule):
            return None  # that selector's index has the messages too, so no copy is found twice
        return _index_of(rule, _sources_of(rule))

    def finders(self, rule: Rule) -> Iterator[Finder]:
        yield from super().finders(rule)
        if _REPLY in rule.entries("copies_of"):
            yield _repeats_of(rule)

    def judges_text_alone(self, rule: Rule) -> bool:
        return _REPLY in rule.entries("copies_of")

    def notes(self, rule: Rule) -> Iterator[str]:
        if roles := [role for role in rule.entries("copies_of") if role != _REPLY]:
            yield f"It protects each chat's messages from {listed(roles)}."
        if self.judges_text_alone(rule):
            where = "" if rule.scope else " in prose, outside the rows of tables"
            yield f"It keeps a reply from repeating itself{where}."


def _repeats_of(rule: Rule) -> Repeats:
    """Code and tables repeat themselves for good reasons, so by default those are left alone."""
    run = rule.option("run", _RUN.default)
    effect = rule.effect if rule.scope else rule.effect._replace(reach=PROSE)
    entry = Entry(f"{run} repeated words", "copies_of", False, effect, rule.origin)
    return Repeats(run, entry, skips_tables=not rule.scope)


def _sources_of(rule: Rule) -> list[Source]:
    sources = [Source(text, "listed") for text in rule.entries("copies")]
    roles = CopiesOfSelector().roles_read(rule)
    for role, text, _ in rule.messages or ():
        if role in roles:
            sources.append(Source(text, "system" if role == "system" else "message"))
    return sources


def _index_of(rule: Rule, sources: list[Source]) -> Copies:
    run = rule.option("run", _RUN.default)
    # The entry shows in warnings and errors, so it must not give a protected text away.
    entry = Entry(f"{run} copied words", "copies", False, rule.effect_of("copies"), rule.origin)
    return Copies(sources, run, entry)
