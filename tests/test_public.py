"""The released interface must stay a subset of today's. Lines may be added here, never changed.

Everything is reached as a user would reach it, so that no internal path is pinned.
"""

import dataclasses
import inspect
import json
import re
import subprocess
import sys

import pytest

import logitsmith
from logitsmith import Model, Reply, Rules, Stream, Token, Vocabulary
from logitsmith.integrations import llama_cpp, vllm

from support import GPT2
from support.servers import COMMAND

SIGNATURES = {
    Rules: lambda rules=(): None,
    Rules.ban: lambda self, *unnamed, **selectors: None,
    Rules.only: lambda self, *unnamed, **selectors: None,
    Rules.add: lambda self, value, *unnamed, **selectors: None,
    Rules.scale: lambda self, value, *unnamed, **selectors: None,
    Rules.set: lambda self, value, *unnamed, **selectors: None,
    Rules.replace: lambda self, value, *unnamed, **selectors: None,
    Rules.halt: lambda self, value="", *unnamed, **selectors: None,
    Rules.require: lambda self, *unnamed, **selectors: None,
    Rules.load: lambda path, format=None: None,
    Rules.save: lambda self, path: None,
    Rules.to_json: lambda self: None,
    Rules.violations: lambda self, text: None,
    Rules.compile: lambda self, vocabulary: None,
    Model.load: (
        # Without `parallel` there are still 4 slots, unless memory is short.
        lambda source, *, parallel=None, context=None, threads=None, gpu_layers=-1, engine=None: (
            None
        )
    ),
    Model.chat: lambda self, messages, **options: None,
    Model.complete: lambda self, prompt, **options: None,
    Model.stream_chat: lambda self, messages, **options: None,
    Model.stream_complete: lambda self, prompt, **options: None,
    Model.choose: lambda self, messages, options, *, raw=False: None,
    Model.close: lambda self: None,
    Vocabulary.load: lambda source: None,
    Vocabulary.encode: lambda self, text: None,
    Vocabulary.decode: lambda self, ids: None,
    llama_cpp.RulesProcessor: lambda rules, llama: None,
    vllm.xargs: lambda rules, vocabulary=None: None,
}
# What functions have gained, and new ones. Each must hold beside the lines above.
ADDED = {
    Rules.load: lambda path, format=None, *, encoding=None: None,
    Rules.violations: lambda self, text, part="answer": None,
    Model.load: lambda source, *, cache_type=None, cache_ram=2048, drafts=True: None,
    Model.connect: lambda url, model=None, *, api_key=None: None,
    Rules.apply: lambda self, text: None,
    Stream.parts: lambda self: None,
}
SAMPLERS = """temperature dynatemp_range dynatemp_exponent top_k top_p min_p typical_p tfs_z
    top_n_sigma xtc_probability xtc_threshold min_keep repeat_penalty repeat_last_n mirostat
    frequency_penalty presence_penalty dry_multiplier dry_base dry_allowed_length mirostat_tau
    dry_penalty_last_n mirostat_eta top_a smoothing_factor smoothing_curve adaptive_target
    adaptive_decay"""
FIELDS = f"""{SAMPLERS} dry_sequence_breakers max_tokens min_tokens ignore_eos stop n seed echo
    logprobs top_logprobs logprobs_mode response_format grammar samplers rules logit_bias
    logit_bias_type allowed_token_ids custom_token_bans banned_tokens bad_words banned_strings
    banned_phrases banned_regex bad_words_ids scope lookback prediction repeatable"""
CHAT_FIELDS = """tools tool_choice parallel_tool_calls reasoning_effort reasoning_budget_tokens
    reasoning_format chat_template_kwargs continue_final_message"""
FORMATS = "rules request lines commas array biases multipliers counts regexes sillytavern kobold"
FORMATS += " replacements vale codespell"
RULE_FLAGS = "ban ban-chars ban-class bias rules format"
RULE_FLAGS += " replace require ban-regex forms scope encoding"
MODEL_FLAGS = "model m threads context gpu-layers engine"
MODEL_FLAGS += " cache-type cache-ram drafts upstream upstream-key upstream-timeout vocab"
FLAGS = {
    "serve": f"""{MODEL_FLAGS} host port parallel api-key rules rule-set format client-vocab strict
        cors-origin limit repeatable reasoning-format continue-assistant""",
    "generate": f"""{MODEL_FLAGS} {RULE_FLAGS} {SAMPLERS.replace("_", "-")} system raw
        max-tokens min-tokens stop seed json-schema lookback reasoning-effort
        reasoning-budget-tokens repeatable""",
    "explain": f"vocab model m {RULE_FLAGS} json",
    "check": f"{RULE_FLAGS} part fix field json",
    "overused": "baseline language prompts top save force field encoding json",
    "choose": f"{MODEL_FLAGS} option system raw repeatable json",
    "batch": f"{MODEL_FLAGS} {RULE_FLAGS} parallel repeatable strict limit json",
    "export": f"vocab model m {RULE_FLAGS} to allow-loss max-entries",
}
ROUTES = """/v1/chat/completions /v1/completions /v1/choose /v1/rules/explain /tokenize /detokenize
    /v1/models /v1/models/{name} /health /ready /metrics /v1/responses /completion /apply-template
    /props"""
