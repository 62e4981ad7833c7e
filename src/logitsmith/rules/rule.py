"""One rule, once it has been validated: an action, and what it selects."""

import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from logitsmith.api.parts import PARTS, Part
from logitsmith.arrays import Mask
from logitsmith.checking.match import Effect, Kind
from logitsmith.text import characters
from logitsmith.vocab.table import Token


class ChatText(NamedTuple):
    """The text of one of a chat's messages."""

    role: str
    text: str


class Rule(NamedTuple):
    """An action and what it selects, as `docs/rules.md` describes. Make one with `parse_rule`.

    The selectors that are compiled together, across rules, each have a field of their name.

    Attributes:
        value: A tuple has one value for each of `ids`, so that a large `logit_bias` is one rule.
        origin: The field or file to blame.
        scope: As it was given. `parts` has the default too.
        selections: The name and the entries of each other selector. Read them with `entries`.
        options: The name and the value of each option that has no field. Read them with `option`.
        from_server: Whether the operator gave it. This and the rest are not in its JSON form.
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
    scope: tuple[Part, ...] = ()
    selections: tuple[tuple[str, tuple[Any, ...]], ...] = ()
    options: tuple[tuple[str, Hashable], ...] = ()
    from_server: bool = False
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
    def parts(self) -> tuple[Part, ...]:
        """What keeps text out covers the whole reply by default; the rest shape the answer."""
        if self.scope:
            return self.scope
        return PARTS if self.keeps_out() else ("answer",)

    @property
    def is_narrowed(self) -> bool:
        """Whether it was given a scope that leaves a part out."""
        return 0 < len(self.scope) < len(PARTS)

    @property
    def on_tokens(self) -> bool:
        return bool(self.ids or self.tokens or self.pieces or self.token_regex or self.where)

    @property
    def on_characters(self) -> bool:
        return bool(self.chars or self.classes)

    @property
    def on_phrases(self) -> bool:
        return bool(self.words or self.substrings or self.regex or self.selections)

    def restricts(self) -> bool:
        """Whether it forbids anything outright."""
        return self.action in ("ban", "only")

    def writes(self) -> bool:
        """Whether it writes its value in place of a match."""
        return self.action in ("replace", "halt")

    def keeps_out(self) -> bool:
        """Whether it restricts or writes: either way, some text is never returned."""
        return self.action in ("ban", "only", "replace", "halt")

    def thins(self) -> bool:
        """Whether it is a bias against what it selects."""
        return -math.inf < self.shift < 0

    @property
    def effect(self) -> Effect:
        """What happens to a match, for a rule that is against what it selects."""
        if isinstance(self.value, str):
            kind: Kind = "halt" if self.action == "halt" else "replace"
            return Effect(kind, 0.0, self.value, self.from_server)
        keep = math.exp(self.shift)
        return Effect("thin" if keep else "ban", keep, "", self.from_server)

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
