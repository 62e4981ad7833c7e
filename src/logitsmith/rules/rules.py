"""`Rules` and `CompiledRules`: the public face of this layer."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, Never, TypedDict, Unpack

from logitsmith import hub
from logitsmith.api.messages import parse_messages
from logitsmith.api.parts import Part, ScopeName
from logitsmith.atomic import atomic_write
from logitsmith.checking.detectors.own import Detector
from logitsmith.errors import RequestError, quote
from logitsmith.rules.compiled.constraints import Constraints
from logitsmith.rules.json_form import fields_of, to_json
from logitsmith.rules.lists import documents, files
from logitsmith.rules.options import parse_part
from logitsmith.rules.parsing import parse_rule, parse_rules
from logitsmith.rules.replacements import with_replacements
from logitsmith.rules.reports.explain import Explanation, explain
from logitsmith.rules.reports.export import Export, export
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.violations import Violation, violations
from logitsmith.text.outline import Block, Unit
from logitsmith.vocab.table import Token
from logitsmith.vocab.vocabulary import Vocabulary, table_of

Value = float | Callable[[Token], float]

_SHOWN = 6  # rules, in a repr


class Selectors(TypedDict, total=False):
    """What a rule applies to. `docs/rules/rules.md` has the details.

    Attributes:
        words: Words or phrases, between word edges.
        substrings: Texts, also inside words.
        regex: Patterns, searched for in the output.
        detect: Detectors: names such as "email", or a `Detector` of your own.
        allow: Texts that are spared, with the matches or the values in them.
        allow_from: Roles, such as "tool". What their messages hold is spared.
        copies: Texts of which no `run` words in a row may be repeated.
        copies_of: The same for the chat's messages with these roles, such as "system".
            With "reply", for the reply's own earlier text, which breaks loops.
        run: How many words make a copy; 6 by default.
        forms: A language's code, such as "en". Each of `words` then stands for its inflections too.
        exact: Whether phrases must match in case, accents and whitespace too.
        chars: Each character of a string.
        classes: Unicode scripts or properties, or "ascii", "digits" and "emoji".
        ids: Tokens by their ids.
        tokens: Tokens by their whole text.
        pieces: Each token that these texts encode to.
        token_regex: The tokens whose text holds a match.
        where: The tokens for which this function is true.
        scope: The parts of a reply that it covers, of "reasoning", "answer" and "tools". It may
            also name some of the answer: "prose", "code" and "links".
        name: What the rule goes by in a reply's `matches`.
    """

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
    detect: Iterable[str | Detector | Mapping[str, Any]]
    allow: Iterable[str]
    allow_from: Iterable[str]
    copies: Iterable[str]
    copies_of: Iterable[str]
    run: int
    forms: str
    exact: bool
    scope: Sequence[ScopeName]
    name: str


class Rules:
    """An immutable list of rules, for any model. Each method returns a longer list.

    Args:
        rules: The JSON form, as in a request.

    Raises:
        RequestError: From here and from each method, for a rule that cannot be used.

    >>> Rules([{"action": "ban", "words": ["delve"]}]) + Rules().ban(chars="—")
    Rules().ban(words=['delve']).ban(chars='—')
    """

    __slots__ = ("_rules",)

    def __init__(self, rules: "Sequence[Mapping[str, Any]] | Rules" = ()) -> None:
        self._rules: RuleSet = (
            rules._rules if isinstance(rules, Rules) else RuleSet(parse_rules(rules))
        )

    def ban(self, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds a rule under which what is selected never appears.

        Args:
            **selectors: What to ban. To keep text out, select phrases or characters, not tokens.

        >>> [found.text for found in Rules().ban(words=["cat"]).violations("Cat, category")]
        ['Cat']
        """
        return self._with("ban", None, unnamed, selectors)

    def only(self, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds a rule that bans everything else, except the end tokens.

        Args:
            **selectors: The tokens or characters to allow.

        >>> digits = Rules().only(classes=["digits"])
        >>> model.chat("What is 3+5?", rules=digits, max_tokens=2).text.isdigit()
        True
        """
        return self._with("only", None, unnamed, selectors)

    def add(self, value: Value, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds a bias.

        Args:
            value: What to add to the logits, from -100 to 100. For tokens it may be a function.
            **selectors: What to bias.

        >>> model.complete("I saw a", rules=Rules().add(100, tokens=[" fox"]), max_tokens=1).text
        ' fox'
        """
        return self._with("add", value, unnamed, selectors)

    def scale(self, value: Value, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds a rule that makes something `value` times as likely.

        Args:
            value: The factor on the odds, above 0. For tokens it may be a function.
            **selectors: What to scale.

        >>> Rules().scale(0.1, words=["shimmering"]).to_json()
        [{'action': 'scale', 'value': 0.1, 'words': ['shimmering']}]
        """
        return self._with("scale", value, unnamed, selectors)

    def set(self, value: Value, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds a rule that replaces logits.

        Args:
            value: The new logit, or a function from a `Token` to it.
            **selectors: The tokens.

        >>> model.complete("1, 2,", rules=Rules().set(999, tokens=["7"]), max_tokens=2).text
        '77'
        """
        return self._with("set", value, unnamed, selectors)

    def replace(self, value: str, *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds a rule that writes `value` for each match, and lets the model go on from there.

        Args:
            value: The text to write. It gets the capitals that its place asks for.
            **selectors: The phrases or characters to replace.

        >>> Rules().replace("sign in", words=["log in"]).violations("Log in.")[0].replacement
        'Sign in'
        """
        return self._with("replace", value, unnamed, selectors)

    def halt(self, value: str = "", *unnamed: Never, **selectors: Unpack[Selectors]) -> "Rules":
        """Adds a rule that ends the reply before a match.

        Args:
            value: The text to end with.
            **selectors: The phrases or characters to stop at.

        >>> Rules().halt("[withheld]", words=["Bluefinch"]).to_json()
        [{'action': 'halt', 'value': '[withheld]', 'words': ['Bluefinch']}]
        """
        return self._with("halt", value, unnamed, selectors)

    def require(
        self,
        *unnamed: Never,
        at: Literal["start", "end"] | None = None,
        **selectors: Unpack[Selectors],
    ) -> "Rules":
        """Adds a rule under which the answer has one of some matches. For two, add two rules.

        Args:
            at: Where the match must stand. By default it may anywhere.
            **selectors: The `words`, `substrings` or `regex`, of which any will do.

        >>> [found.entry for found in Rules().require(words=["refund"]).violations("Sorry.")]
        ['refund']
        """
        return self._with("require", None, unnamed, {"at": at, **selectors})

    def count(
        self,
        unit: Unit | None = None,
        *,
        min: int | None = None,
        max: int | None = None,
        per: Block | None = None,
        **selectors: Unpack[Selectors],
    ) -> "Rules":
        """Adds a rule that bounds the answer's length, or how often it has some matches.

        Args:
            unit: "characters", "words", "sentences", "lines", "paragraphs" or "bullets".
            min: The fewest.
            max: The most. The answer then ends after the last whole sentence that fits.
            per: "sentence", "line" or "paragraph", to bound each of those.
            **selectors: Whose matches to count, instead of a unit.

        >>> [found.text for found in Rules().count("words", max=2).violations("Yes, I do.")]
        ['do.']
        """
        bounds = {"unit": unit, "min": min, "max": max, "per": per}
        return self._with("count", None, (), {**bounds, **selectors})

    def finish(self, *, name: str | None = None) -> "Rules":
        """Adds a rule under which an answer that runs out of tokens ends after a whole sentence.

        Args:
            name: What the rule goes by in a reply's `matches`.

        >>> model.chat("Describe the sea.", rules=Rules().finish(), max_tokens=60).text[-1]
        '.'
        """
        return self._with("finish", None, (), {"name": name})

    @staticmethod
    def load(
        path: hub.Source, format: str | None = None, *, encoding: str | None = None
    ) -> "Rules":
        """Reads a file that `save` wrote, or a list from elsewhere.

        How the file was read, and any doubts about it, go to the "logitsmith" logger.

        Args:
            path: The file.
            format: A name from `docs/rules/list-formats.md`, where the content does not tell it.
            encoding: A codec's name, such as "cp1250", for a file that is not in a UTF.

        >>> _ = Path("slop.txt").write_text("delve\\ntapestry\\n")
        >>> Rules.load("slop.txt")
        Rules().ban(words=['delve', 'tapestry'])
        """
        return Rules._of(files.read(_as_path(path), format, encoding))

    def save(self, path: hub.Source) -> None:
        """Writes the rules as JSON. If that fails, an earlier file stays as it was.

        Args:
            path: The file. A rule with a Python function cannot be saved.

        >>> Rules().ban(chars="—").save("rules.json")
        >>> Rules.load("rules.json")
        Rules().ban(chars='—')
        """
        text = documents.saved_text(self._rules)
        try:
            target = _as_path(path)
            # A pipe or a device is written to, not replaced. A link that loops is an error.
            writing = atomic_write(target) if _is_replaceable(target) else nullcontext(target)
            with writing as draft:
                draft.write_text(text, encoding="utf-8")
        except OSError as error:
            raise RequestError(f"Cannot write {path}: {error.strerror}.") from error

    def to_json(self) -> list[dict[str, Any]]:
        """Returns the value of a request's `rules` field.

        >>> Rules().ban(words=["delve"]).to_json()
        [{'action': 'ban', 'words': ['delve']}]
        """
        return to_json(self._rules)

    def violations(
        self,
        text: str,
        part: Part = "answer",
        *,
        messages: Sequence[Mapping[str, Any]] | None = None,
    ) -> list[Violation]:
        """Returns the spans of a text that break a rule, in order. It needs no model.

        Args:
            text: Any text. Rules on tokens say nothing about it, and are not checked.
            part: The part of a reply that it is. Only the rules that cover that part judge it.
            messages: The chat that it answers, for `allow_from`, `copies_of` and a `Detector`.

        >>> Rules().ban(words=["delve"]).violations("Let's Delve in.")
        [Violation(start=6, end=11, text='Delve', entry='delve', replacement=None)]
        """
        if not isinstance(text, str):
            raise RequestError(f"violations checks a string, not {quote(text)}.")
        rules = self._rules
        if messages is not None:
            rules = rules.with_chat(parse_messages(messages))
        return violations(rules, text, parse_part(part))

    def apply(self, text: str) -> str:
        """Returns a finished answer with the `replace` rules' values in it. It needs no model.

        Args:
            text: Markdown or plain text. Other rules change nothing; `violations` finds theirs.

        >>> Rules().replace("allowlist", words=["whitelist"]).apply("A whitelist: `whitelist`")
        'An allowlist: `whitelist`'
        """
        if not isinstance(text, str):
            raise RequestError(f"apply edits a string, not {quote(text)}.")
        return with_replacements(self._rules, text)

    def compile(self, vocabulary: Vocabulary) -> "CompiledRules":
        """Returns the rules for one vocabulary, to explain or export them. It is cached.

        Args:
            vocabulary: From `Vocabulary.load` or `Model.vocabulary`.

        >>> Rules().only(classes=["digits"]).compile(model.vocabulary).explain()[0]["token_count"]
        10
        """
        table = table_of(vocabulary)
        return table.cache.get(
            (CompiledRules, self._rules.parts),
            lambda: CompiledRules(Constraints(self._rules.with_messages([]), table)),
            lambda compiled: compiled._constraints.nbytes,
        )

    def __add__(self, other: "Rules") -> "Rules":
        if not isinstance(other, Rules):
            return NotImplemented
        if not self or not other._rules.where(_is_numbered):
            return Rules._of(self._rules, other._rules)
        moved = (
            rule._replace(origin=f"rules[{number}]") if _is_numbered(rule) else rule
            for number, rule in enumerate(other._rules, len(self))
        )
        return Rules._of(self._rules, moved)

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
    def _of(*rules: Iterable[Rule]) -> "Rules":
        made = Rules()
        made._rules = RuleSet.join(*rules)
        return made

    def _with(
        self,
        action: str,
        value: Value | str | None,
        unnamed: tuple[object, ...],
        selectors: Mapping[str, Any],
    ) -> "Rules":
        if unnamed:
            first = quote(unnamed[0] if isinstance(unnamed[0], list) else list(unnamed))
            raise RequestError(f"Name a selector for {action}, such as words={first}.")
        if "action" in selectors:
            raise RequestError(f"This method's action is {action}. Call the one that you want.")
        rule = parse_rule({"action": action, "value": value, **selectors}, f"rules[{len(self)}]")
        return self if rule is None else Rules._of(self._rules, [rule])

    def _content(self) -> tuple[Rule, ...]:
        return tuple(rule._replace(origin="", default_name="") for rule in self._rules)


def rules_of(rules: Rules) -> RuleSet:
    """Returns what is behind the public face, for the other layers."""
    if not isinstance(rules, Rules):
        raise RequestError(f"Give the rules as Rules(...) or Rules.load(...), not {quote(rules)}.")
    return rules._rules


def _is_numbered(rule: Rule) -> bool:
    """Whether errors name the rule by its position, which changes when it follows others."""
    return rule.origin.startswith("rules[")


def _as_call(rule: Rule) -> str:
    """Returns the call of a method of `Rules` that would add the rule."""
    fields = fields_of(rule)
    action = fields.pop("action")
    arguments = [quote(fields.pop("value"))] if "value" in fields else []
    arguments += [f"{name}={quote(value)}" for name, value in fields.items()]
    return f".{action}({', '.join(arguments)})"


def _is_replaceable(path: Path) -> bool:
    try:
        return stat.S_ISREG(path.stat().st_mode)
    except FileNotFoundError:
        return True


def _as_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise RequestError(f"Give a file's path, not {quote(path)}.")
    return Path(path).expanduser()


class CompiledRules:
    """Rules for one vocabulary. `Rules.compile` makes it."""

    __slots__ = ("_constraints",)

    def __init__(self, constraints: Constraints) -> None:
        self._constraints = constraints

    def explain(self) -> list[Explanation]:
        """Returns for each rule the tokens and spellings that it selects, and notes on mistakes.

        >>> (explanation,) = Rules().ban(words=["paris"]).compile(model.vocabulary).explain()
        >>> [token["text"] for token in explanation["tokens"]]
        [' Paris', 'Paris']
        """
        return explain(self._constraints)

    def export(
        self, target: str, *, allow_loss: bool = False, max_entries: int | None = None
    ) -> Export:
        """Returns the rules as fields of a request to another API.

        Args:
            target: "openai", "llama.cpp" or "vllm".
            allow_loss: Export what the target can enforce, and list the rest in `losses`.
            max_entries: The most that the target takes in one field, if not its usual cap.

        Raises:
            RequestError: Something would be lost, and that is not allowed.

        >>> Rules().ban(tokens=[" Paris"]).compile(model.vocabulary).export("openai").fields
        {'logit_bias': {'7042': -100}}
        """
        return export(self._constraints, target, allow_loss, max_entries)
