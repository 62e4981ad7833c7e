"""What a style guide's list writes, and where."""

import pytest

from logitsmith import Rules


def loaded(tmp_path, name, text):
    (path := tmp_path / name).write_text(text)
    return Rules.load(path)


def test_a_short_entry_of_codespell_keeps_to_prose(tmp_path):
    rules = loaded(tmp_path, "dictionary.txt", "nd->and\nrecieve->receive\n")
    assert rules.apply("This nd `nd = 3` in src/nd.py") == "This and `nd = 3` in src/nd.py"
    assert not rules.violations("cat nd", "tools")


@pytest.mark.parametrize("advice", ["avoid this term", "rephrase", "use a list instead"])
def test_an_order_to_the_writer_is_not_written(tmp_path, advice):
    rules = loaded(
        tmp_path, "a.yml", f"extends: substitution\nmessage: Use %s\nswap:\n  guys: {advice}\n"
    )
    assert [rule["action"] for rule in rules.to_json()] == ["ban"]
