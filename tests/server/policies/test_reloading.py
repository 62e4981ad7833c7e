"""Rules change while the server runs, whole or not at all."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from logitsmith.server.policies import reloading
from logitsmith.server.policies.checks import PolicyChecks
from logitsmith.server.policies.loading import PolicyLoader, PolicySources
from logitsmith.server.policies.policy import LivePolicies

from support import user
from support.scripted import Gated, checksum, checksum_reply, scripted_model, toy_vocabulary
from support.servers import CHAT, serving, serving_model, until
from support.upstream import faking


def for_cat(value):
    return [{"action": "replace", "words": ["cat"], "value": value}]


def started(model, *paths):
    loader = PolicyLoader(PolicySources(rules=paths))
    live = LivePolicies(loader.load())
    return live, reloading.Reloader(live, loader, PolicyChecks(model._backend))


def values(live):
    return [rule.value for rule in live.current.keyless.rules]


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr(reloading, "STILL_SECONDS", 0.05)
    monkeypatch.setattr(reloading, "_SECONDS_BETWEEN_LOOKS", 0.01)


@pytest.mark.parametrize(
    "broken",
    [
        "",
        " \n",
        "[]",
        "404: Not Found",
        '[{"action": "halt", "wor',
        json.dumps([{"action": "ban", "words": ["hen"]}]),
        None,
    ],
    ids=["empty", "blank", "no rules", "an error", "cut", "in conflict with the other", "gone"],
)
def test_one_bad_file_changes_nothing(scripted, save, broken, caplog):
    first = save("first.json", for_cat("fox"))
    second = save("second.json", [{"action": "halt", "words": ["dog"], "value": "No."}])
    live, reloader = started(scripted, first, second)
    before = live.current
    save("first.json", for_cat("hen"))
    if broken is None:
        second.unlink()
    else:
        second.write_text(broken)
    reloader.reload()
    assert (live.current, live.reloads, live.failed_reloads) == (before, 0, 1)
    assert "Not reloaded" in caplog.text


def test_a_file_that_was_empty_from_the_start_blocks_nothing(scripted, save):
    live, reloader = started(scripted, save("rules.json", for_cat("fox")), save("empty.txt", ""))
    save("rules.json", for_cat("hen"))
    reloader.reload()
    assert values(live) == ["hen"]


@pytest.mark.usefixtures("quickly")
def test_a_change_is_noticed_also_behind_a_swapped_link(scripted, save, tmp_path):
    for name in ("fox", "hen"):  # as Kubernetes lays out a ConfigMap
        (tmp_path / name).mkdir()
        save(f"{name}/rules.json", for_cat(name))
    (tmp_path / "data").symlink_to("fox")
    (tmp_path / "rules.json").symlink_to("data/rules.json")
    live, reloader = started(scripted, tmp_path / "rules.json")
    with reloader.watching():
        (tmp_path / "next").symlink_to("hen")
        (tmp_path / "next").replace(tmp_path / "data")
        until(lambda: values(live) == ["hen"])
        (tmp_path / "hen/rules.json").unlink()
        until(lambda: live.failed_reloads)
        save("hen/rules.json", for_cat("owl"))
        until(lambda: values(live) == ["owl"])


def test_a_file_must_stand_still_unless_the_operator_asks(scripted, save, quickly, monkeypatch):
    monkeypatch.setattr(reloading, "STILL_SECONDS", 3600)
    looks = []
    state_of = reloading.state_of
    monkeypatch.setattr(reloading, "state_of", lambda path: looks.append(path) or state_of(path))
    live, reloader = started(scripted, save("rules.json", for_cat("fox")))
    save("rules.json", for_cat("hen"))
    with reloader.watching():
        until(lambda: len(looks) > 5)
        assert values(live) == ["fox"]
        reloader.reload_soon()
        until(lambda: values(live) == ["hen"])


def test_a_running_reply_keeps_its_rules(save):
    wanted = checksum_reply("Hi", 8)
    gate = Gated(checksum, after=2)
    path = save("rules.json", [{"action": "halt", "words": ["zebra"]}])
    with scripted_model(toy_vocabulary(), gate) as model, ThreadPoolExecutor() as threads:
        live, reloader = started(model, path)
        with serving_model(model, policies=live) as server:
            running = threads.submit(server.text, max_tokens=8)
            until(gate.is_waiting)
            save("rules.json", [{"action": "halt", "substrings": [wanted[5:]]}])
            reloader.reload()
            gate.open()
            assert running.result() == wanted
            assert server.text(max_tokens=8) == wanted[:5]
            assert server.metric("logitsmith_reloads_total") == 1


def test_sighup_reloads_and_begins_a_new_audit_log(save, tmp_path):
    def said():
        return server.ok(CHAT, model="first", messages=user("?"))["choices"][0]["message"][
            "content"
        ]

    rules = save("rules.json", for_cat("fox"))
    log = tmp_path / "audit.jsonl"
    with (
        faking("a| cat|.", continues=None) as fake,
        serving("--upstream", fake.url, "--rules", rules, "--audit", log) as server,
    ):
        assert said() == "a fox."
        until(log.read_text)
        old = log.rename(tmp_path / "audit.jsonl.1")
        save("rules.json", for_cat("hen"))
        server.process.send_signal(signal.SIGHUP)
        until(lambda: "Reloaded" in server.log() and log.exists())
        assert said() == "a hen."
    assert [len(path.read_text().splitlines()) for path in (old, log)] == [1, 1]
