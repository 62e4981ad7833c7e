"""The released interface. Lines may be added here; none may be changed or removed."""

import dataclasses
import inspect
import json
import subprocess
import sys

import pytest
import typer

import logitsmith
from logitsmith import Model, Reply, Rules, Token, Vocabulary
from logitsmith.cli import app
from logitsmith.decoding.options import Options
from logitsmith.integrations import llama_cpp, vllm
from logitsmith.rules.lists.formats import FORMATS
from logitsmith.rules.rules import CompiledRules
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.runtime.model import Stream
from logitsmith.server.app import create_app
from logitsmith.server.config import Config

from support.scripted import wanting

SIGNATURES = {
    Rules: "(rules=())",
    Rules.ban: "(self, *unnamed, **selectors)",
    Rules.only: "(self, *unnamed, **selectors)",
    Rules.add: "(self, value, *unnamed, **selectors)",
    Rules.scale: "(self, value, *unnamed, **selectors)",
    Rules.set: "(self, value, *unnamed, **selectors)",
    Rules.load: "(path, format=None)",
    Rules.save: "(self, path)",
    Rules.to_json: "(self)",
    Rules.violations: "(self, text)",
    Rules.compile: "(self, vocabulary)",
    CompiledRules.explain: "(self)",
    CompiledRules.export: "(self, target, *, allow_loss=False, max_entries=None)",
    Model.load: "(source, *, parallel=4, context=None, threads=None, gpu_layers=-1, engine=None)",
    Model.chat: "(self, messages, **options)",
    Model.complete: "(self, prompt, **options)",
    Model.stream_chat: "(self, messages, **options)",
    Model.stream_complete: "(self, prompt, **options)",
    Model.choose: "(self, messages, options, *, raw=False)",
    Model.close: "(self)",
    Vocabulary.load: "(source)",
    Vocabulary.encode: "(self, text)",
    Vocabulary.decode: "(self, ids)",
    llama_cpp.RulesProcessor: "(rules, llama)",
    vllm.xargs: "(rules, vocabulary=None)",
}
SAMPLERS = """temperature dynatemp_range dynatemp_exponent top_k top_p min_p typical_p tfs_z
    top_n_sigma xtc_probability xtc_threshold min_keep repeat_penalty repeat_last_n mirostat
    frequency_penalty presence_penalty dry_multiplier dry_base dry_allowed_length mirostat_tau
    dry_penalty_last_n mirostat_eta"""
FIELDS = f"""{SAMPLERS} dry_sequence_breakers max_tokens min_tokens ignore_eos stop n seed echo
    logprobs top_logprobs logprobs_mode response_format grammar samplers processors rules logit_bias
    logit_bias_type allowed_token_ids custom_token_bans banned_tokens bad_words banned_strings"""
RULE_FLAGS = "ban ban-chars ban-class bias rules format"
MODEL_FLAGS = "model m threads context gpu-layers engine"
FLAGS = {
    "serve": f"""{MODEL_FLAGS} host port parallel api-key rules rule-set format client-vocab strict
        cors-origin limit""",
    "generate": f"""{MODEL_FLAGS} {RULE_FLAGS} {SAMPLERS.replace("_", "-")} prompt system raw
        max-tokens min-tokens stop seed json-schema""",
    "explain": f"vocab model m {RULE_FLAGS} json",
    "export": f"vocab model m {RULE_FLAGS} to allow-loss max-entries",
}
ROUTES = """/v1/chat/completions /v1/completions /v1/choose /v1/rules/explain /tokenize /detokenize
    /v1/models /v1/models/{name} /health /metrics"""
VERSION_1 = r"""{"version": 1, "rules": [
  {"action": "ban", "chars": "—", "classes": ["Han"], "words": ["delve"], "exact": true},
  {"action": "only", "token_regex": ["^\\w"], "pieces": ["a b"]},
  {"action": "add", "value": 2.5, "tokens": [" Yes"]},
  {"action": "scale", "value": 0.1, "substrings": ["shim"], "regex": ["a+b"]},
  {"action": "set", "value": 0.0, "ids": [42]}
]}
"""


def names(text):
    return set(text.split())


def test_public_classes_show_no_other_members():
    members = {
        Rules: "ban only add scale set load save to_json violations compile",
        CompiledRules: "explain export",
        Model: "load chat complete stream_chat stream_complete choose vocabulary close",
        Stream: "reply close",
        Vocabulary: "load encode decode end_ids",
    }
    for public, expected in members.items():
        assert {name for name in dir(public) if name[0] != "_"} == names(expected)


def test_names():
    errors = "GenerationError LogitsmithError ModelError RequestError"
    assert set(logitsmith.__all__) == names(f"{errors} Model Reply Rules Token Vocabulary")
    assert all(getattr(logitsmith, name).__name__ == name for name in logitsmith.__all__)
    assert (llama_cpp.__all__, vllm.__all__) == (["RulesProcessor"], ["RulesProcessor", "xargs"])
    assert Token._fields == ("id", "bytes", "text")
    fields = {field.name for field in dataclasses.fields(Reply)}
    assert fields == names("text finish_reason token_ids logprobs warnings rewinds")


@pytest.mark.parametrize("function", SIGNATURES, ids=lambda function: function.__qualname__)
def test_signatures(function):
    parameters = inspect.signature(function).parameters.values()
    bare = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
    assert str(bare) == SIGNATURES[function]


def test_fields_formats_and_routes():
    assert {*Options.model_fields, *RULE_FIELDS} == names(FIELDS)
    lists = "lines commas array biases multipliers counts regexes sillytavern kobold"
    assert set(FORMATS) == names(f"rules request {lists}")
    with wanting("a") as model:
        assert set(create_app(model._runtime, Config()).openapi()["paths"]) == names(ROUTES)


def test_flags():
    commands = typer.main.get_command(app).commands
    found = {n: {o.lstrip("-") for p in c.params for o in p.opts} for n, c in commands.items()}
    assert found == {name: names(flags) for name, flags in FLAGS.items()}
    for option in commands["serve"].params:
        assert option.envvar == f"LOGITSMITH_{option.name.upper()}"


def test_a_rules_file_of_version_1_opens_whole(tmp_path):
    (path := tmp_path / "rules.json").write_text(VERSION_1, encoding="utf-8")
    Rules.load(path).save(path)
    assert Rules.load(path).to_json() == json.loads(VERSION_1)["rules"]


def test_writing_rules_imports_no_engine():
    code = "import sys; from logitsmith import Rules; Rules().ban(words=['a']); print(*sys.modules)"
    loaded = names(subprocess.check_output([sys.executable, "-c", code], text=True))
    assert not loaded & {"llama_cpp", "torch", "fastapi", "pydantic", "tokenizers"}
