"""Turns a model's name into local files, downloading from the Hugging Face hub when needed."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from logitsmith.errors import ModelError, listed, quote

Source = str | os.PathLike[str]
_Chooser = Callable[[list[str]], list[str]]

_REPO = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>\w[\w.+/-]*))?")
_POINTER_BYTES = 200
_FILE_ENDINGS = (".gguf", ".json", ".safetensors")
_SHARD = re.compile(r"-\d{5}-of-(?P<count>\d{5})(?=\.gguf$)")
# Files beside a model that are none: image encoders, draft heads and quantisation statistics.
_SIDE_FILE = re.compile(r"(?i)(?:mmproj|imatrix|mtp-|eagle3-|dflash-|dspark-)[^/]*$")
_DESCRIPTIONS = (
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "special_tokens_map.json",
    "tokenizer.json",
    "tokenizer_config.json",
)
_WEIGHTS = ("model*.safetensors", "model.safetensors.index.json")


def cache_folder() -> Path:
    if folder := os.environ.get("LOGITSMITH_CACHE"):
        return Path(folder).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "logitsmith"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields a draft to write, which replaces `path` only if the block succeeds.

    A symbolic link stays one, and the file that it leads to keeps its permissions.
    """
    path = Path(os.path.realpath(path))
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        if path.exists():  # before it is written, so that a private file is never readable
            draft.touch(0o600)
        yield draft
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def locate(source: Source, *, weights: bool) -> Path:
    """The file or folder that a path, a `repo`, `repo:quant` or `repo:file.gguf` stands for."""
    name = os.fspath(source)
    path = Path(name).expanduser()
    with suppress(OSError):
        if name and path.exists():
            _check_pulled(path, weights)
            return path
    remote = _REPO.fullmatch(name)
    if not remote or remote["repo"].endswith(_FILE_ENDINGS):
        raise ModelError(
            f"{quote(name)} is not a file or folder. Give a path, a hub name such as "
            "HuggingFaceTB/SmolLM2-135M-Instruct, or for a GGUF on the hub owner/repo:Q4_K_M or "
            "owner/repo:file.gguf."
        )
    repo, quant = remote["repo"], remote["quant"]
    if quant:
        return _fetch(repo, quant.lower(), lambda files: _gguf_files(repo, quant, files))[0]
    patterns = _DESCRIPTIONS + _WEIGHTS if weights else _DESCRIPTIONS
    return _fetch(repo, patterns, lambda files: _model_files(repo, patterns, files))[0].parent


def _check_pulled(path: Path, weights: bool) -> None:
    """Refuses a clone that has Git LFS pointers in place of the model's files."""
    shards = path.glob("model*.safetensors") if weights else ()
    for file in filter(Path.is_file, (path, path / "tokenizer.json", *shards)):
        with suppress(OSError):  # the loader will say more
            if file.stat().st_size < _POINTER_BYTES and b"git-lfs" in file.read_bytes():
                raise ModelError(f"{file} is only a Git LFS pointer. Run git lfs pull there.")


def _model_files(repo: str, patterns: tuple[str, ...], files: list[str]) -> list[str]:
    if "tokenizer.json" in files:
        return [f for f in files if "/" not in f and any(fnmatch(f, p) for p in patterns)]
    if ggufs := [f for f in files if f.endswith(".gguf")]:
        raise ModelError(f"{repo} holds GGUF files. Name one as {repo}:QUANT: {listed(ggufs)}.")
    raise ModelError(f"{repo} has no tokenizer.json. Use a repo that has one, or a GGUF.")


def _gguf_files(repo: str, quant: str, files: list[str]) -> list[str]:
    """All shards of the one model with this quantisation or file name, the first shard first."""
    ggufs = sorted(f for f in files if f.endswith(".gguf"))
    models = [f for f in ggufs if not _SIDE_FILE.search(f)]
    if quant.lower().endswith(".gguf"):
        name, wholes = _SHARD.sub("", quant.lower()), {f: _SHARD.sub("", f.lower()) for f in ggufs}
        chosen = [f for f in ggufs if wholes[f] == name]
        chosen = chosen or [f for f in ggufs if wholes[f].endswith(f"/{name}")]
    else:
        tag = re.compile(rf"(?<![a-z0-9]){re.escape(quant)}(?![a-z0-9_])", re.IGNORECASE)
        chosen = [f for f in models if tag.search(f)]
    names = sorted({_SHARD.sub("", f) for f in chosen})
    if not names:
        offer = f"It has {listed(models)}." if models else f"It has no GGUF; try {repo} alone."
        raise ModelError(f"{repo} has no {quant} file. {offer}")
    if len(names) > 1:
        raise ModelError(f"{repo}:{quant} fits {listed(names)}. Name one as {repo}:FILE.")
    return chosen


def _fetch(repo: str, part: object, choose: _Chooser) -> list[Path]:
    """Downloads once. A receipt marks a complete download, so later starts need no network."""
    digest = hashlib.sha256(repr((repo, part)).encode()).hexdigest()[:16]
    receipt = cache_folder() / "downloads" / f"{digest}.json"
    with suppress(OSError, ValueError):
        paths = [Path(path) for path in json.loads(receipt.read_bytes())]
        if paths and all(path.exists() for path in paths):
            return paths
    import huggingface_hub

    # Its client raises the errors of its HTTP library too.
    try:
        files = huggingface_hub.list_repo_files(repo)
    except Exception as error:
        if paths := _already_here(repo, choose):
            return paths
        raise _failure(repo, error) from error
    chosen = choose(files)
    try:
        paths = [Path(huggingface_hub.hf_hub_download(repo, file)) for file in chosen]
    except Exception as error:
        raise _failure(repo, error) from error
    with suppress(OSError):
        receipt.parent.mkdir(parents=True, exist_ok=True)
        with atomic(receipt) as draft:
            draft.write_text(json.dumps([str(path) for path in paths]))
    return paths


def _already_here(repo: str, choose: _Chooser) -> list[Path]:
    """What another program left in the hub's cache, for when the hub is out of reach."""
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshots = Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}").glob("snapshots/*")
    found = []
    for folder in sorted(snapshots, key=lambda folder: -folder.stat().st_mtime):
        with suppress(OSError, ModelError):
            present = filter(Path.is_file, folder.rglob("*"))
            files = choose([path.relative_to(folder).as_posix() for path in present])
            if not (shard := _SHARD.search(files[0])) or int(shard["count"]) == len(files):
                found.append([folder / file for file in files])
    return max(found, key=len, default=[])  # the most complete, and of those the newest


def _failure(repo: str, error: Exception) -> ModelError:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status in (401, 403, 404):
        fix = "Check the name; a private or gated repo needs `hf auth login`."
        return ModelError(f"The hub refused {repo} (HTTP {status}). {fix}")
    reason = str(error).partition("\n")[0] or type(error).__name__
    return ModelError(f"Cannot download {repo} ({reason}). Run again to resume.")
