"""Replaces a file in one step, so that a failure never leaves half of it written."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which replaces `path` only if the block succeeds.

    A symbolic link stays one, and the file that it leads to keeps who may use it.
    """
    path = Path(os.path.realpath(path))
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        if path.exists():  # before it is written, so that a private file is never readable
            draft.touch(0o600)
        yield draft
        if path.exists():
            _copy_access(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _copy_access(source: Path, draft: Path) -> None:
    """Gives the draft a file's owner, as far as this user may, and its mode and access lists."""
    given = source.stat()
    if hasattr(os, "chown"):
        for owner in (-1, given.st_uid):  # anyone may be able to keep the group
            with suppress(PermissionError):
                os.chown(draft, owner, given.st_gid)
    own = draft.stat()
    shutil.copystat(source, draft)
    os.utime(draft, ns=(own.st_atime_ns, own.st_mtime_ns))
