"""Turns a model's name into local files, downloading from the Hugging Face hub when needed."""

import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path

from logitsmith.atomic import atomic_write
from logitsmith.errors import ModelError, listed, quote

Source = str | os.PathLike[str]
_FileChooser = Callable[[list[str]], list[str]]

_REPO = re.compile(r"(?P<repo>\w[\w.-]*/\w[\w.-]*)(?::(?P<quant>\w[\w.+/-]*))?")
_POINTER_BYTES = 200
_FILE_ENDINGS = (".gguf", ".json", ".safetensors")
_SHARD = re.compile(r"-\d{5}-of-(?P<count>\d{5})(?=\.gguf$)")
# Files beside a model that are none: image encoders, draft heads and quantisation statistics.
_SIDE_FILE = re.compile(r"(?i)(?:mmproj|imatrix|mtp-|eagle3-|dflash-|dspark-)[^/]*$")
_CONFIG_FILES = (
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


def locate(source: Source, *, weights: bool) -> Path:
    """Returns the file or folder for a path, a `repo`, a `repo:quant` or a `repo:file.gguf`.

    Without `weights`, only a repo's tokenizer and configuration are downloaded.
    """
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
    repo = remote["repo"]
    quant = remote["quant"]
    if quant:
        shards = _fetch(repo, quant.lower(), partial(_gguf_files, repo, quant))
        return shards[0]
    patterns = (_CONFIG_FILES + _WEIGHTS) if weights else _CONFIG_FILES
    paths = _fetch(repo, patterns, partial(_model_files, repo, patterns))
    return paths[0].parent


def _check_pulled(path: Path, weights: bool) -> None:
    """Refuses a clone that has Git LFS pointers in place of the model's files."""
    shards = path.glob("model*.safetensors") if weights else ()
    for file in filter(Path.is_file, (path, path / "tokenizer.json", *shards)):
        with suppress(OSError):  # the loader will say more
            if file.stat().st_size < _POINTER_BYTES and b"git-lfs" in file.read_bytes():
                raise ModelError(f"{file} is only a Git LFS pointer. Run git lfs pull there.")


def _model_files(repo: str, patterns: tuple[str, ...], files: list[str]) -> list[str]:
    """Returns the files at the top of a repo that match one of the patterns."""
    if "tokenizer.json" in files:
        at_top = [file for file in files if "/" not in file]
        return [file for file in at_top if any(fnmatch(file, pattern) for pattern in patterns)]
    if ggufs := [file for file in files if file.endswith(".gguf")]:
        raise ModelError(f"{repo} holds GGUF files. Name one as {repo}:QUANT: {listed(ggufs)}.")
    raise ModelError(f"{repo} has no tokenizer.json. Use a repo that has one, or a GGUF.")


def _gguf_files(repo: str, quant: str, files: list[str]) -> list[str]:
    """Returns the shards, in order, of the one model with this quantisation or file name."""
    ggufs = sorted(file for file in files if file.endswith(".gguf"))
    models = [file for file in ggufs if not _SIDE_FILE.search(file)]
    if quant.lower().endswith(".gguf"):
        name = _without_shard(quant.lower())
        chosen = [file for file in ggufs if _without_shard(file.lower()) == name]
        if not chosen:  # it may be in a folder
            chosen = [file for file in ggufs if _without_shard(file.lower()).endswith(f"/{name}")]
    else:
        tag = re.compile(rf"(?<![a-z0-9]){re.escape(quant)}(?![a-z0-9_])", re.IGNORECASE)
        chosen = [file for file in models if tag.search(file)]
    names = sorted({_without_shard(file) for file in chosen})
    if not names:
        offer = f"It has {listed(models)}." if models else f"It has no GGUF; try {repo} alone."
        raise ModelError(f"{repo} has no {quant} file. {offer}")
    if len(names) > 1:
        raise ModelError(f"{repo}:{quant} fits {listed(names)}. Name one as {repo}:FILE.")
    return chosen


def _without_shard(file: str) -> str:
    """Returns a file's name without the likes of "-00001-of-00003"."""
    return _SHARD.sub("", file)


def _fetch(repo: str, selection: object, choose: _FileChooser) -> list[Path]:
    """Downloads the files that `choose` picks from a repo, and returns their paths.

    A receipt for the repo and the `selection` marks a complete download, so later starts need no
    network.
    """
    digest = hashlib.sha256(repr((repo, selection)).encode()).hexdigest()[:16]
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
        if paths := _found_in_hub_cache(repo, choose):
            return paths
        raise _failure(repo, error) from error
    chosen = choose(files)
    try:
        paths = [Path(huggingface_hub.hf_hub_download(repo, file)) for file in chosen]
    except Exception as error:
        raise _failure(repo, error) from error
    with suppress(OSError):
        receipt.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(receipt) as draft:
            draft.write_text(json.dumps([str(path) for path in paths]))
    return paths


def _found_in_hub_cache(repo: str, choose: _FileChooser) -> list[Path]:
    """Returns what another program left in the hub's cache, for when the hub is out of reach."""
    from huggingface_hub.constants import HF_HUB_CACHE

    snapshots = Path(HF_HUB_CACHE, f"models--{repo.replace('/', '--')}").glob("snapshots/*")
    found = []
    for folder in sorted(snapshots, key=lambda folder: -folder.stat().st_mtime):
        with suppress(OSError, ModelError):
            present = filter(Path.is_file, folder.rglob("*"))
            files = choose([path.relative_to(folder).as_posix() for path in present])
            shard = _SHARD.search(files[0])
            if shard is None or int(shard["count"]) == len(files):
                found.append([folder / file for file in files])
    return max(found, key=len, default=[])  # the most complete, and of those the newest


def _failure(repo: str, error: Exception) -> ModelError:
    """Returns the error to show for one that the hub's client raised."""
    response = getattr(error, "response", None)
    status = getattr(response, "status_code", None)
    if status in (401, 403, 404):
        fix = "Check the name; a private or gated repo needs `hf auth login`."
        return ModelError(f"The hub refused {repo} (HTTP {status}). {fix}")
    reason = str(error).partition("\n")[0] or type(error).__name__
    return ModelError(f"Cannot download {repo} ({reason}). Run again to resume.")
