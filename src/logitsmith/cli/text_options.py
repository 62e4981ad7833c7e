"""The options for a command's input and output."""

import sys
from typing import Annotated

from typer import Argument, Option

from logitsmith.errors import RequestError

AsJson = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Field = Annotated[
    str | None,
    Option(metavar="KEY", help="Where a JSON record has its text, if not under a usual key."),
]
Prompt = Annotated[str | None, Argument(help="Default: standard input.")]
System = Annotated[str | None, Option(help="A system message.")]
Raw = Annotated[
    bool, Option("--raw", help="Continue the prompt as it is, without the chat template.")
]


def or_standard_input(paths: list[str] | None) -> list[str]:
    """Returns the files that were named, each once, or else the name for standard input."""
    if not paths and sys.stdin.isatty():
        raise RequestError("Name a file, or give the text on standard input.")
    return list(dict.fromkeys(paths or ["-"]))


def prompt_of(prompt: str | None, system: str | None, raw: bool) -> str | list[dict[str, str]]:
    """Returns the text to continue under `--raw`, and otherwise the messages of a chat."""
    if raw and system is not None:
        raise RequestError("--raw has no messages. Put the --system text in the prompt.")
    text = _read_prompt() if prompt is None or prompt == "-" else prompt
    messages = [{"role": "system", "content": system}] if system is not None else []
    return text if raw else [*messages, {"role": "user", "content": text}]


def _read_prompt() -> str:
    data = b"" if sys.stdin.isatty() else sys.stdin.buffer.read()
    if not data:
        raise RequestError("Give a prompt as the last argument, or on standard input.")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise RequestError("The prompt on standard input is not UTF-8. Convert it.") from None
