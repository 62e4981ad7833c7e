"""Reads one construct of Markdown, in a text that may still grow.

Each function reads a `Window`, and raises `UndecidedError` if later text could change the result.
The rules are CommonMark's, but a fence may have any indentation, and only its own closing line or
the end of its quote ends it. Models often indent the lines of a list's code wrongly.
"""

from typing import NamedTuple

import regex

from logitsmith.api.parts import TextKind
from logitsmith.text import names

_RUN_CHARACTER = rf"(?:{names.NAME_CHARACTER}|\\(?=\w))"
# The characters at a text's end that could be the beginning of a construct, or of a longer name.
OPEN_END = regex.compile(rf"(?rV1)[{names.NAME_CHARACTER}\\\](&\"!\[{{]*")
NEXT_CONSTRUCT = regex.compile(
    rf"""(?V1x)
      (?P<line_end> \n )
    | (?P<escape> \\ [[!-~]--[\w]] )
    | (?P<code_span> `++ )
    | (?P<target> \]\( )
    | (?P<tag> < )
    | (?P<placeholder> \$\{{ | \{{\{{ )
    | (?P<operator> !(?=\[) | (?<=\[)!(?=[A-Z]) | != )           # of an image or an alert, too
    | (?P<name> &\#?\w{{1,32}}; | (?<=") \w++ (?=":) )        # an entity, or a key of JSON
    | (?<! {names.NAME_CHARACTER} )
      (?: \p{{Latin}}++ (?! {_RUN_CHARACTER} | [(\[] ) (*SKIP)(*FAIL)   # most runs are plain words
        | (?P<run> {_RUN_CHARACTER}++ ) )
    """
)

_QUOTES = r"[ \t>]*+"
_BULLET = r"(?:[-*+]|\d{1,9}[.)])[ \t]"
_FENCE = r"(?:(?P<fence>`{3,}+)[^`\n]*+|(?P<fence>~{3,}+)[^\n]*+)\n"
_RULE = r"[ \t>|:]*+(?:-[ \t|:]++)*+--[ \t|:\-]*+\r?\n"  # also the one under a table's head
_BLOCK = regex.compile(rf"(?P<margin>(?:[ \t>]|{_BULLET})*+){_FENCE}|{_RULE}")
_NEW_PARAGRAPH = regex.compile(rf"{_QUOTES}(?:\r?\n|#{{1,6}}[ \t]|{_BULLET}|{_FENCE})|{_RULE}")
_HEADING = regex.compile(rf"(?:[ \t>]|{_BULLET})*+#{{1,6}}[ \t]")
_MARGIN = regex.compile(rf"{_QUOTES}(?s:.)")
_CLOSING_LINE = regex.compile(rf"(?P<margin>{_QUOTES})(?P<fence>([`~+-])\3*+)[ \t\r]*+\n")
_FRONT_MATTER = regex.compile(r"(?P<fence>---|\+\+\+)\r?\n(?=[a-z_\"][\w\"-]{0,64} *[:=])")
_BACKTICKS_OR_LINE_END = regex.compile(r"`++|\n")
_TARGET = regex.compile(r"\]\( *+(?P<address>(?:[^\s()<`]|\([^\s()`]*+\)?)*+)")
_TAG = regex.compile(
    r"</?[A-Za-z][\w-]*+"
    r"""(?:(?: ++|\r?\n *+)[\w:.-]++(?:=(?:"[^"\n]*+"|'[^'\n]*+'|[^\s"'<>`]++))?)*+ *+/?>"""
)
# A comment, or an element whose content is code.
_RAW_HTML = regex.compile(r"(?si)<!--.*?-->|<(pre|code|script|style)[\s>].*?</\1>")
_PLACEHOLDER = regex.compile(r"\$\{[^{}\n]*+\}|\{\{[^{}\n]*+\}\}")
_ADDRESS_IN_TAG = regex.compile(r"""(?i)\s(?:href|src)=["']?\K[^\s"'>]+""")
_REST_OF_LINK = regex.compile(rf"(?V1){names.LINK_CHARACTER}*+")
_CALL = regex.compile(r"""(?<=\w)(?:\((?!e?s\))|\[[0'"-])""")  # but not "item(s)" or "item[1]"
_LONGEST_HEADING = 256  # characters
_MOST_FURTHER_INDENTED = 3  # spaces, by which a closing fence may stand right of its opening one


class UndecidedError(Exception):
    """The text so far does not show what stands at the cursor."""


class Window(NamedTuple):
    """The text that a construct may take, from its start. If it `is_last`, no more will come."""

    text: str
    is_last: bool

    def match(self, pattern: "regex.Pattern[str]", at: int = 0) -> "regex.Match[str] | None":
        """Matches a pattern. The text's end counts as a line's."""
        if self.is_last:
            return pattern.match(self.text + "\n", at)
        found = pattern.match(self.text, at, partial=True)
        if found and found.partial:
            raise UndecidedError
        return found

    def check_over(self, end: int) -> None:
        """Raises if a construct that ends at a place could still grow."""
        if end >= len(self.text) and not self.is_last:
            raise UndecidedError


