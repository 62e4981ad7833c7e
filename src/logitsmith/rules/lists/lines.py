"""Lists of plain text: an entry a line, entries between commas, or patterns."""

import re

from logitsmith.errors import quote
from logitsmith.rules.lists import frontends, layouts, syntax, tables
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.numbers import MEANINGS
from logitsmith.rules.lists.syntax import BULLET, SLASHED, Entry, Row, lines_of, unquoted

_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bdswpDSW]|\[\^|\]?\{\d+,\d*\}|\.[*+](?!\*)|\][*+]|\(\w+\|"
    rf"|^`?{SLASHED}(?<!/)(?<!/,)`?$"
)
# Quotes that show a ban box. Others may be there only to hold a comma, as in CSV.
_BOX_QUOTED = re.compile(r'["“](?:[^,;"]*| [^"]*|[^"]* )["”]')
_SPACED_NUMBER = re.compile(r"^[-+−]?[\d.,]*\d (?!.*\d$)|(?:[^\s,;] ++|= *|\D:)[-+−]?[\d.,]*\d,?$")
# Nothing in quotes separates, nor do the bars of <|im_end|>, an indent or a tab after a comma.
_NO_SEPARATOR = re.compile(r'(?m)"[^"\n]*"|<\||\|>|(?<![^\n,;])[ \t]+|(?<![ \t])[ \t]+$')
_STRING_IN_CODE = re.compile(r"""(r?)(["'])(.*)\2\s*,?""")


def read_text(collector: Collector, text: str, format: str | None, is_sheet: bool) -> str:
    """Reads any list that is not JSON, and returns the name of its format."""
    lines = lines_of(text)
    if format == "lines":
        return collector.add(format, lines)
    if format == "vale" or (not format and re.search(r"""(?m)^extends:[^\S\n]*["']?\w""", text)):
        return frontends.read_vale(collector, text)
    if format in (None, "kobold") and frontends.KOBOLD_SEPARATOR in text:
        return frontends.read_kobold(collector, {"tokenbans": text.strip("\n")})

    # In SillyTavern's ban box, which has ids or quotes, "* smiles" is an entry as it stands.
    is_box = format == "sillytavern" or any(frontends.ID_LIST.fullmatch(e.text) for e in lines)
    quoted = [line.text for line in lines if _BOX_QUOTED.fullmatch(line.text) and not is_sheet]
    bare, bullets = re.subn(rf"(?m)^[ \t]*{BULLET}", "", text)
    is_literal = is_box or quoted or format == "regexes"
    if has_bullets := bullets >= min(2, len(lines)) and not is_literal:
        text, lines = bare, lines_of(bare)
    if are_regexes(lines, format, "lines"):
        is_markdown = not format and (has_bullets or all(line.text[0] == "`" for line in lines))
        patterns = (Entry(place, _pattern(line, is_markdown)) for place, line, _ in lines)
        return collector.add("regexes", patterns, "regex")
    if is_box and format not in ("commas", "replacements"):
        return frontends.read_sillytavern(collector, lines)
    if format != "commas" and (found := layouts.find_tables(text, format, is_sheet)):
        first, *_ = [tables.read_table(collector, table, format) for table in found]
        return first

    marks = _NO_SEPARATOR.sub("", text)
    separator = "\t" if "\t" in marks else max(";|,，、", key=marks.count)
    rows = syntax.rows_of(text, re.escape(separator))
    runs_on = len(lines) > 1 and all(line.text.endswith(separator) for line in lines[:-1])
    if format == "commas" or ((runs_on or len(lines) == 1) and _are_separated(rows, runs_on)):
        cells = [Entry(row.place, cell) for row in rows for cell in row.cells.values()]
        if not format and len(cells) == len(lines) and lines[-1].text.endswith(","):
            unsure = (cell for _, cell, _ in cells if cell == unquoted(cell))  # as in "Certainly,"
            collector.warn("The comma after {} was read as a separator. Quotes keep it.", *unsure)
        return _add_plain(collector, "commas", cells, is_sheet)
    if not has_bullets:  # which say where each entry begins
        _check_one_entry_each(rows, is_doubtful=runs_on or separator == "\t")
    if quoted:
        collector.warn("As in SillyTavern, quotes ban a text inside words too: {}.", *quoted)
        return frontends.read_sillytavern(collector, lines)
    return _add_plain(collector, "lines", lines, is_sheet)


