"""`Rules` and `CompiledRules`: the public face of this layer."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Never, TypedDict, Unpack

from logitsmith import hub
from logitsmith.errors import RequestError, quote
from logitsmith.rules.compiled.constraints import Controls, compile_rules
from logitsmith.rules.lists import files
from logitsmith.rules.reports.explain import Explanation, explain
from logitsmith.rules.reports.export import Export, export
from logitsmith.rules.rule import Rule, parse_rule, parse_rules, to_json
from logitsmith.rules.violations import Violation, violations
from logitsmith.vocab.table import Token
from logitsmith.vocab.vocabulary import Vocabulary, table_of

Value = float | Callable[[Token], float]

_SHOWN = 6  # rules, in a repr


class Selectors(TypedDict, total=False):
    ids: Iterable[int]
    tokens: Iterable[str]
    pieces: Iterable[str]
    token_regex: Iterable[str]
    where: Callable[[Token], object]
    chars: Iterable[str]
    classes: Iterable[str]
    words: Iterable[str]
    substrings: Iterable[str]
    regex: Iterable[str]
    exact: bool


class Rules:
    """An immutable list of rules, for any model. Each method returns a longer list."""

    __slots__ = ("_rules",)

    def __init__(self, rules: "Sequence[Mapping[str, Any]] | Rules" = ()) -> None:
        """`rules` is the JSON form, as in a request."""
        self._rules: tuple[Rule, ...] = (
            rules._rules if isinstance(rules, Rules) else parse_rules(rules)
        )

    def ban(self, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """What is selected never appears."""
        return self._with("ban", None, unnamed, selectors)

    def only(self, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Everything else is banned, except the end tokens."""
        return self._with("only", None, unnamed, selectors)

    def add(self, value: Value, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds `value`, from -100 to 100, to the logits."""
        return self._with("add", value, unnamed, selectors)

    def scale(self, value: Value, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Multiplies the odds by `value`."""
        return self._with("scale", value, unnamed, selectors)

    def set(self, value: Value, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Replaces the tokens' logits with `value`."""
        return self._with("set", value, unnamed, selectors)

    @staticmethod
    def load(path: hub.Source, format: str | None = None) -> "Rules":
        """Reads a file written by `save`, or a list, whose format its content tells if not given.

        How the file was read goes to the "logitsmith" logger.
        """
        return Rules._of(files.read(_as_path(path), format))

    def save(self, path: hub.Source) -> None:
        lines = ",\n".join(f"  {json.dumps(r, ensure_ascii=False)}" for r in to_json(self._rules))
        text = f'{{"version": {files.VERSION}, "rules": [\n{lines}\n]}}\n'
        # Unescaped, these two would read as signs of a broken encoding.
        text = text.replace("\ufeff", "\\ufeff").replace("\ufffd", "\\ufffd")
        try:
            with hub.atomic(_as_path(path)) as draft:
                draft.write_text(text, encoding="utf-8")
        except OSError as error:
            raise RequestError(f"Cannot write {path}: {error.strerror}.") from error

    def to_json(self) -> list[dict[str, Any]]:
        """The value of a request's `rules` field."""
        return to_json(self._rules)

    def violations(self, text: str) -> list[Violation]:
        """The banned spans in `text`. Rules on tokens need a model and are not checked."""
        if not isinstance(text, str):
            raise RequestError(f"violations checks a string, not {quote(text)}.")
        return violations(self._rules, text)

    def compile(self, vocabulary: Vocabulary) -> "CompiledRules":
        table = table_of(vocabulary)
        return table.cache.get(
            (CompiledRules, self._rules),
            lambda: CompiledRules(compile_rules(self._rules, table)),
            lambda compiled: compiled._controls.footprint(),
        )

    def __add__(self, other: "Rules") -> "Rules":
        if not isinstance(other, Rules):
            return NotImplemented
        moved = (
            rule._replace(origin=f"rules[{number}]") if rule.origin.startswith("rules[") else rule
            for number, rule in enumerate(other._rules, len(self))
        )
        return Rules._of((*self._rules, *moved))

    def __len__(self) -> int:
        return len(self._rules)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rules) and self._content() == other._content()

    def __hash__(self) -> int:
        return hash(self._content())

    def __repr__(self) -> str:
        more = f" and {len(self) - _SHOWN:,} more" if len(self) > _SHOWN else ""
        return f"Rules(){''.join(map(_as_call, self._rules[:_SHOWN]))}{more}"

    @staticmethod
    def _of(rules: tuple[Rule, ...]) -> "Rules":
        made = Rules()
        made._rules = rules
        return made

    def _with(
        self, action: str, value: Value | None, unnamed: tuple[object, ...], selectors: Selectors
    ) -> "Rules":
        if unnamed:
            first = quote(unnamed[0] if isinstance(unnamed[0], list) else list(unnamed))
            raise RequestError(f"Name a selector for {action}, such as words={first}.")
        if "action" in selectors:
            raise RequestError(f"This method's action is {action}. Call the one that you want.")
        rule = parse_rule({"action": action, "value": value, **selectors}, f"rules[{len(self)}]")
        return self if rule is None else Rules._of((*self._rules, rule))

    def _content(self) -> tuple[Rule, ...]:
        return tuple(rule._replace(origin="") for rule in self._rules)


def rules_of(rules: Rules) -> tuple[Rule, ...]:
    if not isinstance(rules, Rules):
        raise RequestError(f"Give the rules as Rules(...) or Rules.load(...), not {quote(rules)}.")
    return rules._rules


def _as_call(rule: Rule) -> str:
    fields = rule.to_json()
    action, values = fields.pop("action"), [quote(fields.pop("value"))] if "value" in fields else []
    return f".{action}({', '.join(values + [f'{k}={quote(v)}' for k, v in fields.items()])})"


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise RequestError(f"Give a file's path, not {quote(path)}.")
    return Path(path).expanduser()


class CompiledRules:
    """Rules for one vocabulary. `Rules.compile` makes it."""

    __slots__ = ("_controls",)

    def __init__(self, controls: Controls) -> None:
        self._controls = controls

    def explain(self) -> list[Explanation]:
        """For each rule: the tokens and spellings that it selects, and notes on likely mistakes."""
        return explain(self._controls)

    def export(
        self, target: str, *, allow_loss: bool = False, max_entries: int | None = None
    ) -> Export:
        """Request fields for "openai", "llama.cpp" or "vllm".

        Raises if the target cannot enforce everything, unless `allow_loss`.
        """
        return export(self._controls, target, allow_loss, max_entries)
