"""Rules files: the one version that is written, and those that earlier releases wrote."""

import json
from pathlib import Path

import pytest

from logitsmith import RequestError, Rules

# Each file is what the release of its name saved for these rules.
SAVED = Path(__file__).with_name("saved")
RELEASES = {
    "cdba393": Rules()
    .ban(words=["delve", "café"], chars="—", classes=["Han"], exact=True)
    .only(token_regex=[r"^\w"], pieces=["a b"])
    .add(2.5, tokens=[" Yes"])
    .scale(0.1, substrings=["shim"], regex=["a+b"])
    .set(0, ids=[42]),
    "dfe620a": Rules()
    .replace("sign in", words=["log in"], scope=["answer"])
    .halt(copies_of=["system"], run=6)
    .halt("[No.]", copies=["one two three"], copies_of=["developer"], run=8)
    .require(words=["refund"], forms="en")
    .ban(words=["a"], scope=["reasoning", "answer", "tools"]),
}


@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_file_loads_whole_and_is_saved_as_version_3(release, tmp_path):
    rules = Rules.load(SAVED / f"{release}.json")
    assert rules == RELEASES[release]
    path = tmp_path / "rules.json"
    rules.save(path)
    assert json.loads(path.read_bytes())["version"] == 3
    assert Rules.load(path) == rules


def test_a_later_version_is_refused(tmp_path):
    path = tmp_path / "rules.json"
    path.write_text('{"version": 4, "rules": [{"action": "ban", "words": ["a"]}]}')
    with pytest.raises(RequestError, match="its version is 4, not 1, 2 or 3"):
        Rules.load(path)


def test_a_default_is_never_written():
    rules = Rules().halt("", words=["a"], copies=["b c"], run=6, exact=False, scope=None)
    assert rules.to_json() == [{"action": "halt", "words": ["a"], "copies": ["b c"]}]
    assert Rules(rules.to_json()) == rules


def test_an_empty_replacement_is_no_default():
    listing = [{"action": "replace", "value": "", "words": ["very"]}]
    assert Rules(listing).to_json() == listing
