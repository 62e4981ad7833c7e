"""What a row of the table of actions says."""

from collections.abc import Callable
from typing import Any, NamedTuple

from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.matcher import Matcher
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.selector import SelectorKind
from logitsmith.rules.values import check_no_value


class GoalKind(NamedTuple):
    """The part of a row that makes its rules goals: they judge an answer as a whole.

    Attributes:
        compile: Takes a rule, and a matcher for what other rules keep out of the answer. It raises
            `RequestError` if the two conflict.
        export_loss: Why an export leaves such a rule out.
        why_unmaskable: Why a processor in another engine refuses it, and a fix.
    """

    compile: Callable[[Rule, Matcher], GoalFactory]
    export_loss: str = "A bias cannot judge an answer as a whole."
    why_unmaskable: str = "a processor cannot judge an answer as a whole. Leave the rule out"


class Action(NamedTuple):
    """What a rule can do.

    Attributes:
        verb: What the summary of a file says that it does, as in "bans 3 phrases".
        parse_value: Takes the action's name and a rule's value, and validates that.
        default_value: What holds if no value is given. It is never saved.
        kinds: The kinds of selector that it takes. If there are none, its rules need no selector.
        selectors: The names of those that it takes, if it does not take all of these kinds.
        goal: How its rules are compiled, if they are goals.
    """

    name: str
    verb: str
    parse_value: Callable[[str, Any], Any] = check_no_value
    default_value: str | None = None
    kinds: tuple[SelectorKind, ...] = ("token", "character", "phrase")
    selectors: tuple[str, ...] = ()
    goal: GoalKind | None = None
