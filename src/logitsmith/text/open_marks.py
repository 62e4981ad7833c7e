"""Follows the quotations, brackets and emphasis that a text has opened and not closed."""

import regex

from logitsmith.text.words import has_word

_CLOSER_OF = dict(zip("“„«‘「『(（", "”“»’」』)）", strict=True))
_MARK = regex.compile(r"""\*{1,3}|_{1,2}|`+|["'“”„«»‘’「」『』()（）]""")
_DEEPEST = 8

OpenMarks = tuple[str, ...]  # what would close each, from the outermost in


def open_after(before: OpenMarks, text: str, start: int, end: int) -> OpenMarks:
    """Returns what is open at the end of a stretch of a text, given what was at its start.

    >>> text = '"It\\'s *late* (and **cold. So'
    >>> open_after((), text, 0, len(text))
    ('"', ')', '**')
    """
    marks = list(before)
    doubtful = set()  # begun inside a sentence and not closed in it, as in "*args", they are none
    for found in _MARK.finditer(text, start, end):
        mark = found[0]
        previous = text[max(found.start() - 1, 0) : found.start()]
        following = text[found.end() : min(found.end() + 1, end)]
        if marks and marks[-1][0] == "`" and mark != marks[-1]:
            continue  # in code
        if mark in marks and _may_close(mark, previous, following):
            del marks[len(marks) - 1 - marks[::-1].index(mark) :]
        elif len(marks) < _DEEPEST and _may_open(mark, previous, following):
            marks.append(_CLOSER_OF.get(mark, mark))
            if mark[0] == "`" or (mark in "*_" and has_word(text[start : found.start()])):
                doubtful.add(mark)
    return tuple(mark for mark in marks if mark not in doubtful)


def without_emphasis(marks: OpenMarks) -> OpenMarks:
    """Returns those that go on past the end of a line."""
    return tuple(mark for mark in marks if mark[0] not in "*_`")


def _may_close(mark: str, previous: str, following: str) -> bool:
    if mark[0] in "'’_":
        return bool(previous.strip()) and not following.isalnum()
    return mark[0] not in '*"' or bool(previous.strip())


def _may_open(mark: str, previous: str, following: str) -> bool:
    if mark == "«":  # in German it closes
        return not previous.strip()
    if mark in _CLOSER_OF or mark[0] == "`":
        return mark != "(" or not (previous and previous in ":;")  # a face
    if mark == "'":  # and not "'tis" or "'90s"
        return not previous.strip() and following.isupper()
    if mark[0] not in '*_"' or not following.strip() or following in ".,":
        return False
    return not (previous.isascii() and (previous.isalnum() or previous in tuple(".,!?")))
