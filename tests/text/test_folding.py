from hypothesis import given
from hypothesis import strategies as st

from logitsmith import Rules
from logitsmith.text.folding import fold, fold_from

ODD = "aB  \n\t.ßİйé\u0301\u200b\ufe0f\u0640\u064eｶﾞ猫’\x1c\xa0🦊"


@given(st.text(ODD, max_size=24))
def test_each_folded_character_knows_where_it_came_from(text):
    view = fold_from(text, 0)
    assert view.text == fold(text)
    spans = [*zip(view.starts, view.ends, strict=True)]
    assert "".join(fold(text[start:end]) for start, end in dict.fromkeys(spans)) == view.text


def test_places_in_a_text_longer_than_a_stretch():
    text = "ß" * 255 + "e\u0301" + " “й” é" * 30_000 + "  Cafe\u0301"
    (found,) = Rules().ban(words=["café", "e"]).violations(text)
    assert (found.start, found.end) == (len(text) - 5, len(text))
