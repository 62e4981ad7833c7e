import json

import pytest

from logitsmith import RequestError
from logitsmith.corpus.files import read_passages, read_prompts

USER, REPLY = {"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}
PARTS = {"role": "assistant", "content": [{"type": "output_text", "text": "A"}]}
THOUGHT = {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "Hm"}]}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="replies.jsonl"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return str(tmp_path / name)

    return save


@pytest.mark.parametrize(
    ("record", "prompt"),
    [
        ("A", ""),
        ({"text": "A", "id": "x"}, ""),
        ({"prompt": "Q", "completion": "A"}, "Q"),
        ({"instruction": "Q", "output": "A", "text": "Q A"}, "Q"),
        ({"messages": [USER, REPLY]}, "Q"),
        ({"messages": [USER], "response": "A"}, "Q"),
        ({"input": [USER, {"role": "assistant", "content": "B"}], "output": "A"}, "Q\nB"),
        ({"conversations": [{"from": "human", "value": "Q"}, {"from": "gpt", "value": "A"}]}, "Q"),
        ({"choices": [{"text": "A"}]}, ""),
        ({"response": {"body": {"choices": [{"message": REPLY | {"reasoning": "Hm"}}]}}}, ""),
        ({"response": {"body": {"output": [THOUGHT, PARTS], "text": {}}}, "error": None}, ""),
    ],
)
def test_the_usual_records(saved, record, prompt):
    (passage,) = read_passages(saved(json.dumps(record)))
    assert (passage.text, passage.prompt) == ("A", prompt)


@pytest.mark.parametrize("name", ["a.json", "a.txt"])
def test_an_indented_array(saved, name):
    passages = read_passages(saved(json.dumps([{"text": "a\r\nb"}, {"text": "c"}], indent=1), name))
    assert [(p.text, p.line) for p in passages] == [("a\nb", 2), ("c", 5)]


@pytest.mark.parametrize(("text", "name"), [("[1] A note", "a.txt"), ('{"a": 1} is JSON', "a.md")])
def test_prose_is_no_record(saved, text, name):
    assert [p.text for p in read_passages(saved(text, name))] == [text]


def test_an_unusual_key(saved):
    path = saved('{"story": "A", "question": "Q"}')
    with pytest.raises(RequestError, match="--field"):
        read_passages(path)
    assert read_passages(path, field="story")[0][:3] == ("A", 1, "Q")
    assert read_passages(path, field="question")[0][:3] == ("Q", 1, "")


def test_records_without_a_reply_are_counted(saved, caplog):
    failed = {"response": {"body": {"error": {"message": "No"}}}, "error": {"message": "No"}}
    assert len(read_passages(saved(f'"A"\n{json.dumps(failed)}\n'))) == 1
    assert "1 of its records hold no reply, the first on line 2" in caplog.text


@pytest.mark.parametrize(
    ("broken", "cause"), [('{"text": "b', "line 2"), ('{"a":' * 9999, "depth")]
)
def test_a_broken_record(saved, broken, cause):
    with pytest.raises(RequestError, match=cause):
        read_passages(saved('{"text": "a"}\n' + broken))


def test_prompts_from_a_batch(saved):
    lines = [{"custom_id": 1, "body": {"messages": [USER, REPLY]}}, {"body": {"prompt": "R"}}]
    lines = [line | {"url": "/v1/any"} for line in lines]
    prompts = read_prompts(saved("\n".join(map(json.dumps, lines))))
    assert [(p.text, p.custom_id) for p in prompts] == [("Q\nA", "1"), ("R", None)]
