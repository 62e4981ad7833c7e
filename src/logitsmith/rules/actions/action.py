"""What a row of the table of actions says."""

from collections.abc import Callable
from typing import Any, NamedTuple

from logitsmith.checking.goals.goal import GoalFactory
from logitsmith.checking.match import Effect, Entry
from logitsmith.checking.matcher import Matcher
from logitsmith.rules.options import Option
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.selector import SelectorKind
from logitsmith.rules.values import check_no_value


class Matchers(NamedTuple):
    """What a goal's rule is compiled with.

    Attributes:
        kept_out: Finds what other rules keep out of the answer.
        of: Returns what finds a rule's own matches.
    """

    kept_out: Matcher
    of: Callable[[Rule], Matcher]


class GoalKind(NamedTuple):
    """The part of a row that makes its rules goals: they judge an answer as a whole.

    Attributes:
        compile: It raises `RequestError` if other rules keep out all that a rule asks for.
        export_loss: Why an export leaves such a rule out.
        why_unmaskable: Why a processor in another engine refuses it, and a fix.
        note: Returns what `explain` says that a rule does.
        needs_free_text: Whether a rule would break JSON, so that it has no effect there.
    """

    compile: Callable[[Rule, Matchers], GoalFactory]
    export_loss: str = "A bias cannot judge an answer as a whole."
    why_unmaskable: str = "a processor cannot judge an answer as a whole. Leave the rule out"
    note: Callable[[Rule], str] = lambda rule: ""
    needs_free_text: Callable[[Rule], bool] = lambda rule: False


class Action(NamedTuple):
    """What a rule can do.

    Attributes:
        verb: What the summary of a file says that it does, as in "bans 3 phrases".
        parse_value: Takes the action's name and a rule's value, and validates that.
        default_value: What holds if no value is given. It is never saved.
        kinds: The kinds of selector that it takes. If there are none, its rules need no selector.
        selectors: The names of those that it takes, if it does not take all of these kinds.
        options: The fields that its rules may have, beside those of their selectors.
        check: Raises `RequestError` for a rule whose fields do not go together.
        goal: How its rules are compiled, if they are goals.
    """

    name: str
    verb: str
    parse_value: Callable[[str, Any], Any] = check_no_value
    default_value: str | None = None
    kinds: tuple[SelectorKind, ...] = ("token", "character", "phrase")
    selectors: tuple[str, ...] = ()
    options: tuple[Option, ...] = ()
    check: Callable[[Rule], None] = lambda rule: None
    goal: GoalKind | None = None


def entry_of(rule: Rule, text: str) -> Entry:
    """Returns the entry by which a goal's rule is known when it acts. `text` says what it asks."""
    effect = Effect("halt", from_server=rule.from_server, rule=rule.label)
    return Entry(text, "goal", effect=effect, origin=rule.origin)
