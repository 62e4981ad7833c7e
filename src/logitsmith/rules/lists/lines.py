"""Lists of plain text: an entry a line, entries between commas, or patterns."""

import re

from logitsmith.errors import quote
from logitsmith.pacing import paced
from logitsmith.rules.lists import frontends, layouts, replacements, syntax, tables
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.numbers import MEANINGS
from logitsmith.rules.lists.syntax import BULLET, SLASHED, Line, Row, numbered, unquoted

_REGEX_SYNTAX = re.compile(
    r"\(\?[a-z:=!<]|\\[bdswpDSW]|\[\^|\]?\{\d+,\d*\}|\.[*+](?!\*)|\][*+]|\(\w+\|"
    rf"|^`?{SLASHED}(?<!/)(?<!/,)`?$"
)
_STRING_IN_CODE = re.compile(r"""(r?)(["'])(.*)\2\s*,?""")


def read_text(collector: Collector, text: str, format: str | None, is_sheet: bool) -> str:
    """Reads any list that is not JSON, and returns the name of its format."""
    lines = numbered(text)
    if format == "lines":
        collector.add_all("words", lines)
        return format
    if format == "vale" or (format is None and frontends.VALE_RULE.search(text)):
        return frontends.read_vale(collector, text)
    if format in (None, "kobold") and frontends.KOBOLD_SEPARATOR in text:
        return frontends.read_kobold(collector, {"tokenbans": text.strip("\n")})

    # In SillyTavern's ban box, which has ids or quotes, "* smiles" is an entry as it stands.
    has_ids = any(frontends.ID_LIST.fullmatch(line) for _, line in lines)
    quoted = [] if is_sheet else [line for _, line in lines if frontends.BOX_QUOTED.fullmatch(line)]
    is_literal = has_ids or quoted or format in ("regexes", "sillytavern")
    bare, bullets = re.subn(rf"(?m)^[ \t]*{BULLET}", "", text)
    if has_bullets := bullets >= min(2, len(lines)) and not is_literal:
        text, lines = bare, numbered(bare)

    if are_regexes(lines, format, "lines"):
        is_markdown = not format and (has_bullets or all(line[0] == "`" for _, line in lines))
        collector.add_all("regex", ((at, _pattern(line, is_markdown)) for at, line in lines))
        return "regexes"
    if format == "replacements":
        return _read_replacements(collector, text, is_sheet)
    if format == "sillytavern" or (has_ids and format != "commas"):
        return frontends.read_ban_box(collector, lines)
    if format != "commas":
        found = layouts.find_tables(text, is_named=format in MEANINGS, is_sheet=is_sheet)
        if formats := [tables.read_table(collector, table, format) for table in found]:
            return formats[0]

    separator = _separator(lines)
    rows = [row._replace(place=at) for at, line in lines for row in syntax.rows_of(line, separator)]
    runs_on = len(lines) > 1 and all(line.endswith(separator) for _, line in lines[:-1])
    if format == "commas" or ((runs_on or len(lines) == 1) and _are_separated(rows, runs_on)):
        cells = [(row.place, cell) for row in rows for cell in row.cells.values()]
        _add_plain(collector, cells, is_sheet)
        if not format and len(cells) == len(lines) and lines[-1][1].endswith(","):
            unsure = (cell for _, cell in cells if cell == unquoted(cell))  # as in "Certainly,"
            collector.warn("The comma after {} was read as a separator. Quotes keep it.", *unsure)
        return "commas"
    if not has_bullets:  # which say where each entry begins
        _check_one_entry_each(rows, is_doubtful=runs_on or separator == "\t")
    if quoted:
        collector.warn("As in SillyTavern, quotes ban a text inside words too: {}.", *quoted)
        return frontends.read_ban_box(collector, lines)
    _add_plain(collector, lines, is_sheet)
    return "lines"


def are_regexes(lines: list[Line], format: str | None, otherwise: str) -> bool:
    """Whether the lines are patterns. Raises if only some of them look so."""
    patterns = [] if format else [line for line in lines if _REGEX_SYNTAX.search(line[1])]
    if patterns and 2 * len(patterns) <= len(lines):
        place, text = patterns[0]
        raise ambiguous(place, f"{quote(text)} looks like a pattern", "regexes", otherwise)
    return bool(patterns) or format == "regexes"


def without_slashes(pattern: str, *, in_quotes: bool = True) -> str:
    """Rewrites JavaScript's /delve/i. In quotes it needs a flag, as "/usr/" may be meant so."""
    slashed = re.fullmatch(SLASHED, pattern)
    if not slashed or (in_quotes and not slashed[2]):
        return pattern
    flags = "".join(flag for flag in slashed[2] if flag in "ims")
    return f"(?{flags}){slashed[1]}" if flags else slashed[1]


def _read_replacements(collector: Collector, text: str, is_sheet: bool) -> str:
    """Reads tables that are Markdown or name a preferred column, or else a pair from each line."""
    found = layouts.markdown_tables(text)
    if not found:
        found = layouts.find_tables(text, is_named=False, is_sheet=is_sheet)
        found = [t for t in found if "preferred" in map(layouts.heading, t.header.values())]
    if not found:
        return replacements.read_text(collector, text)
    for table in found:
        tables.read_table(collector, table, "replacements")
    return "replacements"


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


def _separator(lines: list[Line]) -> str:
    # Nothing in quotes separates, nor do the bars of <|im_end|> or a tab after a comma.
    text = re.sub(r'"[^"\n]*"|<\||\|>|(?<=[,;])\t', "", "\n".join(line for _, line in lines))
    return "\t" if "\t" in text else max("|;,，、" if "|" in text else ";,，、", key=text.count)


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
    spaced = [row for row in paced(rows, 1024) if layouts.SPACED.search(row.text)]
    has_negative = any(re.search(r"(?:^|[\s:=])[-−]\d", row.text) for row in spaced)
    if has_negative or len(spaced) > max(1, len(rows) // 2):
        cause = f"{quote(spaced[0].text)} could be a phrase, or a phrase and a number"
        raise ambiguous(spaced[0].place, cause, "lines", *MEANINGS)
    several = [row for row in rows if len(row.cells) > 1]
    for place, text, cells in several:
        parts = [cell.lower() for cell in cells.values()]
        if len(parts) == 2 and 0 < (syntax.number_in(parts[1]) or 0) <= 100:
            cause = f"{parts[1]} could be part of the phrase or its bias"
            raise ambiguous(place, cause, "lines", "biases")
        is_tight = re.search(r"[^\W\d][,;|]+[^\W\d]", text)
        most = 2 if " " not in "".join(parts) or 2 * len(several) >= len(rows) else 4  # in a phrase
        if is_doubtful or is_tight or len(several) == len(rows) or len({*parts}) > most:
            cause = f"{quote(text)} could be one entry or several"
            raise ambiguous(place, cause, "lines", "commas", *["replacements"] * (len(parts) == 2))


def _add_plain(collector: Collector, entries: list[Line], is_sheet: bool) -> None:
    """Adds phrases, or ids under the heading "token id"."""
    entries = [(place, unquoted(text)) for place, text in entries]
    has_own_line = entries[1:] and entries[0][0] != entries[1][0]
    first = entries[0][1] if has_own_line else ""
    if layouts.heading(first) == "token ids":
        collector.add_all("ids", ((place, syntax.as_id(text)) for place, text in entries[1:]))
        return
    if is_sheet and re.fullmatch("(?i)(?:word|phrase)s?", first):
        collector.warn("Skipped as the header: {}. The format `lines` would keep it.", first)
        del entries[0]
    collector.add_all("words", entries)
