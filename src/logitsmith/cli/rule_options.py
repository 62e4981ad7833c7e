"""The options that spell rules, shared by the commands."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from logitsmith.cli.detectors import register_detectors
from logitsmith.cli.terminal import say
from logitsmith.errors import RequestError, blame, quote
from logitsmith.rules.lists.formats import FORMATS
from logitsmith.rules.options import parse_scope
from logitsmith.rules.parsing import parse_rule
from logitsmith.rules.rules import Rules, rules_of
from logitsmith.rules.selectors.phrases import parse_language
from logitsmith.rules.values import action_for_bias

_Texts = list[str] | None
ListFormat = Annotated[
    str | None,
    Option(
        envvar="LOGITSMITH_FORMAT",
        metavar="NAME",
        help=f"How to read the lists, where their content does not tell: {', '.join(FORMATS)}.",
    ),
]
ListEncoding = Annotated[
    str | None,
    Option(
        envvar="LOGITSMITH_ENCODING",
        metavar="NAME",
        help="Of files that are not in a UTF, such as cp1250.",
    ),
]
OwnDetectors = Annotated[
    list[str] | None,
    Option(
        "--detector",
        metavar="MODULE:NAME",
        help="Import a logitsmith.Detector, which rules can then name. Repeatable.",
    ),
]
MaxWords = Annotated[
    int | None, Option(metavar="N", help="End the answer after the last whole sentence that fits.")
]
Finish = Annotated[
    bool, Option("--finish", help="End an answer that runs out of tokens after a whole sentence.")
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


@dataclass(frozen=True)
class RuleOptions:
    """A field for each flag. Those that are lists can be repeated."""

    ban: Annotated[_Texts, Option(metavar="WORDS", help="Ban a word or phrase. Repeatable.")] = None
    ban_chars: Annotated[_Texts, Option(metavar="CHARS", help="Ban each of these characters.")] = (
        None
    )
    ban_class: Annotated[
        _Texts,
        Option(metavar="NAME", help="Ban emoji, digits, a script such as Han, or a property."),
    ] = None
    ban_regex: Annotated[_Texts, Option(metavar="PATTERN", help="Ban a pattern's matches.")] = None
    ban_detected: Annotated[
        _Texts, Option(metavar="NAME", help="Ban what a detector finds, such as email or secret.")
    ] = None
    replace: Annotated[
        _Texts, Option(metavar="OLD=NEW", help="Write NEW in place of a word or phrase.")
    ] = None
    require: Annotated[
        _Texts, Option(metavar="WORDS", help="Have this word or phrase in the answer.")
    ] = None
    max_words: MaxWords = None
    finish: Finish = False
    bias: Annotated[
        _Texts, Option(metavar="TEXT=VALUE", help="Add -100 (a ban) to 100 to a phrase's logits.")
    ] = None
    rules: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="A rules file, or a list in any known format."),
    ] = None
    scope: Annotated[
        _Texts,
        Option(
            metavar="PARTS",
            help="The parts of a reply that these rules cover, unless one has its own scope: "
            "reasoning, answer, tools; or of the answer, prose, code, links.",
        ),
    ] = None
    forms: Annotated[
        str | None,
        Option(metavar="LANGUAGE", help="Let these rules' words stand for their inflections too."),
    ] = None
    detector: OwnDetectors = None
    format: ListFormat = None
    encoding: ListEncoding = None

    def gather(self, *, required: bool = False) -> Rules:
        """Returns the rules that the options spell, those of the files last."""
        register_detectors(self.detector)
        for text in self.ban or ():
            if "." in text and os.path.isfile(text):  # noqa: PTH113 (Path.is_file can raise)
                say(f"warning: --ban bans the text {quote(text)}. To read that file, use --rules.")
        parsed = (parse_rule(fields, flag) for flag, fields in self._fields_by_flag())
        own = Rules._of(rule._replace(default_name=rule.origin) for rule in parsed if rule)
        loaded = (Rules.load(p, self.format, encoding=self.encoding) for p in self.rules or ())
        rules = sum(loaded, own)
        if required and not rules:
            raise RequestError("Give a rule, such as --ban, --replace, --bias or --rules.")
        if self.forms is not None:
            rules = _with_forms(rules, self.forms)
        parts = [part.strip() for given in self.scope or () for part in given.split(",")]
        with blame("--scope"):
            return Rules._of(rules_of(rules).with_scope(parse_scope(parts or None)))

    def _fields_by_flag(self) -> list[tuple[str, dict[str, object]]]:
        """Returns the JSON form of each rule that the flags spell, after its flag."""
        given: list[tuple[str, dict[str, object]]] = [
            ("--ban", {"action": "ban", "words": self.ban or []}),
            ("--ban-chars", {"action": "ban", "chars": self.ban_chars or []}),
            ("--ban-class", {"action": "ban", "classes": self.ban_class or []}),
            ("--ban-regex", {"action": "ban", "regex": self.ban_regex or []}),
            ("--ban-detected", {"action": "ban", "detect": self.ban_detected or []}),
        ]
        for old, new in map(_replacement, self.replace or ()):
            given.append(("--replace", {"action": "replace", "value": new, "words": [old]}))
        for phrase in self.require or ():
            given.append(("--require", {"action": "require", "words": [phrase]}))
        if self.max_words is not None:
            given.append(
                ("--max-words", {"action": "count", "unit": "words", "max": self.max_words})
            )
        if self.finish:
            given.append(("--finish", {"action": "finish"}))
        for text, value in map(_bias, self.bias or ()):
            given.append(("--bias", {**action_for_bias(value), "words": [text]}))
        return given


def _with_forms(rules: Rules, language: str) -> Rules:
    with blame("--forms"):
        parse_language(language)
        if not any(rule.words for rule in rules_of(rules)):
            raise RequestError("no rule has words to inflect. Give some, as with --ban.")
    return Rules._of(
        r._replace(forms=r.forms or language) if r.words else r for r in rules_of(rules)
    )


def _replacement(setting: str) -> tuple[str, str]:
    old, equals, new = setting.partition("=")
    if not (old and equals):
        raise RequestError(f"Give --replace as OLD=NEW, such as utilise=use, not {quote(setting)}.")
    return old, new


def _bias(setting: str) -> tuple[str, float]:
    text, _, value = setting.rpartition("=")
    with suppress(ValueError):
        if text:
            return text, float(value)
    raise RequestError(f"Give --bias as TEXT=VALUE, such as Yes=2.5, not {quote(setting)}.")
