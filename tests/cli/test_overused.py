import os
import subprocess
import sys
from pathlib import Path

import pytest

from logitsmith import Rules
from logitsmith.cli import overused

from support import user
from support.servers import COMMAND

STORIES = [
    "Rain fell. Her voice was barely above a whisper, and Elara’s cat couldn’t help but purr.",
    "It was one of the days. “Go,” said Elara, barely\nabove a whisper. The sun-kissed lighthouse.",
    "He couldn't help but grin at the lighthouse. It was one of the best, a sun-kissed tower.",
    "Barely above a whisper, one of the men counted 1969 coins; Elara couldn’t help but hear.",
    "Zorp zorp zorp zorp zorp zorp. The lighthouses stood on a sun-kissed rock in 1969.",
    "They sold the lighthouse in 1969, as well as the boat, and Elara left for the city.",
]
SLOP = {"Elara", "barely above a whisper", "couldn’t help but", "sun-kissed"}
ROWS = [{"text": story} for story in STORIES]


def phrases(result):
    return {finding["phrase"] for finding in result.json()["overused"]}


def test_it_ranks_whole_phrases_that_recur_across_replies(cli, write):
    files = [write(f"{n}.txt", story) for n, story in enumerate(STORIES)]
    result = cli("overused", "--json", *files)
    assert phrases(result) == SLOP | {"lighthouse"}
    first = result.json()["overused"][0]
    assert (first["phrase"], first["replies"], first["uses"]) == ("Elara", 4, 4)
    assert first["example"] == "…barely above a whisper, and Elara’s cat couldn’t help but purr."
    assert "--prompts" in result.err
    heading, row = cli("overused", "--top", 1, *files).out.splitlines()
    assert heading.split() == ["Replies", "Uses", "Ratio", "Phrase", "Example"]
    assert row.split()[:4] == ["4", "4", ">999×", "Elara"]


def test_words_from_the_prompts_do_not_count(cli, write):
    prompt = "Write a tale about lighthouses."
    chats = [{"messages": [*user(prompt), {"role": "assistant", "content": s}]} for s in STORIES]
    assert phrases(cli("overused", "--json", write("chats.jsonl", chats))) == SLOP
    apart = [write("r.jsonl", ROWS), "--prompts", write("p.txt", prompt)]
    assert phrases(cli("overused", "--json", *apart)) == SLOP


def among_other_words(*sentences, prompt=""):
    """Each sentence is a reply, after a hundred words that no other has."""
    return [
        {"prompt": prompt, "text": f"{' '.join(f'w{n}x{i} the' for i in range(50))}. {sentence}"}
        for n, sentence in enumerate(sentences)
    ]


@pytest.mark.parametrize(
    ("sentences", "prompt", "expected"),
    [
        (["Weathered lighthouse."] * 3, "A lighthouse", {"Weathered"}),
        (["Out of the way you go."] * 3, "", {"Out of the way you go"}),
        (["Out of the way you go."] * 3, "Say: out of the way you go", set()),
        (["Shan't go.", "Shan't do.", "Shan't say.", "Shan'a."], "", {"Shan't"}),
        (["At the end of."] * 3 + ["So."] * 40, "", set()),
    ],
    ids=["a prompt's word", "common words", "an echo", "a contraction", "a stock phrase"],
)
def test_what_counts(cli, write, sentences, prompt, expected):
    replies = write("r.jsonl", among_other_words(*sentences, prompt=prompt))
    assert phrases(cli("overused", "--json", replies)) == expected


def test_a_batchs_prompt_concerns_its_own_replies(cli, write):
    replies = write("out.jsonl", [{"custom_id": str(n)} | row for n, row in enumerate(ROWS)])
    asked = write("in.jsonl", [{"custom_id": "0", "body": {"prompt": "Tell of Elara"}}])
    found = cli("overused", "--json", replies, "--prompts", asked).json()["overused"]
    assert [f["replies"] for f in found if f["phrase"] == "Elara"] == [3]


def test_a_baseline_takes_all_the_files_after_it(cli, write, monkeypatch):
    monkeypatch.setitem(sys.modules, "wordfreq", None)
    filler = "It was one of the days, but he would help a man above all. " * 400
    books = [write("a.txt", filler), write("b.txt", "Elara saw the lighthouse.\n" * 200)]
    result = cli("overused", write("r.jsonl", ROWS), "--baseline", *books, "--json")
    assert (result.json()["replies"], phrases(result)) == (6, SLOP - {"Elara"})
    assert "Name the replies first" in cli("overused", "--baseline", *books, "r.jsonl").err
    assert "pip install 'logitsmith[overused]'" in cli("overused", "r.jsonl").err


def test_a_script_without_spaces(cli, write):
    replies = write(
        "r.jsonl",
        [{"text": f"{a}不禁想起{b}"} for a, b in zip("我你他她", "山水天地", strict=True)],
    )
    result = cli(
        "overused", "--json", replies, "--baseline", write("b.txt", "今天天气很好。" * 200)
    )
    assert phrases(result) == {"不禁想起"}


