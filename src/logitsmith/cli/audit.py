"""`logitsmith audit`."""

import gzip
import json
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader
from pathlib import Path
from typing import Annotated, Any, BinaryIO, cast

from typer import Argument, Option

from logitsmith.cli.terminal import counted, harmless, say
from logitsmith.cli.text_options import AsJson
from logitsmith.errors import RequestError
from logitsmith.server.audit.summary import MOST_EXAMPLES, AuditSummary

EXAMPLES = """\b
Examples:
  logitsmith audit audit.jsonl
  logitsmith audit audit.jsonl audit.jsonl.*.gz --examples 10
"""
_GZIP_MARK = b"\x1f\x8b"
_HEADS = ("policy", "rule", "action", "mode", "replies", "share", "matches")
_FIRST_NUMBER = _HEADS.index("replies")
_LONGEST_EXAMPLE = 160  # characters


def audit(
    logs: Annotated[
        list[Path],
        Argument(metavar="FILE...", help="Audit logs, also in gzip. - is standard input."),
    ],
    examples: Annotated[
        int, Option(min=0, max=MOST_EXAMPLES, help="How many to show for each rule.")
    ] = 3,
    as_json: AsJson = False,
) -> None:
    """Sum up audit logs: how many replies each rule touched, with examples."""
    summary = AuditSummary(examples)
    for path in logs:
        _read(summary, path)
    rows = _rows(summary)
    totals = {
        "requests": summary.requests,
        "replies": summary.replies.total(),
        "filtered": summary.filtered,
        "shadow_skipped": summary.unjudged,
        "unreadable": summary.unreadable,
    }
    if as_json:
        print(json.dumps({**totals, "rules": rows}))
    else:
        _print_totals(summary)
        _print_table(rows)
    if summary.unjudged:
        say(f"warning: shadow rules did not judge {counted(summary.unjudged, 'request')}.")
    if summary.unreadable:
        say(f"warning: skipped {counted(summary.unreadable, 'line')} that no audit log has.")


def _read(summary: AuditSummary, path: Path) -> None:
    requests = summary.requests
    unreadable = summary.unreadable
    try:
        with _opened(path) as file:
            summary.read(file)
    except (OSError, EOFError, zlib.error) as error:
        raise RequestError(
            f"Cannot read {path}: {getattr(error, 'strerror', None) or error}."
        ) from None
    except RequestError as error:
        raise RequestError(f"{path}: {error}") from None
    if summary.unreadable > unreadable and summary.requests == requests:
        raise RequestError(f"{path} is no audit log. Give a file as --audit wrote it, in UTF-8.")


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    stream = cast(BufferedReader, sys.stdin.buffer) if str(path) == "-" else path.open("rb")
    with stream:
        is_packed = stream.peek(len(_GZIP_MARK)).startswith(_GZIP_MARK)
        yield cast(BinaryIO, gzip.GzipFile(fileobj=stream)) if is_packed else stream


def _rows(summary: AuditSummary) -> list[dict[str, Any]]:
    """Returns each policy's rules, those that touched the most replies first."""
    rows: list[dict[str, Any]] = [
        {
            "policy": kind.policy,
            "rule": kind.rule,
            "action": kind.action,
            "shadow": kind.is_shadow,
            "replies": row.replies,
            "share": summary.share_of(kind),
            "matches": row.matches,
            "examples": row.examples,
        }
        for kind, row in summary.rows.items()
    ]
    return sorted(
        rows, key=lambda row: (row["policy"], -row["replies"], row["rule"], row["shadow"])
    )


def _print_totals(summary: AuditSummary) -> None:
    requests = counted(summary.requests, "request")
    replies = counted(summary.replies.total(), "reply", "replies")
    print(f"{requests}, {replies}; {summary.filtered:,} ended with content_filter.")


def _print_table(rows: list[dict[str, Any]]) -> None:
    if not rows:
        print("No rule had a match.")
        return
    table = [_HEADS, *map(_cells, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    print()
    print(_aligned(_HEADS, widths))
    for row, cells in zip(rows, table[1:], strict=True):
        print(_aligned(cells, widths))
        for example in row["examples"]:
            print(f"    {_one_line(example)[:_LONGEST_EXAMPLE]}")


def _cells(row: dict[str, Any]) -> tuple[str, ...]:
    names = [_one_line(row[name]) for name in ("policy", "rule", "action")]
    mode = "shadow" if row["shadow"] else "enforced"
    return *names, mode, f"{row['replies']:,}", f"{row['share']:.1%}", f"{row['matches']:,}"


def _aligned(cells: tuple[str, ...], widths: list[int]) -> str:
    texts = map(str.ljust, cells[:_FIRST_NUMBER], widths)
    numbers = map(str.rjust, cells[_FIRST_NUMBER:], widths[_FIRST_NUMBER:])
    return "  ".join([*texts, *numbers])


def _one_line(text: str) -> str:
    return harmless(" ".join(text.split()))
