"""`logitsmith generate`."""

import sys
from dataclasses import make_dataclass
from itertools import groupby
from operator import itemgetter
from typing import Annotated, Any

from typer import Option

from logitsmith.cli import answers
from logitsmith.cli.model_options import ModelOptions, Repeatable
from logitsmith.cli.rule_options import RuleOptions
from logitsmith.cli.terminal import harmless
from logitsmith.cli.text_options import AsJson, Prompt, Raw, System, prompt_of
from logitsmith.errors import RequestError
from logitsmith.sampling.samplers import Settings

EXAMPLES = """\b
Examples:
  logitsmith generate -m HuggingFaceTB/SmolLM2-135M-Instruct --ban Paris \\
      --temperature 0 --max-tokens 16 "What is the capital of France?"
  logitsmith generate -m model.gguf --rules slop.txt --ban-chars "—" --min-p 0.05 < prompt.txt
  logitsmith generate -m model.gguf --json-schema person.json "Invent a person." > ada.json
"""


# An option for each numeric field of `Settings`, which validates them.
_Sampling: Any = make_dataclass(
    "Sampling",
    [
        (name, Annotated[field.annotation | None, Option(help=f"Default: {field.default}.")], None)
        for name, field in Settings.model_fields.items()
        if field.annotation is int or field.annotation is float
    ],
)


def generate(
    *,
    model: ModelOptions,
    prompt: Prompt = None,
    rules: RuleOptions,
    system: System = None,
    raw: Raw = False,
    max_tokens: Annotated[int, Option(help="-1 goes on until the context is full.")] = -1,
    min_tokens: Annotated[int, Option(help="Hold off the end for this long.")] = 0,
    stop: Annotated[list[str] | None, Option(help="End the reply before this text.")] = None,
    lookback: Annotated[
        int, Option(help="On a ban, draw again from this many tokens before the match.")
    ] = 0,
    seed: Annotated[int | None, Option(help="Default: random.")] = None,
    json_schema: Annotated[
        str | None, Option(metavar="JSON|FILE", help="Answer in JSON of this schema.")
    ] = None,
    reasoning_effort: Annotated[
        str | None, Option(help="For a model that thinks; none turns that off.")
    ] = None,
    reasoning_budget_tokens: Annotated[
        int | None, Option(help="Close a thought after this many tokens.")
    ] = None,
    repeatable: Repeatable = False,
    as_json: AsJson = False,
    sampling: _Sampling,
) -> None:
    """Stream one reply to standard output, and its thought to standard error."""
    from logitsmith.chat.fields import parse_fields
    from logitsmith.decoding.options import parse_options
    from logitsmith.model import Model
    from logitsmith.vocab.vocabulary import table_of

    model.check()
    options: dict[str, Any] = {
        "max_tokens": max_tokens,
        "min_tokens": min_tokens,
        "stop": stop,
        "lookback": lookback,
        "seed": seed,
        "repeatable": repeatable,
        "response_format": answers.response_format(json_schema),
        **vars(sampling),
    }
    parse_options(options)  # mistakes show before the model loads
    for_chat = {
        "reasoning_effort": reasoning_effort,
        "reasoning_budget_tokens": reasoning_budget_tokens,
    }
    for name, value in for_chat.items():
        if raw and value is not None:
            raise RequestError(f"--{name.replace('_', '-')} is for a chat. Drop it or --raw.")
    options |= for_chat
    parse_fields(options)
    options["rules"] = rules.gather()
    asked = prompt_of(prompt, system, raw)
    with Model(model.backend(parallel=1)) as loaded:
        if not (raw or model.upstream) and table_of(loaded.vocabulary).chat_template is None:
            raise RequestError("This model has no chat template. Add --raw to continue the text.")
        stream = (
            loaded.stream_complete(asked, **options)
            if isinstance(asked, str)
            else loaded.stream_chat(asked, **options)
        )
        for part, pieces in groupby(stream.parts(), key=itemgetter(0)):
            if as_json:
                continue
            file = sys.stderr if part == "reasoning" else sys.stdout
            for _, piece in pieces:
                print(harmless(piece) if file.isatty() else piece, end="", file=file, flush=True)
            if part == "reasoning":
                print("\n", file=file)
        print(answers.reply_as_json(stream.reply) if as_json else "", flush=True)
        answers.report_ending(stream.reply, wants_json=json_schema is not None)
