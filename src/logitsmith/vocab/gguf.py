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

# GGUF's token types.
_NORMAL = 1
_UNKNOWN = 2
_CONTROL = 3
_UNUSED = 5
_BYTE = 6
_PREFIX = "tokenizer.ggml."
_END_ROLES = ("eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep")


class _LlamaEncoder:
    """llama.cpp's tokenizer, which is loaded on first use."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._loaded: Any = None

    def __reduce__(self) -> tuple[type["_LlamaEncoder"], tuple[Path]]:
        return _LlamaEncoder, (self._path,)

    def encode(self, text: str, special: bool) -> list[int]:
        data = text.encode()
        vocab = self._vocab()
        lib = llama.bindings()
        size = len(data) + 4
        while True:
            ids = (ctypes.c_int32 * size)()
            count = lib.llama_tokenize(vocab, data, len(data), ids, size, False, special)
            if count >= 0:
                return ids[:count]
            size = -count  # the room that it needs

    def start_ids(self) -> list[int]:
        vocab = self._vocab()
        lib = llama.bindings()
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
    """Reads the vocabulary from a GGUF file's metadata."""
    metadata = read_metadata(path)
    fields = {key.removeprefix(_PREFIX): value for key, value in metadata.items()}
    names: list[str] = fields.get("tokens", [])
    to_bytes = _spelling(path, fields)
    kinds: list[int] = fields.get("token_type") or [_NORMAL] * len(names)
    if len(kinds) != len(names):
        raise ModelError(f"The vocabulary in {path} is damaged. Download the file again.")
    roles = _tokens_by_role(fields, len(names))
    ends = _end_ids(names, kinds, roles)
    control = {token for token, kind in enumerate(kinds) if kind in (_UNKNOWN, _CONTROL)}
    readers: dict[int, Callable[[str], bytes]] = {
        _NORMAL: to_bytes,
        _BYTE: spelling.from_byte_fallback,
        _UNUSED: lambda _: b"",
    }
    pieces = [readers.get(kind, str.encode)(name) for name, kind in zip(names, kinds, strict=True)]
    suppressed = [token for token in fields.get("suppress_tokens", ()) if 0 <= token < len(names)]
    template_roles = [role for role in ("bos", "eos") if role in roles]
    return TokenTable(
        pieces=tuple(pieces),
        encoder=_LlamaEncoder(path),
        control_ids=frozenset(control | ends),
        end_ids=frozenset(ends),
        chat_template=metadata.get("tokenizer.chat_template"),
        template_tokens={f"{role}_token": names[roles[role]] for role in template_roles},
        suppressed_ids=frozenset(suppressed),
    )


def _tokens_by_role(fields: Mapping[str, Any], size: int) -> dict[str, int]:
    """Returns the id of each special token that the file declares, such as "bos"."""
    defaults = {"bos": 1, "eos": 2} if fields["model"] == "llama" else {}
    roles = {}
    for role in ("bos", *_END_ROLES):
        token = fields.get(f"{role}_token_id", defaults.get(role))
        if token is not None and token < size:
            roles[role] = token
    return roles


def _end_ids(names: list[str], kinds: list[int], roles: Mapping[str, int]) -> set[int]:
    """A GGUF keeps one of the model's end tokens, so the others are known only by their names."""
    usual = spelling.usual_end_names(names) | spelling.middle_end_names(names)
    ends = {token for token, name in enumerate(names) if name in usual}
    # In Qwen and Gemma, </s> is an HTML tag.
    ends -= {token for token in ends if names[token] == "</s>" and kinds[token] != _CONTROL}
    return ends | {roles[role] for role in _END_ROLES if role in roles}


def _spelling(path: Path, fields: Mapping[str, Any]) -> Callable[[str], bytes]:
    """Returns the function that turns an ordinary token's name into its bytes."""
    model = fields.get("model")
    if model not in ("gpt2", "llama", "gemma4", "t5") or not fields.get("tokens"):
        raise ModelError(
            f"The tokenizer in {path} is {quote(model)}, which logitsmith cannot read. "
            "Use a model with a byte-level BPE or SentencePiece tokenizer."
        )
    # Some files say "gpt2" though they spell a space as SentencePiece does.
    if model == "gpt2" and not {"▁", "▁the"} <= set(fields["tokens"]):
        return spelling.from_byte_level
    return spelling.from_sentencepiece
