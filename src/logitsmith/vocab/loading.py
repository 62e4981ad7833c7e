"""Picks the loader for whatever the user named."""

import os
from pathlib import Path

from tiktoken import Encoding

from logitsmith import hub
from logitsmith.errors import ModelError, quote
from logitsmith.vocab import gguf, huggingface, openai
from logitsmith.vocab.gguf_header import is_gguf
from logitsmith.vocab.table import TokenTable


def load(source: hub.Source | Encoding) -> TokenTable:
    if isinstance(source, Encoding):
        return openai.from_encoding(source)
    if not isinstance(source, str | os.PathLike):
        raise ModelError(f"Expected a name, a path or a tiktoken Encoding, not {quote(source)}.")
    bare_name = isinstance(source, str) and "/" not in source and not source.endswith(".gguf")
    if bare_name and not os.path.exists(source):  # noqa: PTH110 (Path.exists can raise)
        if encoding := openai.encoding_name(str(source)):
            return openai.load(encoding)
        raise ModelError(
            f"{quote(source)} is no file, folder, OpenAI model or tiktoken encoding. Try gpt-4o, "
            "o200k_base, or a hub name with its owner, such as openai-community/gpt2."
        )
    return from_path(hub.locate(source, weights=False))


def from_path(path: Path) -> TokenTable:
    if is_gguf(path):
        return gguf.load(path)
    if not path.is_dir():
        return huggingface.load(path)
    if (tokenizer := path / "tokenizer.json").exists():
        return huggingface.load(tokenizer)
    raise ModelError(f"{path} has no tokenizer.json. Give a folder with one, or a GGUF file.")