class Stretch(NamedTuple):
    """Some text that is no prose. If it `is_fenced`, the next stretch may go on with its line."""

    start: int
    end: int
    kind: TextKind
    is_fenced: bool = False


class Construct(NamedTuple):
    """How many characters have been read, and the stretches among them."""

    length: int
    stretches: tuple[Stretch, ...] = ()


class Fence(NamedTuple):
    """An open code block: the marks that began it, and what stood before them in their line."""

    marks: str
    margin: str

    def is_left_by(self, line: Window) -> bool:
        """Whether a line lies outside the quote that the block is in."""
        quotes = self.margin.count(">")
        if not quotes:
            return False
        margin = line.match(_MARGIN)
        return margin is None or margin[0].count(">") < quotes

    def is_closed_by(self, line: Window) -> bool:
        closing = line.match(_CLOSING_LINE)
        return (
            closing is not None
            and closing["fence"].startswith(self.marks)
            and closing["margin"].count(">") == self.margin.count(">")
            and len(closing["margin"].expandtabs(4))
            <= len(self.margin.expandtabs(4)) + _MOST_FURTHER_INDENTED
        )


def block_line(line: Window, *, is_first: bool) -> tuple[Construct, Fence | None] | None:
    """Reads a line that opens a fence or is a rule. Returns None for any other.

    A page's settings, between two rules at its top, are read as if they were fenced.
    """
    if is_first and (found := line.match(_FRONT_MATTER)):
        stretch = Stretch(0, found.end(), "code", is_fenced=True)
        return Construct(found.end(), (stretch,)), Fence(found["fence"], "")
    found = line.match(_BLOCK)
    if not found:
        return None
    length = min(found.end(), len(line.text))
    fence = Fence(found["fence"], found["margin"]) if found["fence"] else None
    stretch = Stretch(len(found["margin"] or ""), length, "code", is_fenced=True)
    return Construct(length, (stretch,)), fence


def inline(found: "regex.Match[str]", window: Window) -> Construct:
    """Reads the construct whose beginning `NEXT_CONSTRUCT` has found."""
    length = len(found[0])
    match found.lastgroup:
        case "code_span":
            before = found.string[max(found.start() - _LONGEST_HEADING, 0) : found.start()]
            return _code_span(window, before.rpartition("\n")[2])
        case "target":
            return _link_target(window)
        case "tag":
            return _html_tag(window)
        case "run":
            return _bare_run(window, min(length, len(window.text)))
        case "placeholder":
            return _placeholder(window)
        case "name" | "operator":
            return Construct(length, (Stretch(0, length, "code"),))
    return Construct(length)


def _code_span(window: Window, line_so_far: str) -> Construct:
    """Reads from some backticks to as many others. With none in their paragraph, they are prose."""
    marks = _BACKTICKS_OR_LINE_END.finditer(window.text)
    opening = next(marks)
    for mark in marks:
        if mark[0] != "\n":
            window.check_over(mark.end())
            if mark[0] == opening[0]:
                return Construct(mark.end(), (Stretch(0, mark.end(), "code"),))
        elif _HEADING.match(line_so_far) or window.match(_NEW_PARAGRAPH, mark.end()):
            return Construct(opening.end())
    window.check_over(len(window.text))
    return Construct(opening.end())


def _link_target(window: Window) -> Construct:
    """Reads the "](" after a link's text, and the address."""
    found = _TARGET.match(window.text)
    assert found is not None
    window.check_over(found.end())
    return Construct(found.end(), (Stretch(found.start("address"), found.end(), "links"),))


def _html_tag(window: Window) -> Construct:
    """Reads a tag, or else the "<" alone."""
    if found := window.match(_RAW_HTML):
        return Construct(found.end(), (Stretch(0, found.end(), "code"),))
    found = window.match(_TAG)
    if not found:
        return Construct(1)
    stretches = []
    done = 0
    for address in _ADDRESS_IN_TAG.finditer(found[0]):
        stretches.append(Stretch(done, address.start(), "code"))
        stretches.append(Stretch(address.start(), address.end(), "links"))
        done = address.end()
    return Construct(found.end(), (*stretches, Stretch(done, found.end(), "code")))


def _placeholder(window: Window) -> Construct:
    """Reads one of a shell or a template, or else its first character alone."""
    found = window.match(_PLACEHOLDER)
    return Construct(found.end(), (Stretch(0, found.end(), "code"),)) if found else Construct(1)


def _bare_run(window: Window, length: int) -> Construct:
    """Reads so many name characters: a word, a name, or the beginning of a link."""
    run = window.text[:length]
    start = names.link_start_in(run)
    if start is not None:
        rest = _REST_OF_LINK.match(window.text, length)
        assert rest is not None
        window.check_over(rest.end())
        link = names.without_closing_punctuation(window.text[start : rest.end()])
        return Construct(rest.end(), (Stretch(start, start + len(link), "links"),))
    if window.text.startswith("(", length):
        window.check_over(length + len("(es"))
    if window.text.startswith("[", length):
        window.check_over(length + len("["))
    if names.is_plainly_no_word(run) or _CALL.match(window.text, length):
        name = names.without_closing_punctuation(run)
        return Construct(length, (Stretch(0, len(name), "code"),))
    return Construct(length)
