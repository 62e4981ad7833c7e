"""`logitsmith generate`."""

import inspect
import json
import sys
from collections.abc import Callable
from typing import Annotated, Any

from typer import Argument, Option

from logitsmith.cli import rule_options as shared
from logitsmith.cli.model_options import (
    CacheRam,
    CacheType,
    Context,
    Engine,
    GpuLayers,
    ModelName,
    Repeatable,
    Threads,
)
from logitsmith.cli.terminal import harmless, log_to_stderr, say
from logitsmith.engines.engine import DEFAULT_CACHE_RAM
from logitsmith.errors import RequestError, quote
from logitsmith.sampling.samplers import Settings

EXAMPLES = """\b
Examples:
  logitsmith generate -m HuggingFaceTB/SmolLM2-135M-Instruct --ban Paris \\
      --temperature 0 --max-tokens 16 "What is the capital of France?"
  logitsmith generate -m model.gguf --rules slop.txt --ban-chars "—" --min-p 0.05 < prompt.txt
"""


def _with_sampler_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Gives `**sampling` a flag for each numeric field of `Settings`, which validates them."""
    signature = inspect.signature(command)
    flags = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[
                field.annotation | None, Option(help=f"Default: {field.default}.")
            ],
        )
        for name, field in Settings.model_fields.items()
        if field.annotation is int or field.annotation is float
    ]
    named = [*signature.parameters.values()][:-1]
    command.__signature__ = signature.replace(parameters=named + flags)  # type: ignore[attr-defined]
    return command


@_with_sampler_flags
def generate(
    model: ModelName,
    prompt: Annotated[str | None, Argument(help="Default: standard input.")] = None,
    ban: shared.Ban = None,
    ban_chars: shared.BanChars = None,
    ban_class: shared.BanClass = None,
    bias: shared.Bias = None,
    rules: shared.RuleFiles = None,
    format: shared.ListFormat = None,
    system: Annotated[str | None, Option(help="A system message.")] = None,
    raw: Annotated[
        bool, Option("--raw", help="Continue the prompt as it is, without the chat template.")
    ] = False,
    max_tokens: Annotated[int, Option(help="-1 goes on until the context is full.")] = -1,
    min_tokens: Annotated[int, Option(help="Hold off the end for this long.")] = 0,
    stop: Annotated[list[str] | None, Option(help="End the reply before this text.")] = None,
    seed: Annotated[int | None, Option(help="Default: random.")] = None,
    json_schema: Annotated[str | None, Option(help="Answer in JSON of this schema.")] = None,
    threads: Threads = None,
    context: Context = None,
    gpu_layers: GpuLayers = -1,
    engine: Engine = None,
    cache_type: CacheType = None,
    cache_ram: CacheRam = DEFAULT_CACHE_RAM,
    repeatable: Repeatable = False,
    **sampling: Any,
) -> None:
    """Stream one reply to standard output."""
    from logitsmith.decoding.options import parse_options
    from logitsmith.model import Model
    from logitsmith.vocab.vocabulary import table_of

    log_to_stderr()
    options: dict[str, Any] = {
        "max_tokens": max_tokens,
        "min_tokens": min_tokens,
        "stop": stop,
        **sampling,
    }
    options |= {
        "seed": seed,
        "repeatable": repeatable,
        "response_format": _response_format(json_schema),
    }
    parse_options(options)  # mistakes show before the model loads
    options["rules"] = shared.gather(ban, ban_chars, ban_class, bias, rules, format)
    if raw and system is not None:
        raise RequestError("--raw has no messages. Put the --system text in the prompt.")
    text = _read_prompt() if prompt in (None, "-") else str(prompt)
    messages = [{"role": "system", "content": system}] if system is not None else []
    messages.append({"role": "user", "content": text})
    with Model.load(
        model,
        parallel=1,
        context=context,
        threads=threads,
        gpu_layers=gpu_layers,
        engine=engine,
        cache_type=cache_type,
        cache_ram=cache_ram,
    ) as loaded:
        if not raw and table_of(loaded.vocabulary).chat_template is None:
            raise RequestError("This model has no chat template. Add --raw to continue the text.")
        stream = (
            loaded.stream_complete(text, **options)
            if raw
            else loaded.stream_chat(messages, **options)
        )
        for piece in stream:
            print(harmless(piece) if sys.stdout.isatty() else piece, end="", flush=True)
        print()
        for warning in stream.reply.warnings:
            say(f"warning: {warning.message}")


def _read_prompt() -> str:
    if sys.stdin.isatty() or not (data := sys.stdin.buffer.read()):
        raise RequestError("Give a prompt as the last argument, or on standard input.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RequestError("The prompt on standard input is not UTF-8. Convert it.") from None


def _response_format(schema: str | None) -> dict[str, Any] | None:
    try:
        return None if schema is None else {"type": "json_schema", "schema": json.loads(schema)}
    except ValueError as error:
        raise RequestError(f"--json-schema is not JSON ({error}): {quote(schema)}") from None
