"""The `logitsmith` command."""

import io
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from logitsmith.cli import batch, check, choose, explain, export, generate, overused, serve
from logitsmith.cli.groups import with_groups
from logitsmith.cli.terminal import say
from logitsmith.errors import LogitsmithError, RequestError

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_VARIABLES = {"auto_envvar_prefix": "LOGITSMITH"}  # each option of a server is also a variable
app.command(epilog=serve.EXAMPLES, context_settings=_VARIABLES)(with_groups(serve.serve))
app.command(epilog=generate.EXAMPLES)(with_groups(generate.generate))
app.command(epilog=choose.EXAMPLES)(with_groups(choose.choose))
app.command(epilog=batch.EXAMPLES)(with_groups(batch.batch))
app.command(epilog=check.EXAMPLES)(with_groups(check.check))
app.command(epilog=overused.EXAMPLES, cls=overused.Command)(overused.overused)
app.command(epilog=explain.EXAMPLES)(with_groups(explain.explain))
app.command(epilog=export.EXAMPLES)(with_groups(export.export))


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"logitsmith {version('logitsmith')}")
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Print the version."),
    ] = False,
) -> None:
    """Control what a language model may say."""


def main() -> None:
    """Exits with 2 for bad input, 1 for any other failure, and 130 on Ctrl-C."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may not be UTF-8
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            app(prog_name="logitsmith")
        finally:
            sys.stdout.flush()
    except OSError as error:  # such as a full disk behind standard output
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or exiting would try again
        say(f"error: {error}")
        sys.exit(1)
    except LogitsmithError as error:
        say(f"error: {error}")
        sys.exit(2 if isinstance(error, RequestError) else 1)