def test_saved_rules_load_and_find_what_was_counted(cli, write):
    result = cli("overused", "--json", "--save", "slop.json", write("r.jsonl", ROWS))
    found = [v.entry for story in STORIES for v in Rules.load("slop.json").violations(story)]
    counts = {f["phrase"]: f["uses"] for f in result.json()["overused"]}
    assert counts == {entry: found.count(entry) for entry in found}
    assert not Rules.load("slop.json").violations(f"`{found[0]}`")


def test_saved_rules_remove_what_they_name_from_a_real_model(cli, write, model):
    options = {"n": 4, "seed": 1, "max_tokens": 8, "temperature": 0.3}
    before = [reply.text for reply in model.chat("Tell a fairy tale.", **options)]
    replies = write("r.jsonl", [{"prompt": "Tell a fairy tale.", "text": text} for text in before])
    named = [phrase.lower() for phrase in phrases(cli("overused", "--json", "--save=s", replies))]
    assert any(phrase in text.lower() for phrase in named for text in before)
    after = [r.text for r in model.chat("Tell a fairy tale.", rules=Rules.load("s"), **options)]
    assert not any(f" {phrase} " in f" {text.lower()} " for phrase in named for text in after)
    assert cli("check", "--rules", "s", write("a.jsonl", [{"text": t} for t in after])).code == 0


@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_replies_pasted_into_one_text(cli, gap):
    result = cli("overused", "--json", stdin=gap.join(s.replace("\n", " ") for s in STORIES))
    assert (result.json()["replies"], "counts as a reply" in result.err) == (6, True)


def test_an_empty_list_is_never_saved(cli, write):
    write("mine.txt", "delve")
    for name in ("mine.txt", "new.json"):
        result = cli("overused", "--force", "--save", name, stdin="a cat\nthe dog\nsome fish")
        assert (result.code, "Nothing was saved" in result.err) == (0, True)
    assert Path("mine.txt").read_text() == "delve"
    assert not Path("new.json").exists()


@pytest.mark.parametrize("name", ["0.txt", "~/0.txt"])
def test_a_file_is_overwritten_only_with_force(cli, write, monkeypatch, name):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    first, *others = [write(f"{n}.txt", story) for n, story in enumerate(STORIES)]
    refused = cli("overused", "--save", name, *others)
    assert (refused.code, "--force" in refused.err) == (2, True)
    assert "Comparing" not in refused.err
    assert Path(first).read_text(encoding="utf-8") == STORIES[0]
    assert cli("overused", "--force", "--save", name, *others).code == 0
    assert Rules.load(first).violations("Elara")


def test_a_file_that_appears_during_the_work_stays(cli, write, monkeypatch):
    rank = overused.Ranking

    def rank_while_a_file_appears(*arguments):
        write("slop.json", "mine")
        return rank(*arguments)

    monkeypatch.setattr(overused, "Ranking", rank_while_a_file_appears)
    result = cli("overused", "--save", "slop.json", write("r.jsonl", ROWS))
    assert (result.code, "--force" in result.err, "Elara" in result.out) == (2, True, True)
    assert Path("slop.json").read_text() == "mine"


def test_force_does_not_overwrite_standard_input(tmp_path):
    stories = tmp_path / "stories.txt"
    stories.write_text("\n\n".join(STORIES), encoding="utf-8")
    with stories.open("rb") as file:
        line = [COMMAND, "overused", "--force", "--save", stories]
        result = subprocess.run(line, stdin=file, capture_output=True, text=True, check=False)
    assert (result.returncode, "would overwrite" in result.stderr) == (2, True)


def test_a_device_or_a_link_to_a_new_file_needs_no_force(cli, write):
    Path("link.json").symlink_to("new.json")
    for name in (os.devnull, "link.json"):
        assert cli("overused", "--save", name, write("r.jsonl", ROWS)).code == 0
    assert Rules.load("new.json").violations("Elara")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["r.jsonl", "--save", "r.jsonl", "--force"], "would overwrite"),
        (["one.txt", "--baseline", "r.jsonl", "--save", "./r.jsonl", "--force"], "would overwrite"),
        (["r.jsonl", "--save", "."], "is a folder"),
        (["r.jsonl", "--save", "none/slop.json"], "Cannot write"),
        (["one.txt"], "Give 3 replies or more"),
        (["r.jsonl", "--language", "zh"], "no word frequencies for 'zh'"),
        (["r.jsonl", "--language", "sl"], "do not seem to be prose in the language 'sl'"),
        (["r.jsonl", "--baseline", "empty.txt"], "has no words"),
    ],
)
def test_mistakes(cli, write, arguments, message):
    before = Path(write("r.jsonl", ROWS * 2)).read_bytes()
    write("one.txt", STORIES[0]), write("empty.txt", "")
    result = cli("overused", *arguments)
    assert (result.code, message in result.err) == (2, True)
    assert Path("r.jsonl").read_bytes() == before
