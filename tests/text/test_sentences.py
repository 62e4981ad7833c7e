"""Where one sentence ends and the next begins."""

import pytest

from logitsmith.text.sentences import gaps_in, split_sentences

# A bar marks each place at which a sentence begins.
TEXTS = [
    "It rains. |It pours! |Does it? |Yes.",
    "Dr. Lee met Mrs. Cho at 3.5 km. |They talked.",
    "J. R. R. Tolkien wrote it. |So did I. |Then we left.",
    "Use a tool, e.g. Git. |See fig. 3 and No. 5, etc. |Then stop.",
    "We left at 5 p.m. and slept. |It was 6 a.m. |Nobody woke.",
    '"Stop!" he said. |"Why?" |She left (at last.) |**Good.** |Bye',
    "Well... maybe. |Well... |Maybe not.",
    "ok. |then we go",
    "Open main.py or example.org/a.b now. |It was 1999. |Go.",
    "# Steps\n\n|1. Mix it.\n|2. Bake it\n|- Serve\n|**3. Eat.**",
    "This line is\nwrapped, and so,\nis this.\n|Not this\n\n|nor this",
    "```\n|x = 1\n    |y = f(x)\n|```",
    "下雨了。|他说：「走吧！」|我们走了",
    "यह है। |वह है।",
]


@pytest.mark.parametrize("marked", TEXTS)
def test_a_text_is_split_as_a_reader_would(marked):
    assert split_sentences(marked.replace("|", "")) == marked.split("|")


@pytest.mark.parametrize("marked", TEXTS)
def test_no_further_text_undoes_a_gap(marked):
    text = marked.replace("|", "")
    gaps = list(gaps_in(text))
    for end in range(len(text)):
        assert list(gaps_in(text[:end])) == [gap for gap in gaps if gap.end < end]


def test_an_empty_text_has_no_sentence():
    assert split_sentences("") == []
