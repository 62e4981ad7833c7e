"""How much one request may ask for."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import chain
from operator import attrgetter
from typing import Any

from logitsmith.checking.match import DEFAULT_HELD
from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.rules.actions.table import ACTIONS, all_options, is_goal
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.selector import CharacterLimit
from logitsmith.rules.selectors.table import SELECTORS, finder_selectors_of
from logitsmith.rules.shorthands import RULE_FIELDS


@dataclass(frozen=True, slots=True)
class Limits:
    """`docs/servers/server.md` says what each one counts."""

    body_bytes: int = 16 << 20
    json_depth: int = 64
    entries: int = 1_000_000
    rules: int = 65_536
    patterns: int = 64
    regexes: int = 4096
    spelt: int = 10_000
    required: int = 64
    copied: int = 4 << 20
    held: int = DEFAULT_HELD
    explained: int = 1000
    pasted: int = 100_000
    choices: int = 128
    options: int = 1024
    stops: int = 1024
    tools: int = 512
    grammar_bytes: int = 1 << 20
    logprobs: int = 1_000_000
    queue: int = 128
    upstream_tokens: int = 131_072
    upstream_requests: int = 2048

    @staticmethod
    def parse(settings: Iterable[str]) -> "Limits":
        """Returns the defaults, changed by the NAME=NUMBER texts of `--limit`."""
        names = [field.name for field in fields(Limits)]
        chosen = {}
        for setting in settings:
            name, _, number = setting.partition("=")
            if name not in names:
                raise RequestError(f"There is no limit {quote(name)}. {suggestion(name, names)}")
            if not (number.isascii() and number.isdigit()):
                raise RequestError(f"Give a limit as {name}=NUMBER, not {quote(setting)}.")
            chosen[name] = int(number)
        return Limits(**chosen)

    def check(self, limit: str, amount: int, param: str | None, what: str) -> None:
        """Refuses an `amount` of `what`, in the field `param`, if it is over the named limit."""
        most = getattr(self, limit)
        if amount > most:
            raise RequestError(
                f"{param or 'The body'}: {amount:,} {what} is over the limit of {most:,}. "
                f"Send fewer, or start the server with --limit {limit}={amount}.",
                param=param,
                code="limit_exceeded",
            )

    def check_rules(self, given: Mapping[str, Any]) -> None:
        """Checks the sizes of the rule fields before they are parsed, which already costs time."""
        listing = given.get("rules")
        if not isinstance(listing, list):
            listing = []
        rules = [rule for rule in listing if isinstance(rule, dict)]
        self.check("rules", len(rules), "rules", "rules")

        entries = _entries_by_field(given, rules)
        largest = max(entries, key=entries.__getitem__)
        self.check("entries", sum(entries.values()), largest, "entries")

        regexes = sum(map(_count_patterns, rules))
        param = "rules" if regexes > entries["banned_regex"] else "banned_regex"
        self.check("regexes", regexes + entries["banned_regex"], param, "regexes")

        what = "token patterns, classes and other costly rules"
        self.check("patterns", _count_costly(rules), "rules", what)

    def check_parsed(self, rules: tuple[Rule, ...]) -> None:
        """Checks the sizes that only parsed rules show, before they are compiled."""
        goal_actions = ", ".join(name for name, action in ACTIONS.items() if action.goal)
        self.check("required", sum(map(is_goal, rules)), "rules", f"{goal_actions} rules")
        characters = Counter[CharacterLimit]()
        for rule in filter(attrgetter("selections"), rules):
            for selector in finder_selectors_of(rule):
                if limit := selector.character_limit:
                    characters[limit] += sum(map(len, rule.entries(selector.name)))
        for limit, count in characters.items():
            self.check(limit.name, count, "rules", limit.counted)
        allowed = (text for rule in rules if rule.options for text in rule.option("allow", ()))
        self.check("copied", sum(map(len, allowed)), "rules", "characters under allow")
        self._check_spelt(rules)

    def _check_spelt(self, rules: tuple[Rule, ...]) -> None:
        """Checks what must be tokenized, which costs a hundred times as much as a banned phrase."""
        for_pieces = ((rule, len(rule.pieces)) for rule in rules if rule.pieces)
        boosts = ((r, len(r.words) + len(r.substrings)) for r in rules if r.shift > 0)
        total = 0
        for rule, count in chain(for_pieces, boosts):
            total += count
            self.check("spelt", total, rule.origin, "boosted phrases and pieces")


def _entries_by_field(given: Mapping[str, Any], rules: list[dict[str, Any]]) -> dict[str, int]:
    """Counts the entries in each of a request's rule fields. `rules` are the objects in one."""
    counts = {name: _size(given.get(name)) for name in RULE_FIELDS}
    ids = given.get("custom_token_bans")
    if isinstance(ids, str):
        counts["custom_token_bans"] = ids.count(",") + 1
    sequences = given.get("bad_words_ids")
    if isinstance(sequences, list):
        counts["bad_words_ids"] = sum(map(_size, sequences))
    counts["rules"] = 0
    for rule in rules:
        counts["rules"] += sum(_size(rule[name]) for name in rule if name in SELECTORS)
        counts["rules"] += _characters(rule.get("chars")) + _size(rule.get("allow"))
    return counts


def _count_patterns(rule: dict[str, Any]) -> int:
    count = 0
    for name, given in rule.items():
        if given and name in SELECTORS:
            count += SELECTORS[name].patterns_in(given if isinstance(given, list) else [given])
    return count


def _count_costly(rules: list[dict[str, Any]]) -> int:
    """Counts what needs a pass over the vocabulary or Unicode, or an index of its own."""
    costly_fields = {name for name, selector in SELECTORS.items() if selector.is_costly}
    costly_fields |= {name for name, option in all_options().items() if option.is_costly}
    count = 0
    for rule in rules:
        count += _size(rule.get("token_regex"))
        if rule.get("classes"):
            count += _size(rule["classes"])
        elif rule.get("chars"):
            count += 1
        if not costly_fields.isdisjoint(rule):
            count += 1
    return count


def _characters(chars: object) -> int:
    texts = chars if isinstance(chars, list) else [chars]
    return sum(len(text) for text in texts if isinstance(text, str))


def _size(value: object) -> int:
    return len(value) if isinstance(value, list | dict) else int(bool(value))
