"""`logitsmith explain`."""

import json
from typing import Annotated, Any

from rich import box
from rich.console import Console
from rich.table import Table
from typer import Option

from logitsmith.cli.rule_options import RuleOptions, VocabularyName
from logitsmith.cli.terminal import counted, harmless, visible
from logitsmith.errors import listed, quote
from logitsmith.rules.reports.explain import Explanation, ShownToken
from logitsmith.vocab.vocabulary import Vocabulary

EXAMPLES = """\b
Examples:
  logitsmith explain --vocab HuggingFaceTB/SmolLM2-135M-Instruct --ban delve --ban-chars "—"
  logitsmith explain --vocab model.gguf --rules slop.txt --json
"""
_RULES_SHOWN = 20
_TOKENS_SHOWN = 16
_SPELLINGS_SHOWN = 8
_FORMS_SHOWN = 40


def explain(
    vocab: VocabularyName,
    rules: RuleOptions,
    as_json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
) -> None:
    """Show the tokens and spellings that each rule selects."""
    explanations = rules.gather(required=True).compile(Vocabulary.load(vocab)).explain()
    if as_json:
        print(json.dumps({"rules": explanations}))
        return
    console = Console(markup=False, emoji=False, highlight=False)
    for index, explanation in enumerate(explanations[:_RULES_SHOWN]):
        console.print(f"Rule {index}: {_title(explanation['rule'])}", style="bold")
        console.print(_table(explanation))
        if forms := explanation["forms"]:
            console.print(f"Forms: {harmless(listed(forms, _FORMS_SHOWN))}")
        for note in explanation["notes"]:
            console.print(f"Note: {harmless(note)}", style="yellow")
        console.print()
    more = len(explanations) - _RULES_SHOWN
    if more > 0:
        console.print(f"And {more:,} more rules, which --json lists.")


def _title(rule: dict[str, Any]) -> str:
    words = [rule["action"]]
    value = rule.get("value")
    if value is not None:
        words.append(f"with {quote(value)}:" if isinstance(value, str) else f"{value:g}")
    selectors = [
        f"{name} {listed(entries if isinstance(entries, list) else [entries], 5)}"
        for name, entries in rule.items()
        if name not in ("action", "value", "scope")
    ]
    if "scope" in rule:
        selectors.append(f"in the {' and '.join(rule['scope'])}")
    return harmless(f"{' '.join(words)} {'; '.join(selectors)}")


def _table(explanation: Explanation) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for heading in ("", "Text", "Token ids"):
        table.add_column(heading, overflow="fold")
    count = explanation["token_count"]
    tokens = explanation["tokens"][:_TOKENS_SHOWN]
    label = counted(count, "token")
    for row, token in enumerate(tokens):
        table.add_row("" if row else label, _text([token]), str(token["id"]))
    if not count:
        table.add_row(label, "")
    elif count > len(tokens):
        table.add_row("", f"… {count - len(tokens):,} more")
    for row, spelling in enumerate(explanation["spellings"][:_SPELLINGS_SHOWN]):
        ids = " ".join(str(token["id"]) for token in spelling["tokens"])
        table.add_row("" if row else "spelt as", _text(spelling["tokens"]), ids)
    return table


def _text(tokens: list[ShownToken]) -> str:
    return "│".join(visible(bytes(token["bytes"])) for token in tokens)
