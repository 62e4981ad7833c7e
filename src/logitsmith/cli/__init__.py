"""The `logitsmith` command."""

import io
import os
import sys
from importlib import import_module
from typing import Annotated

import typer

from logitsmith.cli.groups import with_groups
from logitsmith.cli.terminal import log_to_stderr, say
from logitsmith.errors import LogitsmithError, RequestError

# Each has a module of its name, with a function of its name.
_COMMANDS = (
    "serve",
    "generate",
    "choose",
    "batch",
    "audit",
    "check",
    "overused",
    "explain",
    "export",
)
_VARIABLES = {"auto_envvar_prefix": "LOGITSMITH"}  # each option of a server is also a variable


def _app(arguments: list[str]) -> typer.Typer:
    """Imports just the command that is named, if one is: some take long to import."""
    app = typer.Typer(
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    is_named = bool(arguments) and arguments[0] in _COMMANDS
    names = arguments[:1] if is_named else _COMMANDS
    for name in names:
        module = import_module(f"logitsmith.cli.{name}")
        app.command(
            cls=getattr(module, "Command", None),
            context_settings=_VARIABLES if name == "serve" else None,
            epilog=module.EXAMPLES,
        )(with_groups(getattr(module, name)))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"logitsmith {version('logitsmith')}")
        raise typer.Exit


def _root(
    context: typer.Context,
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Control what a language model may say."""
    log_to_stderr(with_times=context.invoked_subcommand == "serve")


def main() -> None:
    """Exits with 2 for bad input, 1 for any other failure, and 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may not be UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            _app(sys.argv[1:])(prog_name="logitsmith")
        finally:
            sys.stdout.flush()
    except OSError as error:  # such as a full disk behind standard output
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting would try again
        say(f"error: {error}")
        sys.exit(1)
    except LogitsmithError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, RequestError) else 1)
