"""Reading policies: what a file gives, and how a bad one is refused."""

import codecs
import hashlib
import json
import logging
import os
import re
import threading

import pytest

from logitsmith import RequestError
from logitsmith.rules.compiled import text_rules
from logitsmith.rules.reports import warnings
from logitsmith.rules.rule import Rule
from logitsmith.server.policies.checks import PolicyChecks
from logitsmith.server.policies.loading import PolicyLoader, PolicySources

DIGEST = hashlib.sha256(b"two").hexdigest()
GOOD = f"""version = 1

[policies.support]
keys = ["env:SUPPORT_KEY"]
rules = ["guard.txt"]
fallback = "Désolé."

[policies.sales]
keys = [
    "env:SALES_KEY",
    "sha256:{DIGEST}",
]
shadow = ["guard.txt"]
rule_sets = {{ birds = "birds.txt" }}
"""


@pytest.fixture
def load(save, monkeypatch):
    monkeypatch.setenv("SUPPORT_KEY", "one\n")
    monkeypatch.setenv("SALES_KEY", "three")
    save("guard.txt", "cat\n")
    save("birds.txt", "hen\n")
    return lambda text, **more: PolicyLoader(PolicySources(save("p.toml", text), **more)).load()


def words(rules):
    return [word for rule in rules for word in rule.words]


def test_each_key_picks_its_policy_and_the_options_go_to_all(load, save):
    common = save("common.txt", "fox\n")
    policies = load(
        GOOD, rules=[common], shadow=[common], rule_sets={"all": common}, fallback="No."
    )
    support, sales, same, nobody = map(policies.for_key, (b"one", b"two", b"three", b"four"))
    assert (support.name, sales.name, same, nobody) == ("support", "sales", sales, None)
    assert policies.for_key(DIGEST.encode()) is policies.keyless is None
    assert (words(support.rules), words(support.shadow)) == (["fox", "cat"], ["fox"])
    assert (words(sales.rules), words(sales.shadow)) == (["fox"], ["fox", "cat"])
    assert (list(support.rule_sets), list(sales.rule_sets)) == (["all"], ["all", "birds"])
    assert (support.fallback, sales.fallback) == ("Désolé.", "No.")


@pytest.mark.parametrize(
    "data",
    [
        codecs.BOM_UTF8 + GOOD.replace("\n", "\r\n").encode(),
        GOOD.encode("utf-16"),
    ],
    ids=["Notepad", "PowerShell"],
)
def test_a_file_as_windows_saves_it(load, tmp_path, data):
    (path := tmp_path / "saved.toml").write_bytes(data)
    assert PolicyLoader(PolicySources(path)).load().for_key(b"one").fallback == "Désolé."


@pytest.mark.parametrize(
    ("old", "new", "line", "message"),
    [
        ("shadow =", "shadows =", 13, "unknown field 'shadows'. Did you mean 'shadow'"),
        ("version = 1", "version = 1\npolicy = 2", 2, "unknown field 'policy'"),
        ("env:SALES_KEY", "env:NO_SUCH_KEY", 10, "the variable NO_SUCH_KEY is unset"),
        (DIGEST, hashlib.sha256(b"one").hexdigest(), 11, "'support' has this key too"),
        (DIGEST, hashlib.sha256(b"").hexdigest(), 11, "empty key"),
        (DIGEST, DIGEST[:20], 11, "64 hexadecimal digits"),
        ("env:SALES_KEY", "sk-made-up-0123", 10, "does not belong in the file"),
        ('keys = ["env:SUPPORT_KEY"]\n', "", 3, "'support' has no key"),
        ('rules = ["guard.txt"]', 'rules = "guard.txt"', 5, "write a list of texts"),
        ('rules = ["guard.txt"]', 'rules = ["gone.txt"]', 5, "from this file's folder"),
        ('"birds.txt"', '"gone.txt"', 14, "No such file"),
        ('{ birds = "birds.txt" }', '["birds.txt"]', 14, "write it as in"),
        ('"Désolé."', "3", 6, "a fallback is a text"),
        ("policies.sales", 'policies."a\\nb"', 8, "one line of text"),
        ("version = 1", "version = 2", 1, "needs a newer logitsmith"),
        ("version = 1", "", 1, "begin the file with version = 1"),
        (GOOD, "version = 1", 1, "it has no policy"),
    ],
)
def test_a_fault_is_refused_with_its_line_and_no_key(load, old, new, line, message):
    with pytest.raises(
        RequestError, match=rf"p\.toml, line {line}: .*{re.escape(message)}"
    ) as raised:
        load(GOOD.replace(old, new))
    assert not re.search("sk-made-up|[0-9a-f]{20}", str(raised.value))