VERSION_1 = r"""{"version": 1, "rules": [
  {"action": "ban", "chars": "—", "classes": ["Han"], "words": ["delve"], "exact": true},
  {"action": "only", "token_regex": ["^\\w"], "pieces": ["a b"]},
  {"action": "add", "value": 2.5, "tokens": [" Yes"]},
  {"action": "scale", "value": 0.1, "substrings": ["shim"], "regex": ["a+b"]},
  {"action": "set", "value": 0.0, "ids": [42]}
]}
"""
VERSION_2 = """{"version": 2, "rules": [
  {"action": "replace", "value": "sign in", "words": ["log in"], "scope": ["answer"]},
  {"action": "halt", "value": "[No.]", "copies_of": ["system"], "run": 8},
  {"action": "require", "words": ["refund"], "forms": "en"},
  {"action": "ban", "copies": ["one two three four five six"]}
]}
"""


def names(text):
    return set(text.split())


def assert_extends(function, released):
    """The released parameters keep their kinds, defaults and positions. New ones are optional."""
    now = [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
    before = list(inspect.signature(released).parameters.values())
    positional = [p for p in before if p.kind == p.POSITIONAL_OR_KEYWORD]
    assert now[: len(positional)] == positional
    assert set(before) <= set(now)
    assert all(p.default is not p.empty for p in set(now) - set(before))


def test_names():
    errors = "GenerationError LogitsmithError ModelError RequestError"
    assert set(logitsmith.__all__) >= names(f"{errors} Model Reply Rules Token Vocabulary")
    assert all(getattr(logitsmith, name).__name__ == name for name in logitsmith.__all__)
    returned = "CompiledRules Decision Explanation Export Logprob Notice Stream ToolCall Violation"
    assert set(logitsmith.__all__) >= names(f"{returned} UpstreamError")
    assert "RulesProcessor" in llama_cpp.__all__
    assert set(vllm.__all__) >= {"RulesProcessor", "xargs"}
    assert Token._fields == ("id", "bytes", "text")
    fields = [field.name for field in dataclasses.fields(Reply)]
    assert fields[:6] == ["text", "finish_reason", "token_ids", "logprobs", "warnings", "rewinds"]


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_signatures(function):
    assert_extends(function, SIGNATURES[function])


@pytest.mark.parametrize("function", ADDED, ids=lambda function: function.__qualname__)
def test_added_parameters(function):
    assert_extends(function, ADDED[function])


def test_what_calls_return(model):
    rules = Rules().ban(words=["a"])
    compiled = rules.compile(Vocabulary.load(GPT2))
    assert_extends(compiled.explain, lambda: None)
    assert_extends(compiled.export, lambda target, *, allow_loss=False, max_entries=None: None)
    export = compiled.export("openai", allow_loss=True)
    reply = model.complete("Hi", max_tokens=1, logprobs=1, logit_bias={"Rumpel": 1}, processors=[])
    for returned, members in (
        (model, "vocabulary"),
        (model.vocabulary, "end_ids"),
        (model.stream_complete("Hi"), "reply close"),
        (model.choose("Hi", ["a"]), "choice probabilities coverage warnings"),
        (reply.logprobs[0], "id bytes text logprob offset top"),
        (reply.warnings[0], "code param message"),
        (rules.violations("a")[0], "start end text entry"),
        (export, "fields losses"),
        (reply, "reasoning tool_calls completion_tokens reasoning_tokens stop_string"),
        (logitsmith.ToolCall("name", "{}", "id"), "name arguments id"),
        (rules.violations("a")[0], "replacement"),
    ):
        assert set(dir(returned)) >= names(members)
    assert set(export.losses[0]) >= names("rule code message")
    assert set(compiled.explain()[0]) >= names("rule token_count tokens spellings notes")


def test_fields_and_routes(server):
    paths = server.get("/openapi.json").json()["paths"]
    assert set(paths) >= names(ROUTES)
    body = paths["/v1/completions"]["post"]["requestBody"]["content"]["application/json"]
    assert set(body["schema"]["properties"]) >= names(FIELDS)
    body = paths["/v1/chat/completions"]["post"]["requestBody"]["content"]["application/json"]
    assert set(body["schema"]["properties"]) >= names(CHAT_FIELDS)


@pytest.mark.parametrize("format", FORMATS.split())
def test_formats(tmp_path, format):
    (path := tmp_path / "rules.json").write_text(VERSION_1, encoding="utf-8")
    assert len(Rules.load(path, format)) == 5


@pytest.mark.parametrize("command", FLAGS)
def test_flags(command):
    manual = subprocess.check_output([COMMAND, command, "--help"], text=True)
    options = manual.partition("Options:")[2].partition("Examples:")[0]
    lines = " ".join(re.findall(r"(?m)^  (-\S+(?: -\S+)*)", options))
    assert set(re.findall(r"-+([\w-]+)", lines)) >= names(FLAGS[command])
    for flag in names(FLAGS[command]) - {"m"} if command == "serve" else ():
        assert f"LOGITSMITH_{flag.upper().replace('-', '_')}" in "".join(options.split())


@pytest.mark.parametrize("saved", [VERSION_1, VERSION_2], ids=["version 1", "version 2"])
def test_a_rules_file_opens_whole_and_is_saved_as_version_3(tmp_path, saved):
    (path := tmp_path / "rules.json").write_text(saved, encoding="utf-8")
    Rules.load(path).save(path)
    assert json.loads(path.read_text(encoding="utf-8")) == json.loads(saved) | {"version": 3}


def test_writing_rules_imports_no_engine():
    code = "import sys; from logitsmith import Rules; Rules().ban(words=['a']); print(*sys.modules)"
    loaded = names(subprocess.check_output([sys.executable, "-c", code], text=True))
    assert not loaded & {"llama_cpp", "torch", "fastapi", "pydantic", "tokenizers"}
