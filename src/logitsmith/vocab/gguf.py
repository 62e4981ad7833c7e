"""The vocabulary inside a GGUF file. Only encoding needs llama.cpp."""

import ctypes
import threading
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from logitsmith.errors import ModelError, quote
from logitsmith.vocab import llama, spelling
from logitsmith.vocab.gguf_header import read_metadata
from logitsmith.vocab.table import TokenTable

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED, _UNUSED, _BYTE = range(1, 7)
_PREFIX = "tokenizer.ggml."
_END_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")


class _Encoder:
    """llama.cpp's tokenizer, which is loaded on first use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._loaded: Any = None

    def __reduce__(self) -> tuple[type["_Encoder"], tuple[Path]]:
        return _Encoder, (self._path,)

    def encode(self, text: str, special: bool) -> list[int]:
        data, vocab = text.encode(), self._vocab()
        size = len(data) + 4
        while True:
            ids = (ctypes.c_int32 * size)()
            count = llama.bindings().llama_tokenize(
                vocab, data, len(data), ids, size, False, special
            )
            if count >= 0:
                return ids[:count]
            size = -count

    def start_ids(self) -> list[int]:
        vocab, lib = self._vocab(), llama.bindings()
        return [lib.llama_vocab_bos(vocab)] if lib.llama_vocab_get_add_bos(vocab) else []

    def _vocab(self) -> Any:
        with self._lock:
            if self._loaded is None:
                lib = llama.bindings("Encoding text for a GGUF vocabulary")
                model = llama.load_model(self._path, vocab_only=True)
                weakref.finalize(self, lib.llama_model_free, model).atexit = False
                self._loaded = lib.llama_model_get_vocab(model)
            return self._loaded


def load(path: Path) -> TokenTable:
    metadata = read_metadata(path)
    fields = {key.removeprefix(_PREFIX): value for key, value in metadata.items()}
    names: list[str] = fields.get("tokens", [])
    to_bytes = _spelling(path, fields)
    kinds: list[int] = fields.get("token_type") or [_NORMAL] * len(names)
    if len(kinds) != len(names):
        raise ModelError(f"The vocabulary in {path} is damaged. Download the file again.")

    def named(role: str) -> int | None:
        spm_default = {"bos": 1, "eos": 2}.get(role) if fields["model"] == "llama" else None
        token: int | None = fields.get(f"{role}_token_id", spm_default)
        return token if token is not None and token < len(names) else None

    # A GGUF keeps one of the model's end tokens, so the others are known only by their names.
    # In Qwen and Gemma, </s> is an HTML tag.
    usual = spelling.usual_end_names(names) | spelling.middle_end_names(names)
    ends = {token for token, name in enumerate(names) if name in usual}
    ends -= {token for token in ends if names[token] == "</s>" and kinds[token] != _CONTROL}
    ends |= {token for role in _END_ROLES if (token := named(role)) is not None}
    control = {token for token, kind in enumerate(kinds) if kind in (_UNKNOWN, _CONTROL)}
    roles = {role: named(role) for role in ("bos", "eos")}
    return TokenTable(
        _pieces(names, kinds, to_bytes),
        _Encoder(path),
        frozenset(control | ends),
        frozenset(ends),
        metadata.get("tokenizer.chat_template"),
        {f"{role}_token": names[token] for role, token in roles.items() if token is not None},
        frozenset(i for i in fields.get("suppress_tokens", ()) if 0 <= i < len(names)),
    )


def _pieces(
    names: list[str], kinds: list[int], to_bytes: Callable[[str], bytes]
) -> tuple[bytes, ...]:
    readers: dict[int, Callable[[str], bytes]] = {
        _NORMAL: to_bytes,
        _BYTE: spelling.from_byte_fallback,
        _UNUSED: lambda _: b"",
    }
    pairs = zip(names, kinds, strict=True)
    return tuple([readers.get(kind, str.encode)(name) for name, kind in pairs])


def _spelling(path: Path, fields: Mapping[str, Any]) -> Callable[[str], bytes]:
    model = fields.get("model")
    if model not in ("gpt2", "llama", "gemma4", "t5") or not fields.get("tokens"):
        raise ModelError(
            f"The tokenizer in {path} is {quote(model)}, which logitsmith cannot read. "
            "Use a model with a byte-level BPE or SentencePiece tokenizer."
        )
    if model == "gpt2" and not {"▁", "▁the"} <= set(fields["tokens"]):
        return spelling.from_byte_level
    return spelling.from_sentencepiece