def are_regexes(lines: list[Entry], format: str | None, otherwise: str) -> bool:
    """Whether the lines are patterns. Raises if only some of them look so."""
    patterns = [] if format else [line for line in lines if _REGEX_SYNTAX.search(line.text)]
    if patterns and 2 * len(patterns) <= len(lines):
        place, text, _ = patterns[0]
        raise ambiguous(place, f"{quote(text)} looks like a pattern", "regexes", otherwise)
    return bool(patterns) or format == "regexes"


def without_slashes(pattern: str, *, in_quotes: bool = True) -> str:
    """Rewrites JavaScript's /delve/i. In quotes it needs a flag, as "/usr/" may be meant so."""
    slashed = re.fullmatch(SLASHED, pattern)
    if not slashed or (in_quotes and not slashed[2]):
        return pattern
    flags = "".join(flag for flag in slashed[2] if flag in "ims")
    return f"(?{flags}){slashed[1]}" if flags else slashed[1]


def _pattern(line: str, is_markdown: bool) -> str:
    """Takes off quotes or slashes. A lone backslash is the pattern's own."""
    if is_markdown and line[0] == "`":
        line = unquoted(line)
    if not (string := _STRING_IN_CODE.fullmatch(line)):
        return "" if line in ("[", "]") else without_slashes(line, in_quotes=False)
    is_raw, _, text = string.groups()
    if not is_raw and "\\" not in text.replace("\\\\", ""):
        text = text.replace("\\\\", "\\")
    return without_slashes(text)


def _are_separated(rows: list[Row], runs_on: bool) -> bool:
    """Whether a line, or lines that end in separators, plainly hold a list rather than a phrase."""
    if all(len(row.cells) == 1 for row in rows):
        return runs_on
    if len(rows[0].cells) == 2 and layouts.NUMBER_IN_PHRASE.search(rows[0].text):
        return False
    cells = {cell.lower() for cell in rows[0].cells.values()}
    are_quoted = all(cell != unquoted(cell) for cell in cells)
    # Lines such as "utilize,use," may be the rows of a table.
    are_words = " " not in "".join(cells) and not (runs_on and " " not in rows[0].text)
    return len(cells) > 2 or (len(cells) == 2 and (are_quoted or are_words))


def _check_one_entry_each(rows: list[Row], *, is_doubtful: bool) -> None:
    """Raises at a line that may be several entries, or an entry and its number."""
    spaced = [row for row in rows if _SPACED_NUMBER.search(row.text)]
    has_negative = any(re.search(r"(?:^|[\s:=])[-−]\d", row.text) for row in spaced)
    if has_negative or len(spaced) > max(1, len(rows) // 2):
        cause = f"{quote(spaced[0].text)} could be a phrase, or a phrase and a number"
        raise ambiguous(spaced[0].place, cause, "lines", *MEANINGS)
    several = [row for row in rows if len(row.cells) > 1]
    for place, text, cells, numbers in several:
        parts = [cell.lower() for cell in cells.values()]
        if len(parts) == 2 and 0 < numbers.get(1, 0) <= 100:
            cause = f"{parts[1]} could be part of the phrase or its bias"
            raise ambiguous(place, cause, "lines", "biases")
        is_tight = re.search(r"[^\W\d][,;|]+[^\W\d]", text)
        most = 2 if " " not in "".join(parts) or 2 * len(several) >= len(rows) else 4  # in a phrase
        if is_doubtful or is_tight or len(several) == len(rows) or len({*parts}) > most:
            cause = f"{quote(text)} could be one entry or several"
            raise ambiguous(place, cause, "lines", "commas", *["replacements"] * (len(parts) == 2))


def _add_plain(collector: Collector, format: str, entries: list[Entry], is_sheet: bool) -> str:
    """Adds phrases, or ids under the heading "token id"."""
    entries = [Entry(place, unquoted(text)) for place, text, _ in entries]
    first = entries[0].text if entries[1:] and entries[0].place != entries[1].place else ""
    if layouts.heading(first) == "token ids":
        ids = (Entry(place, syntax.as_id(text)) for place, text, _ in entries[1:])
        return collector.add(format, ids, "ids")
    if is_sheet and re.fullmatch("(?i)(?:word|phrase)s?", first):
        collector.warn("Skipped as the header: {}. The format `lines` would keep it.", first)
        del entries[0]
    return collector.add(format, entries)
