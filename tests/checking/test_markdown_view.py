"""The Markdown view, against markdown-it-py on whole texts and against itself on cut ones."""

import random
import re

import pytest
from markdown_it import MarkdownIt

from logitsmith.checking.views.markdown_view import LONGEST_CONSTRUCT, MarkdownView

INLINE = ["W", "W", "W", " ", " ", " ", "`", "`", "``", "\\`", " * ", ", ", "\nW ", " [W](W) ", "—"]
SOUP = [*INLINE, *'\n\n`~>-_./:@<>()[]"&;#\\|1a猫', "```", "\n```\n", "https://", "s)", "--"]


def kinds(text):
    """Returns the text with its code in «» and its links in ‹›."""
    marks = {"code": "«»", "links": "‹›"}
    for stretch in reversed(MarkdownView().read_span(text, 0, len(text)).stretches):
        opening, closing = marks[stretch.kind]
        inside = text[stretch.start : stretch.end]
        text = text[: stretch.start] + opening + inside + closing + text[stretch.end :]
    return text.replace("»«", "")


@pytest.mark.parametrize(
    "marked",
    [
        "Set «IP_WHITELIST» in «src/a.py», or «IP\\_LIST» in «.env».",
        "Run «./login» «--force» «-f», then «os.path» or «std::vector» at «/login».",
        "Call «check»(x) with «mode=fast», «$HOME», «~/notes», «C:\\Users\\me» and «main.c».",
        "See «src/auth» and «a/b/c». Ask «@ada».",
        "Words: e.g., i.e. U.S. Ph.D. 3.5, and/or, item(s), well-known, wait...what, so--no.",
        "_Very_ **bold** __too__, 1. iPhone: yes. Note:this, 50% ~5 $5 #1 a < b, Q&A.",
        "See ‹https://a.example/x?q=1&r=(2)›. (‹www.a.example/b›), ‹acme.com›—or ‹me@a.example›!",
        '[the list](‹docs/list.md› "A title") and <‹https://a.example›>, «!»[a](‹b_(1).png›)',
        "见‹https://a.example/x›了。用«my_list»吧",
        'A «<a class="x" href="»‹/y›«">»link«</a>» «&amp;» {"«key»": "value"}',
        "| a | b |\n«|---|:-:|\n»| c | d |\n\n«---\n»x",
        "a\r\n«```py\r\nx\r\n```\r\n»b `c\r\n\r\nd` e",
        "    An indented paragraph.\n\n1. Run:\n   «```\nnot indented\n   ```\n»done",
        "> «```\n> code\n»prose",
        "«````\n```\ninner\n```\n````\n»out «```a```» out",
        "«---\nslug: a\n\ntags: [b]\n---\n»c\n«---\n»d: e",
        "«---\n»Title: a",
        "Cut short:\n«```\nx = 1»",
    ],
)
def test_what_is_code_and_what_is_a_link(marked):
    assert kinds(re.sub("[«»‹›]", "", marked)) == marked


def document(rng):
    """Returns Markdown in which each word is different, and so can be found in any parse."""

    def inline():
        return "W " + "".join(rng.choices(INLINE, k=rng.randrange(8)))

    def fence():
        marks = rng.choice(["```", "````", "~~~"])
        lines = rng.choices(["W", "", "``", "`W`", "    " + marks, "> W", marks + "W"], k=3)
        closing = rng.choice([marks, marks + marks[0], "  " + marks + " "])
        return "\n".join([marks + rng.choice(["", "W"]), *lines, closing])

    def block(depth):
        choice = rng.randrange(7 if depth < 2 else 5)
        if choice < 5:
            return [inline(), inline(), f"## {inline()}", fence(), "***"][choice]
        first, other = ("> ", "> ") if choice == 5 else rng.choice([("- ", "  "), ("1. ", "   ")])
        return first + blocks(depth + 1, 2).replace("\n", "\n" + other)

    def blocks(depth, count):
        text = block(depth)
        for _ in range(rng.randrange(count)):
            following = block(depth)
            interrupts = following.startswith(("`", "~", "#"))
            text += "\n" * rng.choice([1, 2] if interrupts else [2]) + following
        return text

    numbers = iter(range(1000))
    return re.sub("W", lambda _: f"w{next(numbers)}x", blocks(0, 5))


def kinds_by_markdown_it(text):
    found = {}
    for block in MarkdownIt().parse(text):
        for token in block.children or [block]:
            is_code = token.type in ("fence", "code_inline")
            for word in re.findall(r"w\d+x", f"{token.info} {token.content}"):
                found[word] = "code" if is_code else "prose"
            for word in re.findall(r"w\d+x", token.attrs.get("href", "")):
                found[word] = "links"
    return found


def test_it_agrees_with_markdown_it_wherever_a_text_is_cut():
    rng = random.Random(1)
    seen = set()
    for _ in range(600):
        whole = document(rng)
        view = MarkdownView()
        for cut in [*sorted(rng.choices(range(len(whole)), k=3)), len(whole)]:
            text = whole[:cut]
            if re.search(r"\]\(\w*$", text):  # the address of an unfinished link is one already
                continue
            expected = kinds_by_markdown_it(text)
            for word in re.finditer(r"w\d+x", text):
                (kind,) = view.read_span(text, *word.span()).kinds
                assert kind == expected[word[0]], (word[0], text)
                seen.add(kind)
    assert seen == {"prose", "code", "links"}


def test_what_is_decided_stays_so_and_a_rollback_leaves_no_trace():
    rng = random.Random(2)
    for _ in range(400):
        view = MarkdownView()
        text = ""
        decided = []  # for each character, its kinds and the length at which they were decided
        for _ in range(30):
            if rng.random() < 0.15:
                text = text[: rng.randrange(len(text) + 1)]
                view.rollback(len(text))
                decided = [(known, length) for known, length in decided if length <= len(text)]
            text += rng.choice(SOUP)[: rng.choice([1, 9, 9])]
            fresh = MarkdownView()
            for at in range(len(text)):
                reading = view.read_span(text, at, at + 1)
                assert reading.kinds == fresh.read_span(text, at, at + 1).kinds, (at, text)
                if at < len(decided):
                    assert reading.kinds == decided[at][0], (at, text)
                elif at == len(decided) and reading.is_decided:
                    decided.append((reading.kinds, len(text)))


@pytest.mark.parametrize(
    ("text", "is_decided"),
    [
        *[(text, True) for text in ("cat ", "cat,", "cat—", "`cat` ", "```\ncat", "`a cat\n\n")],
        *[(text, False) for text in ("cat", "cat.", "cat_", "`cat and", "[a](cat", "<a cat")],
    ],
)
def test_only_what_could_still_change_is_undecided(text, is_decided):
    start = text.index("cat")
    assert MarkdownView().read_span(text, start, start + 3).is_decided == is_decided


@pytest.mark.parametrize("beginning", ["`cat", "cat", "<a b='cat", "```cat", "https://cat"])
def test_nothing_stays_undecided_for_long(beginning):
    text = beginning + "a" * 2 * LONGEST_CONSTRUCT
    assert MarkdownView().read_span(text, len(beginning) - 3, len(beginning)).is_decided


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("So `a", "code"),
        ("```\na\n", "code"),
        ("```\na\n```\n", "prose"),
        ("So https://a", "links"),
    ],
)
def test_the_kind_of_the_next_character(text, kind):
    assert MarkdownView().kind_at_end(text) == kind
