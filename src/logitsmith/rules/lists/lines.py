"""Lists of plain text: an entry a line, entries between commas, or patterns."""

import re

from logitsmith.errors import quote
from logitsmith.rules.lists import (
    bullets,
    codespell,
    frontends,
    layouts,
    modules,
    patterns,
    syntax,
    tables,
)
from logitsmith.rules.lists.collector import Collector, ambiguous
from logitsmith.rules.lists.numbers import MEANINGS
from logitsmith.rules.lists.syntax import ListEntry, Row, lines_of, unquoted

# Quotes that show a ban box. Others may be there only to hold a comma, as in CSV.
_BOX_QUOTED = re.compile(r'["“](?:[^,;"]*| [^"]*|[^"]* )["”]')
# A number before or after a phrase, with no separator but a space, a colon or an equals sign.
_SPACED_NUMBER = re.compile(r"^[-+−]?[\d.,]*\d (?!.*\d$)|(?:[^\s,;] ++|= *|\D:)[-+−]?[\d.,]*\d,?$")
# An arrow or an equals sign between two texts, neither of which is a number.
_PAIR = re.compile(r"[^\W\d].*?(?:(?<!-)-+>|=>|→|⇒|➡|(?<![=!<>])=(?!=))\W{0,8}[^\W\d]")
_PAIR_AROUND_COLON = re.compile(r"[^:]*[^\W\d]: *+[\"']?[^\W\d]")
# Nothing in quotes separates, nor do the bars of <|im_end|>, an indent or a tab after a comma.
_NO_SEPARATOR = re.compile(r'(?m)"[^"\n]*"|<\||\|>|(?<![^\n,;])[ \t]+|(?<![ \t])[ \t]+$')


def read_text(collector: Collector, text: str, format: str | None, is_sheet: bool) -> str:
    """Reads any list that is not JSON, and returns the name of its format."""
    lines = lines_of(text)
    if format == "lines":
        return collector.add(format, lines)
    if format == "codespell" or (not format and codespell.is_dictionary(lines)):
        return codespell.read_codespell(collector, lines)
    if format not in ("regexes", "sillytavern", "kobold"):
        modules.check_is_no_code(text)
    if format in (None, "kobold") and frontends.KOBOLD_SEPARATOR in text:
        return frontends.read_kobold(collector, {"tokenbans": text.strip("\n")})

    # In SillyTavern's ban box, which has ids or quotes, "* smiles" is an entry as it stands.
    has_id_list = any(frontends.ID_LIST.fullmatch(line.text) for line in lines)
    is_ban_box = format == "sillytavern" or has_id_list
    quoted = [line.text for line in lines if not is_sheet and _BOX_QUOTED.fullmatch(line.text)]
    is_literal = is_ban_box or bool(quoted) or format == "regexes"
    without_bullets = None if is_literal else bullets.without_bullets(collector, text, lines)
    has_bullets = without_bullets is not None
    if without_bullets is not None:
        text = without_bullets
        lines = lines_of(text)

    if patterns.are_regexes(lines, format, otherwise="lines"):
        is_markdown = not format and (has_bullets or all(line.text[0] == "`" for line in lines))
        entries = (
            ListEntry(line.place, patterns.pattern_in_line(line.text, is_markdown))
            for line in lines
        )
        return collector.add("regexes", entries, "regex")
    if is_ban_box and format not in ("commas", "replacements"):
        return frontends.read_sillytavern(collector, lines)
    if format != "commas" and (found := layouts.find_tables(text, format, is_sheet)):
        formats = [tables.read_table(collector, table, format) for table in found]
        return formats[0]

    if not format:
        _check_no_pairs(lines)
    separator = _likeliest_separator(text)
    rows = syntax.rows_of(text, re.escape(separator))
    lines_run_on = len(lines) > 1 and all(line.text.endswith(separator) for line in lines[:-1])
    is_one_run = lines_run_on or len(lines) == 1
    if format == "commas" or (is_one_run and _are_separated(rows, lines_run_on)):
        cells = [ListEntry(row.place, cell) for row in rows for cell in row.cells.values()]
        if not format and len(cells) == len(lines) and lines[-1].text.endswith(","):
            # The comma may belong to the entry, as in "Certainly,".
            unsure = [cell.text for cell in cells if cell.text == unquoted(cell.text)]
            collector.warn("The comma after {} was read as a separator. Quotes keep it.", *unsure)
        return _add_plain(collector, "commas", cells, is_sheet)

    if not has_bullets:  # bullets would say where each entry begins
        _check_no_numbers(rows)
        _check_one_entry_each(rows, is_doubtful=lines_run_on or separator == "\t")
    if quoted:
        collector.warn("As in SillyTavern, quotes ban a text inside words too: {}.", *quoted)
        return frontends.read_sillytavern(collector, lines, minds_case=False)
    return _add_plain(collector, "lines", lines, is_sheet)


