"""One rule, once it has been validated: an action, and what it selects."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from logitsmith.api.parts import PARTS, TEXT_KINDS, Part, Scope
from logitsmith.arrays import Mask
from logitsmith.checking.match import Effect, Kind, Reach, RuleLabel, is_mask
from logitsmith.errors import RequestError
from logitsmith.text import characters
from logitsmith.vocab.table import Token

PROSE = Reach(frozenset(["prose"]))
_PROSE_WITH_WARNING = PROSE._replace(warns=True)


class ChatText(NamedTuple):
    """The text of one of a chat's messages. For a user's detector, all of it is `given` in JSON."""

    role: str
    text: str
    given: str = ""


class Rule(NamedTuple):
    """An action and what it selects, as in `docs/rules/rules.md`. Make one with `parse_rule`.

    The selectors that are compiled together, across rules, each have a field of their name.

    Attributes:
        value: A tuple has one value for each of `ids`, so that a large `logit_bias` is one rule.
        origin: The field or file to blame.
        scope: As it was given. `parts` has the default too.
        selections: The name and the entries of each other selector. Read them with `entries`.
        options: The name and the value of each option that has no field. Read them with `option`.
        name: As it was given. `label` has the default too.
        from_server: Whether the operator gave it. This and the rest are not in its JSON form.
        default_name: For a rule from a file, that file's name and the rule's number in it.
        messages: Those of a chat's messages that its selectors read, or None if there is no chat.
        written: `words` as they were given, once their forms have joined them.
    """

    action: str
    value: float | str | tuple[float, ...] | Callable[[Token], float] | None = None
    ids: tuple[int, ...] = ()
    tokens: tuple[str, ...] = ()
    pieces: tuple[str, ...] = ()
    token_regex: tuple[str, ...] = ()
    where: Callable[[Token], object] | None = None
    chars: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    words: tuple[str, ...] = ()
    substrings: tuple[str, ...] = ()
    regex: tuple[str, ...] = ()
    exact: bool = False
    forms: str = ""
    origin: str = "rules"
    scope: Scope = ()
    selections: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    options: tuple[tuple[str, Hashable], ...] = ()
    name: str = ""
    from_server: bool = False
    default_name: str = ""
    messages: tuple[ChatText, ...] | None = None
    written: tuple[str, ...] = ()

    def entries(self, selector: str) -> Any:
        """Returns what the rule gives under a selector's name, which is false if it is nothing."""
        if selector in FIELDS:
            return getattr(self, selector)
        return dict(self.selections).get(selector, ())

    def option(self, name: str, default: Any = None) -> Any:
        """Returns the value of one of `options`."""
        return dict(self.options).get(name, default)

    @property
    def label(self) -> RuleLabel:
        """What it goes by in a reply's `matches`, in the audit log and in the metrics."""
        name = self.name or self.default_name or self.origin
        return RuleLabel(name, self.action, is_from_file=bool(self.default_name))

    @property
    def parts(self) -> tuple[Part, ...]:
        """What keeps text out covers the whole reply by default; the rest shape the answer."""
        if not self.scope:
            return PARTS if self.keeps_out() else ("answer",)
        named = (*self.scope, "answer") if self.names_kinds else self.scope
        return tuple(part for part in PARTS if part in named)

    @property
    def names_kinds(self) -> bool:
        """Whether its scope has only some of the answer: its prose, its code or its links."""
        return any(kind in self.scope for kind in TEXT_KINDS)

    @property
    def is_narrowed(self) -> bool:
        """Whether it was given a scope that leaves something out."""
        return bool(self.scope) and self.scope != PARTS

    @property
    def on_tokens(self) -> bool:
        return bool(self.ids or self.tokens or self.pieces or self.token_regex or self.where)

    @property
    def on_characters(self) -> bool:
        return bool(self.chars or self.classes)

    @property
    def on_phrases(self) -> bool:
        return bool(self.words or self.substrings or self.regex or self.selections)

    def check_scope(self) -> None:
        """Raises if its scope names a kind of text, and it acts before any text is there."""
        if self.names_kinds and (self.on_tokens or self.shift > 0):
            raise RequestError(
                "a boost or a rule on tokens acts before it is known whether the text is prose, "
                'code or a link. Give it the scope ["answer"].'
            )

    def is_for_prose(self) -> bool:
        """Whether it has entries that cover prose and not all of the answer, also by default."""
        if self.scope:
            return "prose" in self.scope
        if self.thins():
            others = any(name != "detect" for name, _ in self.selections)
            return bool(self.words or self.substrings or self.regex or others)
        if not self.replaces():
            return False
        effects = [self.effect_of("substrings", text) for text in self.substrings]
        if self.words or self.on_characters:
            effects.append(self.effect_of("words"))
        return any(effect.reach for effect in effects)

    def restricts(self) -> bool:
        """Whether it forbids anything outright."""
        return self.action in ("ban", "only")

    def writes(self) -> bool:
        """Whether it writes its value in place of a match."""
        return self.action in ("replace", "halt")

    def replaces(self) -> bool:
        return self.action == "replace"

    def keeps_out(self) -> bool:
        """Whether it restricts or writes: either way, some text is never returned."""
        return self.action in ("ban", "only", "replace", "halt")

    def thins(self) -> bool:
        """Whether it is a bias against what it selects."""
        return -math.inf < self.shift < 0

    @property
    def effect(self) -> Effect:
        """What happens to a match, for a rule that is against what it selects.

        It has the reach of the given scope. `effect_of` adds the default one.
        """
        reach = Reach(frozenset(self.scope)) if self.names_kinds else None
        if isinstance(self.value, str):
            kind: Kind = "halt" if self.action == "halt" else "replace"
            return Effect(kind, 0.0, self.value, self.from_server, reach, self.label)
        keep = 0.0 if self.restricts() else math.exp(self.shift)
        return Effect("thin" if keep else "ban", keep, "", self.from_server, reach, self.label)

    def effect_of(self, selector: str, entry: str = "") -> Effect:
        """What happens to the matches of one entry. Some are for prose unless a scope is given.

        Those are a bias against a phrase, and a *rewording*: a `replace` of words or marks by other
        words or marks. A mask, a pattern and a substring with letters are there to keep text out.
        A detector's values, such as links, are often no prose, so a bias on one has no such scope.
        """
        effect = self.effect
        is_on_characters = selector in ("chars", "classes")
        if self.scope:
            return effect
        if effect.kind == "thin" and not (is_on_characters or selector == "detect"):
            return effect._replace(reach=PROSE)
        is_mark = selector == "substrings" and not any(map(str.isalnum, entry))
        is_wording = selector == "words" or is_on_characters or is_mark
        if effect.kind == "replace" and is_wording and not is_mask(effect.value):
            return effect._replace(reach=_PROSE_WITH_WARNING)
        return effect

    @property
    def shift(self) -> float:
        """What the rule adds to a logit, for a rule with one value; -inf keeps its text out."""
        if not isinstance(self.value, float):
            return -math.inf if self.action in ("ban", "replace", "halt") else 0.0
        if self.action == "scale":
            return math.log(self.value)
        return self.value if self.action == "add" else 0.0

    def code_points(self) -> Mask:
        """Returns the code points that `chars` and `classes` select under this action."""
        if self.action == "only":
            return characters.to_keep(self.chars, self.classes)
        return characters.to_bias(self.chars, self.classes, upwards=self.shift > 0)

    def without_text(self) -> "Rule":
        """Returns the rule with its selectors of tokens alone."""
        return self._replace(
            chars=(),
            classes=(),
            words=(),
            substrings=(),
            regex=(),
            forms="",
            selections=(),
            messages=None,
            written=(),
        )


FIELDS = frozenset(Rule._fields)
