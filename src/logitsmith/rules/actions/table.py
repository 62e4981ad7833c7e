"""The table of actions. Parsing, limits, compiling, reports and OpenAPI all read it."""

from logitsmith.rules.actions.action import Action
from logitsmith.rules.actions.count import COUNT
from logitsmith.rules.actions.finish import FINISH
from logitsmith.rules.actions.require import REQUIRE
from logitsmith.rules.options import COMMON_OPTIONS, Option
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.table import SELECTORS
from logitsmith.rules.values import check_text, check_value_or_function

_ROWS = (
    Action("ban", "bans"),
    Action("only", "allows only"),
    Action("add", "biases", check_value_or_function),
    Action("scale", "scales", check_value_or_function),
    Action("set", "sets", check_value_or_function),
    Action("replace", "replaces", check_text, kinds=("phrase", "character")),
    Action("halt", "halts at", check_text, default_value="", kinds=("phrase", "character")),
    REQUIRE,
    COUNT,
    FINISH,
)
ACTIONS = {action.name: action for action in _ROWS}


def all_options() -> dict[str, Option]:
    """Returns every option by its name."""
    options = dict(COMMON_OPTIONS)
    for selector in SELECTORS.values():
        options |= {option.name: option for option in selector.options}
    for action in ACTIONS.values():
        options |= {option.name: option for option in action.options}
    return options


def is_goal(rule: Rule) -> bool:
    """Whether the rule judges an answer as a whole."""
    return ACTIONS[rule.action].goal is not None


def takes(action: Action, selector_name: str) -> bool:
    """Whether an action can act on what a selector selects."""
    if action.selectors:
        return selector_name in action.selectors
    selector = SELECTORS[selector_name]
    return selector.kind in action.kinds and action.name not in selector.refused_actions