def test_a_line_is_not_looked_for_inside_a_text(load):
    fallback = '''"""\n[policies.sales]\nshadows = 1\n"""'''
    with pytest.raises(RequestError, match="line 16: unknown field"):
        load(GOOD.replace('"Désolé."', fallback).replace("shadow =", "shadows ="))


def test_what_is_no_toml_is_refused_with_its_line(load):
    with pytest.raises(RequestError, match=r"not valid TOML: .*line 8"):
        load(GOOD.replace("policies.sales", "policies.support"))


def twenty_policies_with(shared, save):
    tables = []
    for number in range(20):
        save(f"own{number}.txt", f"word{number}\n")
        digest = hashlib.sha256(bytes([number])).hexdigest()
        rules = f'rules = ["own{number}.txt", "{shared}"]'
        tables.append(f'[policies.p{number}]\nkeys = ["sha256:{digest}"]\n{rules}\n')
    return "version = 1\n" + "".join(tables)


def test_the_rules_of_a_shared_list_are_not_read_again_for_each_policy(
    load, save, scripted, monkeypatch
):
    save("big.json", json.dumps([{"action": "ban", "words": [f"w{n}"]} for n in range(500)]))
    read = []
    monkeypatch.setattr(warnings, "of_text", lambda rule: read.append(rule) or ())
    label = Rule.label.fget
    monkeypatch.setattr(Rule, "label", property(lambda rule: read.append(rule) or label(rule)))
    PolicyChecks(scripted._backend).check(load(twenty_policies_with("big.json", save)))
    assert 500 < len(read) < 10 * 500


def test_policies_that_name_one_list_share_its_index(load, save, scripted):
    save("big.txt", "\n".join(f"phrase{number}" for number in range(2000)))
    policies = load(twenty_policies_with("big.txt", save))
    PolicyChecks(scripted._backend).check(policies)
    matchers = [text_rules.matcher_for(policy.rules) for policy in policies.by_name.values()]
    assert len({id(matcher.phrases[0]) for matcher in matchers}) == 1
    assert len({id(matcher.phrases[1]) for matcher in matchers}) == 20


def test_a_fallback_that_breaks_its_policy_is_refused(load, scripted):
    policies = load(GOOD.replace("Désolé.", "No cat here."))
    with pytest.raises(RequestError, match=r"'support': The fallback .* guard\.txt#1"):
        PolicyChecks(scripted._backend).check(policies)


def test_what_shadow_rules_cannot_judge_is_named(save, scripted, caplog):
    rules = [
        {"action": "ban", "words": ["a"]},
        {"action": "ban", "ids": [5]},
        {"action": "add", "value": 2, "words": ["b"], "name": "lift"},
    ]
    policies = PolicyLoader(PolicySources(shadow=[save("next.json", rules)])).load()
    with caplog.at_level(logging.WARNING):
        PolicyChecks(scripted._backend).check(policies)
    assert re.findall(r"shadow rule (\S+) is not judged", caplog.text) == ["next.json#2", "lift"]


def test_a_pipe_is_read_once(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    threading.Thread(target=pipe.write_text, args=["cat\n"]).start()
    loader = PolicyLoader(PolicySources(rules=[pipe]))
    assert [words(loader.load().keyless.rules) for _ in range(2)] == [["cat"], ["cat"]]
