"""`finish`: an answer that runs out of tokens ends after its last whole sentence."""

from functools import partial

from logitsmith.checking.goals.edges import Finish
from logitsmith.rules.actions.action import Action, GoalKind, entry_of

FINISH = Action(
    "finish",
    "finishes",
    kinds=(),
    goal=GoalKind(
        lambda rule, matchers: partial(Finish, entry_of(rule, "a whole last sentence")),
        export_loss="A bias cannot take an unfinished sentence back.",
        why_unmaskable="a processor cannot take an unfinished sentence back. Leave the rule out",
        note=lambda rule: "An answer that runs out of tokens ends after its last whole sentence.",
        needs_free_text=lambda rule: True,
    ),
)
