"""What counts as a word, a sentence, a line, a paragraph and a bullet."""

import random

import pytest

from logitsmith.text.outline import Outline

DOCUMENT = """# Tips
Dear Al,

Here they are:

1. Ask Dr. Lee. "Why? It's *late*."
2. Pay 3.5 euros
- a wrapped
  line.

```py
a = 1. B

- c
```
你好。我很好！「行く。」と言った。
"""


def read(text):
    outline = Outline()
    outline.read(text)
    return outline


@pytest.mark.parametrize(
    ("text", "unit", "count"),
    [
        ("It's a well-known fact—or so - and/or 3.5%", "words", 8),
        ("1. One\n2) Two\n* three", "words", 3),
        ("我很好，谢谢。OK", "words", 6),
        ("今日はいい天気", "words", 7),
        ("오늘은 날씨가 좋다", "words", 3),
        ("Dr. Lee paid 3.5 euros. Why? Just so", "sentences", 3),
        ("# Title\n\nTips:\n\nRed sky,\nGrey sea.", "sentences", 1),
        ("你好。我很好！真的吗?是的", "sentences", 4),
        ("「行く。」と言った。帰った。", "sentences", 2),
        ("```\na. B. C.\n```\nDone.", "sentences", 1),
        ("a\nb\n\n \nc\n", "lines", 3),
        ("a\r\nb\r\n\r\nc\n\n```\nx\n\ny\n```", "paragraphs", 3),
        ("- a\n  * b\n3. c\n• d\n**e**\n* * *\n-5\n```\n- f\n```", "bullets", 4),
        ("Cats purr.[1] The U.S. Army marches.[2] Yes.", "sentences", 3),
        ("1.第一\n２．第二\n三、第三\n> - d\n3.5 kg", "bullets", 4),
        ("word " * 1000, "words", 1000),
        ("word " * 1000, "sentences", 1),
    ],
)
def test_the_count(text, unit, count):
    assert getattr(read(text).last.totals, unit) == count


@pytest.mark.parametrize(
    ("text", "closers"),
    [
        ('He said "Go. **Now.', '**"'),
        ('He said "Go." It\'s 5 * 3, a_b and 6" wide :( ok.', ""),
        ("«Va. (Vite.", ")»"),
        ("Delete the *.tmp files, a _private name, a ` and »Hallo«.", ""),
        ("*She smiles. He", "*"),
        ("「行く。", "」"),
        ('"One.\n\nTwo.', ""),
        ("Use `a * (b`.", ""),
        ("````py\n```\na", "\n````"),
    ],
)
def test_what_is_left_open(text, closers):
    assert read(text).last.closers == closers


@pytest.mark.parametrize("seed", range(20))
def test_a_text_that_grows_and_goes_back_reads_as_a_fresh_one(seed):
    rng = random.Random(seed)
    outline = Outline()
    text = ""
    for _ in range(150):
        if rng.random() < 0.15:
            text = text[: max(len(text) - rng.randint(1, 20), 0)]
        start = len(text) % len(DOCUMENT) if rng.random() < 0.8 else rng.randrange(len(DOCUMENT))
        text += DOCUMENT[start : start + rng.randint(1, 5)]
        outline.read(text)
        assert outline.stretches == read(text).stretches, text