def _likeliest_separator(text: str) -> str:
    """Returns a tab if any separates, and otherwise the mark that does so most often."""
    separating = _NO_SEPARATOR.sub("", text)
    if "\t" in separating:
        return "\t"
    return max(";|,，、", key=separating.count)


def _are_separated(rows: list[Row], lines_run_on: bool) -> bool:
    """Whether a line, or lines that end in separators, plainly hold a list rather than a phrase."""
    if all(len(row.cells) == 1 for row in rows):
        return lines_run_on
    if len(rows[0].cells) == 2 and layouts.NUMBER_IN_PHRASE.search(rows[0].text):
        return False
    cells = {cell.lower() for cell in rows[0].cells.values()}
    are_quoted = all(cell != unquoted(cell) for cell in cells)
    # Lines such as "utilize,use," may be the rows of a table.
    may_be_table = lines_run_on and " " not in rows[0].text
    are_words = " " not in "".join(cells) and not may_be_table
    if len(cells) == 2:
        return are_quoted or are_words
    return len(cells) > 2


def _check_no_pairs(lines: list[ListEntry]) -> None:
    """Raises if the lines seem to be entries with their preferred words, as "tyre => tire" is."""
    pairs = [line for line in lines if _PAIR.match(line.text.lstrip("\"'`*"))]
    if len(lines) > 1 and all(_PAIR_AROUND_COLON.match(line.text) for line in lines):
        pairs = lines
    if 2 * len(pairs) > len(lines):
        cause = f"{quote(pairs[0].text)} could be a phrase, or a phrase and a word to prefer"
        raise ambiguous(pairs[0].place, cause, "lines", "replacements")


def _check_no_numbers(rows: list[Row]) -> None:
    """Raises if the lines may be entries with their numbers, as "delve -5" is."""
    spaced = [row for row in rows if _SPACED_NUMBER.search(row.text)]
    has_negative = any(re.search(r"(?:^|[\s:=])[-−]\d", row.text) for row in spaced)
    if has_negative or len(spaced) > max(1, len(rows) // 2):
        cause = f"{quote(spaced[0].text)} could be a phrase, or a phrase and a number"
        raise ambiguous(spaced[0].place, cause, "lines", *MEANINGS)


def _check_one_entry_each(rows: list[Row], *, is_doubtful: bool) -> None:
    """Raises at a line with a separator that may be several entries, or an entry and its bias."""
    split_rows = [row for row in rows if len(row.cells) > 1]
    are_all_split = len(split_rows) == len(rows)
    are_many_split = 2 * len(split_rows) >= len(rows)
    for row in split_rows:
        parts = [cell.lower() for cell in row.cells.values()]
        if len(parts) == 2 and 0 < row.numbers.get(1, 0) <= 100:
            cause = f"{parts[1]} could be part of the phrase or its bias"
            raise ambiguous(row.place, cause, "lines", "biases")
        lacks_space = re.search(r"[^\W\d][,;|]+[^\W\d]", row.text)  # after its separator
        are_single_words = " " not in "".join(parts)
        most_in_a_phrase = 2 if are_single_words or are_many_split else 4
        if is_doubtful or lacks_space or are_all_split or len(set(parts)) > most_in_a_phrase:
            formats = ["lines", "commas"]
            if len(parts) == 2:
                formats.append("replacements")
            raise ambiguous(row.place, f"{quote(row.text)} could be one entry or several", *formats)


def _add_plain(collector: Collector, format: str, entries: list[ListEntry], is_sheet: bool) -> str:
    """Adds phrases, or ids under the heading "token id"."""
    entries = [ListEntry(entry.place, unquoted(entry.text)) for entry in entries]
    is_first_alone = len(entries) > 1 and entries[0].place != entries[1].place
    first = entries[0].text if is_first_alone else ""  # only then could it be a header
    if layouts.heading(first) == "token ids":
        ids = (ListEntry(entry.place, syntax.as_id(entry.text)) for entry in entries[1:])
        return collector.add(format, ids, "ids")
    if is_sheet and re.fullmatch("(?i)(?:word|phrase)s?", first):
        collector.warn("Skipped as the header: {}. The format `lines` would keep it.", first)
        del entries[0]
    return collector.add(format, entries)
