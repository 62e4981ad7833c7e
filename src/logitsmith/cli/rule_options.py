"""The options that spell rules, shared by the commands."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from logitsmith.cli.terminal import say
from logitsmith.errors import RequestError, quote
from logitsmith.rules.lists.formats import FORMATS

if TYPE_CHECKING:
    from logitsmith.rules.rules import Rules

Ban = Annotated[
    list[str] | None, Option(metavar="WORDS", help="Ban a word or phrase. Repeat it for more.")
]
BanChars = Annotated[
    list[str] | None, Option(metavar="CHARS", help="Ban each of these characters.")
]
BanClass = Annotated[
    list[str] | None,
    Option(metavar="NAME", help="Ban emoji, digits, a script such as Han, or a Unicode property."),
]
Bias = Annotated[
    list[str] | None,
    Option(metavar="TEXT=VALUE", help="Add -100 (a ban) to 100 to the logits of a word or phrase."),
]
RuleFiles = Annotated[
    list[Path] | None, Option(metavar="FILE", help="A rules file, or a list in any known format.")
]
ListFormat = Annotated[
    str | None,
    Option(
        envvar="LOGITSMITH_FORMAT",
        metavar="NAME",
        help=f"How to read the lists, where their content does not tell: {', '.join(FORMATS)}.",
    ),
]
VocabularyName = Annotated[
    str,
    Option(
        "--vocab",
        "--model",
        "-m",
        envvar="LOGITSMITH_MODEL",
        metavar="NAME",
        help="A hub name, folder, tokenizer.json, GGUF, tiktoken encoding or OpenAI model.",
    ),
]


def gather(
    ban: Ban, chars: BanChars, classes: BanClass, bias: Bias, files: RuleFiles, format: ListFormat
) -> "Rules":
    """Returns the rules that the options spell, those of the files last."""
    from logitsmith.rules.rule import action_for_bias, parse_rule
    from logitsmith.rules.rules import Rules

    for text in ban or ():
        if "." in text and os.path.isfile(text):  # noqa: PTH113 (Path.is_file can raise)
            say(f"warning: --ban bans the text {quote(text)}. To read that file, use --rules.")
    given: list[tuple[str, dict[str, object]]] = [
        ("--ban", {"action": "ban", "words": ban or []}),
        ("--ban-chars", {"action": "ban", "chars": chars or []}),
        ("--ban-class", {"action": "ban", "classes": classes or []}),
    ]
    for text, value in map(_bias, bias or ()):
        given.append(("--bias", {**action_for_bias(value), "words": [text]}))
    own = Rules._of(rule for flag, fields in given if (rule := parse_rule(fields, flag)))
    return sum((Rules.load(path, format) for path in files or ()), own)


def required(rules: "Rules") -> "Rules":
    if not rules:
        raise RequestError("Give a rule: --ban, --ban-chars, --ban-class, --bias or --rules.")
    return rules


def _bias(setting: str) -> tuple[str, float]:
    text, _, value = setting.rpartition("=")
    try:
        if text:
            return text, float(value)
    except ValueError:
        pass
    raise RequestError(f"Give --bias as TEXT=VALUE, such as Yes=2.5, not {quote(setting)}.")
