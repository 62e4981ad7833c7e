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
        data, vocab, lib = text.encode(), self._vocab(), llama.bindings()
        size = len(data) + 4
        while True:
            ids = (ctypes.c_int32 * size)()
            count = lib.llama_tokenize(vocab, data, len(data), ids, size, False, special)
            if count >= 0:
                return ids[:count]
            size = -count  # the room that it needs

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
    defaults = {"bos": 1, "eos": 2} if fields["model"] == "llama" else {}
    given = {r: fields.get(f"{r}_token_id", defaults.get(r)) for r in ("bos", *_END_ROLES)}
    roles = {r: token for r, token in given.items() if token is not None and token < len(names)}

    # A GGUF keeps one of the model's end tokens, so the others are known only by their names.
    # In Qwen and Gemma, </s> is an HTML tag.
    usual = spelling.usual_end_names(names) | spelling.middle_end_names(names)
    ends = {token for token, name in enumerate(names) if name in usual}
    ends -= {token for token in ends if names[token] == "</s>" and kinds[token] != _CONTROL}
    ends |= {roles[role] for role in _END_ROLES if role in roles}
    control = {token for token, kind in enumerate(kinds) if kind in (_UNKNOWN, _CONTROL)}
    readers: dict[int, Callable[[str], bytes]]
    readers = {_NORMAL: to_bytes, _BYTE: spelling.from_byte_fallback, _UNUSED: lambda _: b""}
    return TokenTable(
        tuple(readers.get(kind, str.encode)(name) for name, kind in zip(names, kinds, strict=True)),
        _Encoder(path),
        frozenset(control | ends),
        frozenset(ends),
        metadata.get("tokenizer.chat_template"),
        {f"{role}_token": names[roles[role]] for role in ("bos", "eos") if role in roles},
        frozenset(i for i in fields.get("suppress_tokens", ()) if 0 <= i < len(names)),
    )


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
