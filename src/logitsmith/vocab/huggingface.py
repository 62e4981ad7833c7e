"""Reads `tokenizer.json` and the configuration files beside it."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer

from logitsmith.errors import ModelError
from logitsmith.vocab import spelling
from logitsmith.vocab.table import TokenTable

Json = Mapping[str, Any]

# DeepSeek and Qwen do not flag all of their role markers as special.
_LOOKS_LIKE_CONTROL = re.compile(r"<[|｜].+[|｜]>")


class _Encoder:
    """The `tokenizers` library, as an `Encoder`."""

    def __init__(self, tokenizer: Tokenizer, control_names: list[str], bos: int | None) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._control_names = re.compile("|".join(map(re.escape, control_names)) or "(?!)")
        self._bos = bos

    def encode(self, text: str, special: bool) -> list[int]:
        as_text = not special and self._control_names.search(text)
        tokenizer = self._plain if as_text else self._tokenizer
        if len(text) > 4096:  # only the batch call releases the GIL
            return list(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def start_ids(self) -> list[int]:
        probe = self._tokenizer.encode("a")
        added = probe.ids[: [*probe.special_tokens_mask, 0].index(0)]
        return list(added or ([] if self._bos is None else [self._bos]))

    def __getstate__(self) -> dict[str, Any]:
        """A pickled tokenizer forgets the switch that `_plain` sets."""
        return {name: value for name, value in vars(self).items() if name != "_plain"}

    @cached_property
    def _plain(self) -> Tokenizer:
        """A second tokenizer, because the switch belongs to the object that threads share."""
        spec = json.loads(self._tokenizer.to_str())
        for added in spec["added_tokens"]:
            added["special"] = _is_control(added)
        plain = Tokenizer.from_str(json.dumps(spec))
        plain.encode_special_tokens = True
        return plain


def read_json(path: Path) -> Json:
    """The object in a model's JSON file, which is empty if there is no such file."""
    try:
        content = json.loads(path.read_bytes())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise ModelError(f"Cannot read {path} ({error}). Download it again.") from error
    if not isinstance(content, dict):
        raise ModelError(f"{path} does not hold a JSON object. Download it again.")
    return content


def load(path: Path) -> TokenTable:
    """`path` is a tokenizer.json."""
    folder = path.parent
    config = {
        **read_json(folder / "special_tokens_map.json"),
        **read_json(folder / "tokenizer_config.json"),
    }
    if (template := folder / "chat_template.jinja").exists():
        config["chat_template"] = template.read_text(encoding="utf-8")
    model = read_json(folder / "config.json")
    declaring = (model, model.get("text_config", {}), read_json(folder / "generation_config.json"))
    end_ids = [i for part in declaring for i in as_list(part.get("eos_token_id"))]
    suppressed = [i for part in declaring for i in as_list(part.get("suppress_tokens"))]
    try:
        table = from_spec(path.read_text(encoding="utf-8"), config, end_ids)
    except ModelError:
        raise
    except Exception as error:  # tokenizers raises bare Exceptions
        raise ModelError(
            f"{path} is not a tokenizer.json that can be read ({error}). Download it again."
        ) from error
    # Not in `from_spec`, which also serves hosts that would not stop at these tokens.
    control = {table[token].text: token for token in table.control_ids}
    return replace(
        table,
        end_ids=table.end_ids | {control[name] for name in spelling.middle_end_names(control)},
        suppressed_ids=frozenset(token for token in suppressed if 0 <= token < len(table)),
    )


def from_spec(source: str, config: Json, end_ids: Iterable[int]) -> TokenTable:
    """`source` is the text of a tokenizer.json, and `config` its tokenizer_config.json."""
    tokenizer = Tokenizer.from_str(source)
    spec = json.loads(source)
    control = {t["content"]: t["id"] for t in spec["added_tokens"] if _is_control(t)}
    names = _token_names(config)
    template = _default_template(config.get("chat_template"))
    pieces = _pieces(spec)

    declared = {*end_ids, tokenizer.token_to_id(names.get("eos_token", ""))}
    ends = {i for i in declared if i is not None and 0 <= i < len(pieces)}
    usual = spelling.usual_end_names(control)
    ends |= {control[name] for name in usual if not ends or name in (template or "")}

    bos = control.get(names.get("bos_token")) if config.get("add_bos_token") else None
    encoder = _Encoder(tokenizer, list(control), bos)
    control_ids = frozenset(control.values())
    return TokenTable(pieces, encoder, control_ids, frozenset(ends), template, names)


def as_list(ids: int | list[int] | None) -> list[int]:
    return [ids] if isinstance(ids, int) else ids or []


def _pieces(spec: Json) -> tuple[bytes, ...]:
    to_bytes = _spelling(spec)
    entries = spec["model"]["vocab"]
    if isinstance(entries, list):  # Unigram: (text, score) in id order
        entries = {text: token for token, (text, _) in enumerate(entries)}
    table = {token: to_bytes(text) for text, token in entries.items()}
    for added in spec["added_tokens"]:
        verbatim = _is_control(added) or to_bytes is spelling.from_byte_level
        content = added["content"]
        table[added["id"]] = content.encode() if verbatim else to_bytes(content)
    return tuple(table.get(token, b"") for token in range(max(table) + 1))


def _spelling(spec: Json) -> Callable[[str], bytes]:
    kinds = {*_kinds(spec.get("decoder")), *_kinds(spec.get("pre_tokenizer"))}
    if "ByteLevel" in kinds:
        return spelling.from_byte_level
    if "ByteFallback" in kinds or spec["model"].get("byte_fallback"):
        return spelling.from_byte_fallback
    if kinds & {"Metaspace", "Replace"}:
        return spelling.from_sentencepiece
    raise ModelError(
        f"This {spec['model'].get('type', 'kind of')} tokenizer does not give each token fixed "
        "bytes. Use a model with a byte-level BPE or SentencePiece tokenizer."
    )


def _kinds(component: Json | None) -> Iterator[str]:
    if component:
        yield component["type"]
        for part in component.get("decoders") or component.get("pretokenizers") or ():
            yield from _kinds(part)


def _is_control(added: Json) -> bool:
    return bool(added["special"] or _LOOKS_LIKE_CONTROL.fullmatch(added["content"]))


def _token_names(config: Json) -> dict[str, str]:
    named = {key: value for key, value in config.items() if key.endswith("_token")}
    texts = {k: v.get("content") if isinstance(v, dict) else v for k, v in named.items()}
    return {key: text for key, text in texts.items() if isinstance(text, str)}


def _default_template(templates: Any) -> str | None:
    if isinstance(templates, list):
        templates = {entry["name"]: entry["template"] for entry in templates}
    template = templates.get("default") if isinstance(templates, dict) else templates
    return template if isinstance(template, str) else None
