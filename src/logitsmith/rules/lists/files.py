"""Reads a file of rules: one that logitsmith saved, or a list from elsewhere."""

import logging
import re
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from logitsmith.errors import RequestError, quote, suggestion
from logitsmith.rules.actions.table import ACTIONS
from logitsmith.rules.lists import documents, doubts, gitleaks, lines, modules, vale, yaml_files
from logitsmith.rules.lists.collector import Collector
from logitsmith.rules.lists.formats import FORMATS
from logitsmith.rules.lists.numbers import MEANINGS
from logitsmith.rules.lists.syntax import CSV_QUOTED
from logitsmith.rules.rule import Rule
from logitsmith.rules.selectors.table import selectors_of
from logitsmith.text.charsets import USE_UTF8, decode

_LOG = logging.getLogger("logitsmith")
_FORMATTED = re.compile(r"(?i)\s*(?:\{\\rtf|%PDF-|<!doctype html|<\?xml)")
# A quoted cell is matched too, so that none of its lines is taken for a comment.
_CELL_OR_COMMENT = re.compile(
    rf"(?m)(?<![^\n,;|\t])( *{CSV_QUOTED})(?= *(?:[,;|\t]|$))"
    r"|^[ \t]*((?:#+|//) +(?![-+][\d.,]+$)\S.*)"
)
_FENCED = re.compile(r"\A(\s*)```\w*[ \t]*(\n(?:(?!```).*\n)+)```\s*\Z")
_SEPARATOR_LINE = re.compile(r"\A(\s*+)sep=.(?=\n)")  # which Excel reads


class ReadList(NamedTuple):
    """A file's rules, a line that says how it was read, and the doubts about that."""

    rules: tuple[Rule, ...]
    summary: str
    warnings: list[str]
    format: str


def read(path: Path, format: str | None = None, encoding: str | None = None) -> tuple[Rule, ...]:
    """Returns a file's rules, and logs how it was read."""
    return read_bytes(content_of(path), path.name, format, encoding).rules


def content_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from error


def read_bytes(data: bytes, name: str, format: str | None, encoding: str | None) -> ReadList:
    """Reads the content of a file of this name, and logs how."""
    reading = parse(data, name, format, encoding)
    _LOG.info("%s", reading.summary)
    for warning in reading.warnings:
        _LOG.warning("%s: %s", name, warning)
    return reading


def parse(
    data: bytes, name: str, format: str | None = None, encoding: str | None = None
) -> ReadList:
    """Reads a file's content. Its `name` tells only whether it is a spreadsheet's, YAML or TOML."""
    if format is not None and format not in FORMATS:
        raise RequestError(
            f"There is no list format {quote(format)}. {suggestion(format, FORMATS)}"
        )
    collector = Collector()
    try:
        text, encoding = _decode(collector, data, encoding)
        found = _read_content(collector, text, name, format)
        if format not in (None, found) and found != "rules":
            raise RequestError(f"it holds {FORMATS[found]} ({found}), not the format {format}.")
    except RequestError as error:
        raise RequestError(f"{name}: {error}", code=error.code) from None
    doubts.warn_of_common_words(collector)
    rules = collector.rules(name)
    if not rules and found != "rules" and not collector.is_skipped:
        collector.warn("It has no entries.")
    summary = f"Read {name} as {FORMATS[found]} ({found}, {encoding}): {_described_effects(rules)}."
    return ReadList(rules, summary, collector.warnings(), found)


def _read_content(collector: Collector, text: str, name: str, format: str | None) -> str:
    """Gives the text to the reader of its format, and returns that format's name."""
    if gitleaks.is_gitleaks(text, name, format):
        return gitleaks.read_gitleaks(collector, _FENCED.sub(r"\1\2", text))
    document = yaml_files.document_in(_FENCED.sub(r"\1\2", text), name, format)
    if vale.is_vale_rule(document):
        return vale.read_vale(collector, document)
    if document is not None:
        found = documents.read_list(collector, document, format)
        doubts.warn_of_doubts(collector, text, is_json=True, has_numbers=False)
        return found

    if format != "lines":
        text = _without_comments(collector, text)
    if format not in ("lines", "regexes"):
        text = _FENCED.sub(r"\1\2", text)  # the lines keep their numbers
        text = _SEPARATOR_LINE.sub(r"\1", text)
        text = modules.without_declaration(text)
    is_sheet = name.lower().endswith((".csv", ".tsv"))
    in_json = documents.read_document(collector, text, format)
    found = in_json or lines.read_text(collector, text, format, is_sheet)
    if format != "lines" and found != "codespell":
        doubts.warn_of_doubts(collector, text, is_json=bool(in_json), has_numbers=found in MEANINGS)
    return found


def _decode(collector: Collector, data: bytes, named: str | None) -> tuple[str, str]:
    """Returns the text with plain line ends, and the name of its encoding."""
    text, encoding = decode(data, named, "a list")
    if _FORMATTED.match(text):
        raise RequestError("it is a formatted document. Save the list as plain text or CSV.")
    if not text.isascii():
        _warn_of_encoding(collector, text, encoding, named)
    text = re.sub("(?m)^\ufeff+", "", text)  # files that were joined have several such marks
    line_ends = r"\r\n?"
    if not re.search(r'[\n\r"]', text.strip()):  # only then do the rarer line ends count
        line_ends += r"|[\v\f\x85\u2028\u2029]"
    text = re.sub(line_ends, "\n", text)
    if encoding in ("ascii", "UTF-8-SIG"):
        encoding = "UTF-8"
    return text, encoding


def _warn_of_encoding(collector: Collector, text: str, encoding: str, named: str | None) -> None:
    """Warns if a text beyond ASCII was read by a guess, or in another encoding than was named."""
    if not named and not encoding.startswith("UTF"):
        message = f"It was read as {encoding}, which gives {{}}. If that is wrong, {USE_UTF8}."
    elif named and encoding == "UTF-8" and "utf" not in str(named).lower():
        fix = "If that is wrong, save it as UTF-8"  # a short list can be valid UTF-8 by chance
        message = f"It was read as UTF-8, not the encoding named: {{}}. {fix}."
    else:
        return
    example = next(word for word in re.split("[ \t\r\n]", text) if not word.isascii())
    collector.warn(message, example)


def _without_comments(collector: Collector, text: str) -> str:
    """Empties the lines that are comments, and warns of them."""
    comments = [comment.strip() for _cell, comment in _CELL_OR_COMMENT.findall(text) if comment]
    collector.warn("Skipped as comments: {}.", *comments)
    return _CELL_OR_COMMENT.sub(r"\1", text)


def _described_effects(rules: tuple[Rule, ...]) -> str:
    """Says what the rules do, as in "bans 3 phrases, biases 1 token id"."""
    counts: Counter[tuple[str, str]] = Counter()
    for rule in rules:
        selectors = selectors_of(rule)
        if not selectors:
            counts["has", f"{rule.action} rule"] += 1
        for selector in selectors:
            counts[ACTIONS[rule.action].verb, selector.noun] += len(rule.entries(selector.name))
    parts = []
    for (verb, noun), count in counts.items():
        plural = "" if count == 1 else "s"
        parts.append(f"{verb} {count:,} {noun}{plural}")
    return ", ".join(parts) or "no rules"
