"""`check --fix`."""

import codecs
import errno
import os
import stat
from pathlib import Path

import pytest

BEFORE = "A whitelist’s café.\n\n```\nwhitelist = 1\n```\nWhitelist"
AFTER = "An allowlist’s café.\n\n```\nwhitelist = 1\n```\nAllowlist"
FIX = ("check", "--fix", "--replace", "whitelist=allowlist")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
        (b"", "utf-16-be"),
        (codecs.BOM_UTF32_BE, "utf-32-be"),
        (b"", "cp1252"),
    ],
)
def test_a_file_keeps_its_encoding_and_line_ends(cli, write, mark, encoding, end):
    path = Path(write("a.md", mark + BEFORE.replace("\n", end).encode(encoding)))
    assert cli(*FIX, path).code == 0
    assert path.read_bytes() == mark + AFTER.replace("\n", end).encode(encoding)


def test_mixed_line_ends_and_front_matter_stay(cli, write):
    head = "---\r\nslug: whitelist\r\n---\r\n"
    path = Path(write("a.md", f"{head}My whitelist.\nYour whitelist.\r\n"))
    result = cli(*FIX, path)
    assert path.read_bytes().decode() == f"{head}My allowlist.\nYour allowlist.\r\n"
    assert result.code == 0


def test_permissions_and_a_link_stay(cli, write):
    path = Path(write("a.txt", BEFORE))
    path.chmod(0o640)
    Path("link.txt").symlink_to(path)
    cli(*FIX, "link.txt")
    assert Path("link.txt").is_symlink()
    assert (path.read_text("utf-8"), stat.S_IMODE(path.stat().st_mode)) == (AFTER, 0o640)


def test_a_clean_file_is_not_written(cli, write):
    path = Path(write("a.md", AFTER))
    inode = path.stat().st_ino
    assert "Changed 0 files" in cli(*FIX, path).err
    assert path.stat().st_ino == inode


def test_what_no_replacement_mends_is_reported(cli, write):
    result = cli(*FIX, "--ban", "café", write("a.md", BEFORE))
    assert (result.code, result.out) == (1, "a.md:1:16: 'café' matches 'café'\n")


@pytest.mark.parametrize("other", [["b.py"], ["b.jsonl"], ["-"], ["--part", "tools"]])
def test_one_refusal_leaves_every_file(cli, write, other):
    path = Path(write("a.md", BEFORE))
    result = cli(*FIX, path, *other)
    assert (result.code, path.read_text("utf-8")) == (2, BEFORE)
    assert "--fix" in result.err


def test_a_value_that_the_encoding_lacks_leaves_the_file(cli, write):
    path = Path(write("a.md", BEFORE.encode("cp1252")))
    result = cli("check", "--fix", "--replace", "whitelist=список", path)
    assert (result.code, path.read_bytes()) == (2, BEFORE.encode("cp1252"))
    assert "Save it as UTF-8" in result.err


def test_a_full_disk_leaves_the_whole_file(cli, write, monkeypatch, tmp_path):
    path = Path(write("a.md", BEFORE))
    write_bytes = Path.write_bytes

    def write_half(self, data):
        write_bytes(self, data[: len(data) // 2])
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", write_half)
    result = cli(*FIX, path)
    assert (result.code, path.read_text("utf-8")) == (2, BEFORE)
    assert [found.name for found in tmp_path.iterdir()] == ["a.md"]


@pytest.mark.parametrize("kind", ["a link to code", "requirements", "a hard link"])
def test_a_file_that_only_seems_fit_is_left(cli, write, kind):
    target = Path(write("requirements-dev.txt" if kind == "requirements" else "a.py", "login\n"))
    given = target if kind == "requirements" else Path("page.md")
    if kind == "a link to code":
        given.symlink_to(target)
    elif kind == "a hard link":
        given.hardlink_to(target)
    assert cli("check", "--fix", "--replace", "login=sign in", given).code == 2
    assert given.read_text() == "login\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_a_file_keeps_its_owner_and_gets_a_new_time(cli, write):
    path = Path(write("page.md", "login\n"))
    os.chown(path, 1234, 5678)
    os.utime(path, (0, 0))
    cli("check", "--fix", "--replace", "login=sign in", path)
    found = path.stat()
    assert (found.st_uid, found.st_gid, found.st_mtime > 0) == (1234, 5678, True)
