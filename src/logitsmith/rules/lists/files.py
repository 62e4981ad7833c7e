"""Reads a file of rules: one that logitsmith saved, or a list from elsewhere."""

import ast
import csv
import json
import logging
import math
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from logitsmith.errors import RequestError, listed, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.rules.lists import documents, encoding, frontends, layouts, leftovers, lines, tables
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.formats import FORMATS
from logitsmith.rules.lists.numbers import MEANINGS
from logitsmith.rules.rule import SELECTORS, Rule, parse_rules

VERSION = 1

_LOG = logging.getLogger("logitsmith")
_STARTS_AS_JSON = re.compile(r"""\s*(?:\{\s*["'}]|\[\s*["'\[\]{]|[\[{]\s*?\n)""")
_ESCAPE = r"""\\["']|\\u[0-9a-fA-F]{4}"""  # any other may belong to a pattern
_STRING = rf""""(?:[^"\\\n]|{_ESCAPE})*+"|'(?:[^'\\\n]|{_ESCAPE})*+'"""
_GAP = r"(?:\s|#.*+|//.*+)*+"
_LIST_IN_CODE = re.compile(rf"\s*\[(?:{_GAP}(?:{_STRING}){_GAP}(?:,|(?=\])))++{_GAP}\];?\s*")
_VERBS = {"ban": "bans", "only": "allows only", "add": "biases", "scale": "scales", "set": "sets"}
_NOUNS = {
    "ids": "token id",
    "words": "phrase",
    "substrings": "substring",
    "regex": "pattern",
    "tokens": "token",
    "pieces": "verbatim text",
    "token_regex": "token pattern",
    "chars": "character set",
    "classes": "character set",
}


class Reading(NamedTuple):
    rules: tuple[Rule, ...]
    summary: str  # how the file was read
    warnings: list[str]


def read(path: Path, format: str | None = None) -> tuple[Rule, ...]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from error
    reading = parse(data, path.name, format)
    _LOG.info("%s", reading.summary)
    for warning in reading.warnings:
        _LOG.warning("%s: %s", path.name, warning)
    return reading.rules


def parse(data: bytes, name: str, format: str | None = None) -> Reading:
    if format is not None and format not in FORMATS:
        raise RequestError(
            f"There is no list format {quote(format)}. {suggestion(format, FORMATS)}"
        )
    collector = Collector()
    try:
        text, coding = encoding.decode(data)
        found = _collect(collector, text, format, is_csv=name.lower().endswith((".csv", ".tsv")))
    except (RequestError, csv.Error) as error:
        raise RequestError(f"{name}: {error}", code=getattr(error, "code", None)) from None
    rules = collector.finish(name)
    if not rules and found != "rules":
        collector.warnings.append("It has no entries.")
    summary = f"Read {name} as {FORMATS[found]} ({found}, {coding}): {_effects(rules)}."
    return Reading(rules, summary, collector.warnings)


def _collect(collector: Collector, text: str, format: str | None, *, is_csv: bool) -> str:
    if "\n" not in text.strip() and not _STARTS_AS_JSON.match(text):
        text = re.sub(lines.OTHER_ENDS, "\n", text)
    if format != "lines":
        text = lines.without_comments(collector, text)
    document = _document(text, must_parse=format not in ("lines", "commas", "regexes"))
    if isinstance(document, Mapping) and document.keys() >= {"version", "rules"}:
        collector.whole_rules += _saved(document)
        return "rules"  # whatever the format, which is meant for the lists given beside it
    is_ban_box = format == "sillytavern" and frontends.ID_LIST.fullmatch(text.strip())
    if document is None or is_ban_box or format in ("lines", "commas"):
        found = _collect_text(collector, text, format, is_csv)
    else:
        found = documents.read_document(collector, document, format)
    if format not in (None, found):
        raise RequestError(f"it holds {FORMATS[found]} ({found}), not the format {format}.")
    if format != "lines":
        collector.warnings += leftovers.remarks(collector.phrases(), is_json=document is not None)
    return found


def _collect_text(collector: Collector, text: str, format: str | None, is_csv: bool) -> str:
    rows = lines.numbered(text)
    if format == "lines":
        for place, line in rows:
            collector.add(place, "words", line)
    elif format == "commas":
        lines.read_separated(collector, rows, may_be_prose=False)
    elif format == "sillytavern":
        frontends.read_ban_box(collector, rows)
    elif frontends.KOBOLD_SEPARATOR in text:
        frontends.read_kobold(collector, {"tokenbans": text.strip("\n")})
        return "kobold"
    else:
        return _guess_text(collector, text, rows, format, is_csv)
    return format


def _guess_text(
    collector: Collector, text: str, rows: list[lines.Line], format: str | None, is_csv: bool
) -> str:
    if format == "regexes" or (format is None and lines.are_regexes(rows, "lines")):
        lines.read_regexes(collector, rows)
        return "regexes"
    is_ban_box = any(frontends.ID_LIST.fullmatch(line) for _, line in rows)
    is_sure = format in MEANINGS
    if not is_ban_box and (table := layouts.find_table(text, is_sure=is_sure, is_csv=is_csv)):
        return tables.read_table(collector, table, format)
    return lines.read_plain(collector, rows, is_csv=is_csv)


def _document(text: str, *, must_parse: bool) -> Any:
    """The JSON array or object that the text is, or None."""
    try:
        document = json.loads(text, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        if isinstance(error, RequestError):
            raise
        if (must_parse or "\\" not in text) and _LIST_IN_CODE.fullmatch(text):
            strings = re.findall(f"#.*|//.*|({_STRING})", text)
            return [_unescaped(string) for string in paced(strings, 1024) if string]
        if must_parse and _STARTS_AS_JSON.match(text):
            where = f"line {error.lineno}: " if isinstance(error, json.JSONDecodeError) else ""
            reason = getattr(error, "msg", "it is too large or too deep")
            raise RequestError(
                f"{where}this is not valid JSON ({reason}). Correct it, or name the format: "
                "lines or regexes."
            ) from None
        return None
    return document if isinstance(document, list | dict) else None


def _unescaped(literal: str) -> str:
    """By way of UTF-16, which joins the halves that JavaScript writes for an emoji."""
    text: str = ast.literal_eval(literal)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's own rule, that the last one wins, could drop a ban."""
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key, value) != value:
            if not isinstance(value, int | float) or not isinstance(fields[key], int | float):
                raise RequestError(f"the key {quote(key)} is there twice. Merge the two.")
            fields[key] = max(fields[key], value, key=lambda v: math.inf if v is False else abs(v))
    return fields


def _saved(document: Mapping[str, Any]) -> tuple[Rule, ...]:
    if document["version"] != VERSION:
        raise RequestError(
            f"its version is {quote(document['version'])}, and this logitsmith reads version "
            f"{VERSION}. Upgrade logitsmith."
        )
    if unknown := document.keys() - {"version", "rules"}:
        raise RequestError(f'a rules file has only "version" and "rules", not {listed(unknown)}.')
    return parse_rules(document["rules"])


def _effects(rules: tuple[Rule, ...]) -> str:
    counts: Counter[tuple[str, str]] = Counter()
    for rule in rules:
        for selector in SELECTORS:
            if entries := getattr(rule, selector):
                counts[rule.action, _NOUNS[selector]] += len(entries)
    parts = (f"{_VERBS[a]} {n:,} {noun}{'s' * (n != 1)}" for (a, noun), n in counts.items())
    return ", ".join(parts) or "no rules"
