"""`logitsmith serve`."""

import logging
import re
from contextlib import closing
from pathlib import Path
from typing import Annotated

from typer import Option

from logitsmith.cli.detectors import register_detectors
from logitsmith.cli.model_options import ModelOptions, Repeatable
from logitsmith.cli.rule_options import ListEncoding, ListFormat, OwnDetectors
from logitsmith.errors import RequestError, needs_extra, quote
from logitsmith.rules.lists import files
from logitsmith.rules.rule_set import RuleSet
from logitsmith.server.config import Config
from logitsmith.server.limits import Limits
from logitsmith.server.startup import check_rules
from logitsmith.vocab import loading

EXAMPLES = """\b
Examples:
  logitsmith serve --model HuggingFaceTB/SmolLM2-135M-Instruct
  logitsmith serve --model model.gguf --rules house-style.json --rule-set slop=slop.txt
  logitsmith serve --upstream http://127.0.0.1:11434 --model llama3.2 --rules slop.txt
"""


def serve(
    model: ModelOptions,
    host: Annotated[str, Option(help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free one.")] = 8000,
    parallel: Annotated[
        int | None, Option(help="Replies written at the same time. Default: 4, or 256 upstream.")
    ] = None,
    repeatable: Repeatable = False,
    api_key: Annotated[str | None, Option(help="Require this bearer token.")] = None,
    rules: Annotated[
        list[Path] | None, Option(metavar="FILE", help="Rules for every request.")
    ] = None,
    rule_set: Annotated[
        list[str] | None,
        Option(metavar="NAME=FILE", help="Rules that a request can name in rule_sets."),
    ] = None,
    detector: OwnDetectors = None,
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
    if api_key is not None and not api_key.strip():
        raise RequestError("--api-key is empty. Give a key, or leave the option out.")
    with serving.reserve(host, port) as listener:
        register_detectors(detector)
        own = RuleSet(rule for path in rules or () for rule in files.read(path, format, encoding))
        config = Config(
            rules=own,
            rule_sets=_rule_sets(rule_set or [], format, encoding),
            client_vocabulary=loading.load(client_vocab) if client_vocab else None,
            strict=strict,
            repeatable=repeatable,
            reasoning_format=parse_fields({"reasoning_format": reasoning_format}).reasoning_format,
            continue_assistant=continue_assistant,
            limits=Limits.parse(limit or ()),
            api_key=api_key and api_key.strip(),
            cors_origins=tuple(map(_origin, cors_origin or ())),
            is_local=is_loopback(listener.getsockname()[0]),
        )
        with closing(model.backend(parallel, config.limits, is_server=True)) as backend:
            check_rules(backend, config, own)
            if isinstance(backend, LocalBackend):
                logging.getLogger("logitsmith").info("%s", backend.formats)
            serving.serve(backend, config, listener)


def _origin(given: str) -> str:
    origin = given.rstrip("/").lower()
    if not re.fullmatch(r"\*|null|[a-z][a-z0-9+.-]*://[^/\s*]+", origin):
        example = "http://localhost:3000"
        raise RequestError(f"Give --cors-origin as a site such as {example}, not {quote(given)}.")
    return origin


def _rule_sets(settings: list[str], format: str | None, encoding: str | None) -> dict[str, RuleSet]:
    sets = {}
    for setting in settings:
        name, _, path = setting.partition("=")
        if not name or not path or name in sets:
            raise RequestError(f"Give each --rule-set as its own NAME=FILE, not {quote(setting)}.")
        # Clients see a rule's origin, and must not see the path.
        read = files.read(Path(path), format, encoding)
        sets[name] = RuleSet(rule._replace(origin="rule_sets") for rule in read)
    return sets
