"""`logitsmith serve`."""

import logging
import os
import re
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Option

from logitsmith.cli.detectors import register_detectors
from logitsmith.cli.model_options import ModelOptions, Repeatable
from logitsmith.cli.policy_options import PolicyOptions
from logitsmith.cli.rule_options import (
    Finish,
    ListEncoding,
    ListFormat,
    MaxWords,
    OwnDetectors,
    RuleOptions,
)
from logitsmith.errors import RequestError, needs_extra, quote
from logitsmith.rules.rules import rules_of
from logitsmith.server.config import Config
from logitsmith.server.limits import Limits
from logitsmith.server.policies.checks import PolicyChecks
from logitsmith.server.policies.loading import PolicyLoader
from logitsmith.server.policies.policy import LivePolicies
from logitsmith.server.policies.reloading import Reloader
from logitsmith.vocab import loading

EXAMPLES = """\b
Examples:
  logitsmith serve --model HuggingFaceTB/SmolLM2-135M-Instruct
  logitsmith serve --model model.gguf --rules house-style.json --rule-set slop=slop.txt
  logitsmith serve --upstream http://127.0.0.1:11434 --model llama3.2 --rules slop.txt
  logitsmith serve --upstream http://127.0.0.1:8080 --policies policies.toml --audit audit.jsonl
"""
_KEY_VARIABLE = "LOGITSMITH_API_KEY"


def serve(
    *,
    model: ModelOptions,
    host: Annotated[str, Option(help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    parallel: Annotated[
        int | None, Option(help="Replies written at the same time. Default: 4, or 256 upstream.")
    ] = None,
    repeatable: Repeatable = False,
    api_key: Annotated[
        list[str] | None,
        Option(
            metavar="KEY",
            allow_from_autoenv=False,
            help=f"Require this key, or any of several. One may stand in {_KEY_VARIABLE}.",
        ),
    ] = None,
    metrics_key: Annotated[
        str | None, Option(metavar="KEY", help="Require this one for /metrics. It opens no more.")
    ] = None,
    rules: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Rules for every request.")
    ] = None,
    rule_set: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Rules that a request can name in rule_sets."),
    ] = None,
    max_words: MaxWords = None,
    finish: Finish = False,
    detector: OwnDetectors = None,
    policy_options: PolicyOptions,
    format: ListFormat = None,
    encoding: ListEncoding = None,
    client_vocab: Annotated[
        str | None,
        Option(metavar="NAME", help="Read logit_bias ids in this vocabulary, such as cl100k_base."),
    ] = None,
    strict: Annotated[bool, Option("--strict", help="Refuse unknown fields.")] = False,
    reasoning_format: Annotated[
        str, Option(metavar="auto|none", help="The default; none leaves a thought in content.")
    ] = "auto",
    continue_assistant: Annotated[
        bool,
        Option("--continue-assistant", help="Continue a last message that is the assistant's."),
    ] = False,
    cors_origin: Annotated[
        list[str] | None, Option(metavar="URL", help="Let this site's pages in.")
    ] = None,
    limit: Annotated[
        list[str] | None,
        Option(metavar="NAME=NUMBER", help="Change a limit on requests, such as queue=512."),
    ] = None,
) -> None:
    """Serve a model over an OpenAI-compatible API."""
    model.check()
    with needs_extra("server" if model.upstream is None else "proxy", "The server"):
        from logitsmith.server import serving
    from logitsmith.backends.local.backend import LocalBackend
    from logitsmith.chat.fields import parse_fields
    from logitsmith.server.http.access import is_loopback

    serving.share_one_heap()
    serving.on_hang_up()  # until there is something to reload
    sources = replace(
        policy_options.sources(format, encoding),
        keys=_keys(api_key, policy_options),
        rules=rules or (),
        given=rules_of(RuleOptions(max_words=max_words, finish=finish).gather()),
        rule_sets=_rule_sets(rule_set or []),
    )
    with ExitStack() as stack:
        listener = stack.enter_context(serving.reserve(host, port))
        register_detectors(detector)
        loader = PolicyLoader(sources)
        policies = LivePolicies(loader.load())
        config = Config(
            policies=policies,
            client_vocabulary=loading.load(client_vocab) if client_vocab else None,
            strict=strict,
            repeatable=repeatable,
            reasoning_format=parse_fields({"reasoning_format": reasoning_format}).reasoning_format,
            continue_assistant=continue_assistant,
            limits=Limits.parse(limit or ()),
            metrics_key=None if metrics_key is None else _stripped(metrics_key, "--metrics-key"),
            cors_origins=tuple(map(_origin, cors_origin or ())),
            is_local=is_loopback(listener.getsockname()[0]),
            recorder=stack.enter_context(closing(policy_options.recorder(*loader.states))),
        )
        backend = model.backend(parallel, config.limits, is_server=True)
        stack.enter_context(closing(backend))
        checks = PolicyChecks(backend)
        checks.check(policies.current)
        if isinstance(backend, LocalBackend):
            log = logging.getLogger("logitsmith")
            sizes = f"--context {backend.context} --parallel {backend.parallel}"
            log.info("Running on %s, with %s.", backend.device, sizes)
            log.info("%s", backend.formats)
        reloader = Reloader(policies, loader, checks)
        stack.enter_context(reloader.watching())
        serving.on_hang_up(config.recorder.reopen, reloader.reload_soon)
        serving.serve(backend, config, listener)


def _keys(given: list[str] | None, policy_options: PolicyOptions) -> list[str]:
    """The variable holds one key. Split at its spaces, as lists are, each word would be one."""
    if not given and os.environ.get(_KEY_VARIABLE):
        given = [os.environ[_KEY_VARIABLE]]
    if given and policy_options.policies:
        raise RequestError(
            f"--api-key (or {_KEY_VARIABLE}) cannot stand beside --policies, since its key would "
            "have no policy. Put the key into the file."
        )
    return [_stripped(key, "--api-key") for key in given or ()]


def _stripped(key: str, option: str) -> str:
    if not key.strip():
        raise RequestError(f"{option} is empty. Give a key, or leave the option out.")
    return key.strip()


def _origin(given: str) -> str:
    origin = given.rstrip("/").lower()
    if not re.fullmatch(r"\*|null|[a-z][a-z0-9+.-]*://[^/\s*]+", origin):
        example = "http://localhost:3000"
        raise RequestError(f"Give --cors-origin as a site such as {example}, not {quote(given)}.")
    return origin


def _rule_sets(settings: list[str]) -> dict[str, Path]:
    paths = {}
    for setting in settings:
        name, _, path = setting.partition("=")
        if not name or not path or name in paths:
            raise RequestError(f"Give each --rule-set as its own NAME=FILE, not {quote(setting)}.")
        paths[name] = Path(path)
    return paths
