"""Each public function explains its arguments, and has an example that runs."""

import doctest
import inspect
from importlib import import_module
from pathlib import Path

import pytest

import logitsmith
from logitsmith import Rules
from logitsmith.decoding.options import Options
from logitsmith.keywords import CompletionOptions
from logitsmith.rules.shorthands import RULE_FIELDS

SOURCE = Path(logitsmith.__file__).parent
WITH_EXAMPLES = [
    pytest.param(name, marks=[pytest.mark.torch] * name.endswith("transformers"))
    for path in sorted(SOURCE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
    for name in [".".join(path.relative_to(SOURCE.parent).with_suffix("").parts)]
]
PUBLIC = [getattr(logitsmith, name) for name in logitsmith.__all__]
METHODS = [
    method
    for public in PUBLIC
    for name, method in inspect.getmembers(public, inspect.isfunction)
    if name[0] != "_"
]


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_examples(name, model, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    url = request.getfixturevalue("server").url if name == "logitsmith.model" else None
    failed, tried = doctest.testmod(
        import_module(name), extraglobs={"model": model, "Rules": Rules, "url": url}
    )
    assert tried
    assert not failed


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.__qualname__)
def test_a_public_method_has_its_arguments_and_an_example(method):
    assert ">>> " in method.__doc__
    for name in inspect.signature(method).parameters.keys() - {"self", "unnamed"}:
        assert f"{name}: " in method.__doc__


def test_the_typed_keywords_are_the_options():
    assert {"n", *CompletionOptions.__annotations__} == {*Options.model_fields, *RULE_FIELDS}


def test_what_calls_return_is_exported(model):
    compiled, stream = Rules().ban(ids=[5]).compile(model.vocabulary), model.stream_chat("Hi")
    reply = model.complete("Hi", max_tokens=1, logprobs=1, logit_bias={"Rumpel": 1})
    returned = [compiled, compiled.export("vllm"), stream, model.choose("Hi", ["a"]), reply]
    returned += [*reply.logprobs, *reply.warnings, *Rules().ban(chars="a").violations("a")]
    assert {type(value) for value in returned} <= set(PUBLIC)
