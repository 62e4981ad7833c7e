"""`logitsmith export`."""

import json
from typing import Annotated

from typer import Option

from logitsmith.cli.rule_options import RuleOptions, VocabularyName
from logitsmith.cli.terminal import say
from logitsmith.vocab.vocabulary import Vocabulary

EXAMPLES = """\b
Examples:
  logitsmith export --vocab gpt-4o --to openai --ban-chars "—" --allow-loss
  logitsmith export --vocab model.gguf --to llama.cpp --rules slop.txt --allow-loss > fields.json
"""
_LOSSES_SHOWN = 20


def export(
    vocab: VocabularyName,
    to: Annotated[str, Option(metavar="openai|llama.cpp|vllm", help="The API that gets them.")],
    rules: RuleOptions,
    allow_loss: Annotated[
        bool, Option("--allow-loss", help="Export what the target can carry, and list the rest.")
    ] = False,
    max_entries: Annotated[
        int | None, Option(help="The target's cap. Default: 300 for openai and 1024 for vllm.")
    ] = None,
) -> None:
    """Print the rules as fields for a request to another API."""
    compiled = rules.gather(required=True).compile(Vocabulary.load(vocab))
    exported = compiled.export(to, allow_loss=allow_loss, max_entries=max_entries)
    for loss in exported.losses[:_LOSSES_SHOWN]:
        say(f"loss: rule {loss['rule']} ({loss['code']}): {loss['message']}")
    if rest := exported.losses[_LOSSES_SHOWN:]:
        say(f"loss: {len(rest):,} more ({', '.join(sorted({loss['code'] for loss in rest}))}).")
    print(json.dumps(exported.fields))
