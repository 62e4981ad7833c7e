"""How much one request may ask for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any

from logitsmith.checking.match import DEFAULT_HELD
from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.rules.rule import SELECTORS, Rule
from logitsmith.rules.shorthands import RULE_FIELDS


@dataclass(frozen=True, slots=True)
class Limits:
    """`docs/server.md` says what each one counts."""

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
        if amount > (most := getattr(self, limit)):
            raise RequestError(
                f"{param or 'The body'}: {amount:,} {what} is over the limit of {most:,}. "
                f"Send fewer, or start the server with --limit {limit}={amount}.",
                param=param,
                code="limit_exceeded",
            )

    def check_rules(self, given: Mapping[str, Any]) -> None:
        """Checks the sizes of the rule fields before they are parsed, which already costs time."""
        listing = given.get("rules")
        rules = [r for r in listing if isinstance(r, dict)] if isinstance(listing, list) else []
        self.check("rules", len(rules), "rules", "rules")
        sizes = {name: _size(given.get(name)) for name in RULE_FIELDS}
        if isinstance(ids := given.get("custom_token_bans"), str):
            sizes["custom_token_bans"] = ids.count(",") + 1
        if isinstance(sequences := given.get("bad_words_ids"), list):
            sizes["bad_words_ids"] = sum(map(_size, sequences))
        sizes["rules"] = sum(_size(v) for r in rules for k, v in r.items() if k in SELECTORS)
        sizes["rules"] += sum(_characters(rule.get("chars")) for rule in rules)
        self.check("entries", sum(sizes.values()), max(sizes, key=sizes.__getitem__), "entries")
        regexes = sum(_size(rule.get("regex")) for rule in rules)
        param = "rules" if regexes > sizes["banned_regex"] else "banned_regex"
        self.check("regexes", regexes + sizes["banned_regex"], param, "regexes")
        patterns = sum(_size(rule.get("token_regex")) for rule in rules)
        patterns += sum(not {"copies", "copies_of", "forms"}.isdisjoint(rule) for rule in rules)
        patterns += sum(_size(rule.get("classes")) or bool(rule.get("chars")) for rule in rules)
        self.check("patterns", patterns, "rules", "token patterns, classes and other costly rules")

    def check_parsed(self, rules: tuple[Rule, ...]) -> None:
        """Checks what must be tokenized, which costs a hundred times as much as a banned phrase."""
        for_pieces = ((rule, len(rule.pieces)) for rule in rules if rule.pieces)
        boosts = ((r, len(r.words) + len(r.substrings)) for r in rules if r.shift > 0)
        self.check("required", sum(map(Rule.requires, rules)), "rules", "require rules")
        copied = sum(len(text) for rule in rules for text in rule.copies)
        self.check("copied", copied, "rules", "characters under copies")
        total = 0
        for rule, count in chain(for_pieces, boosts):
            self.check("spelt", total := total + count, rule.origin, "boosted phrases and pieces")


def _characters(chars: object) -> int:
    texts = chars if isinstance(chars, list) else [chars]
    return sum(len(text) for text in texts if isinstance(text, str))


def _size(value: object) -> int:
    return len(value) if isinstance(value, list | dict) else int(bool(value))
