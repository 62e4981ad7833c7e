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


class _HuggingFaceEncoder:
    """The `tokenizers` library, as an `Encoder`."""

    def __init__(self, tokenizer: Tokenizer, control_names: list[str], bos: int | None) -> None:
        tokenizer.no_padding()
        tokenizer.no_truncation()
        self._tokenizer = tokenizer
        self._control_names = re.compile("|".join(map(re.escape, control_names)) or "(?!)")
        self._bos = bos

    def encode(self, text: str, special: bool) -> list[int]:
        has_names_as_text = not special and self._control_names.search(text)
        tokenizer = self._plain if has_names_as_text else self._tokenizer
        if len(text) > 4096:  # only the batch call releases the GIL
            return list(tokenizer.encode_batch_fast([text], add_special_tokens=False)[0].ids)
        return list(tokenizer.encode(text, add_special_tokens=False).ids)

    def start_ids(self) -> list[int]:
        probe = self._tokenizer.encode("a")
        added = []
        for token, is_special in zip(probe.ids, probe.special_tokens_mask, strict=True):
            if not is_special:
                break
            added.append(token)
        if not added and self._bos is not None:
            return [self._bos]
        return added

    def __getstate__(self) -> dict[str, Any]:
        """Leaves `_plain` out, since a pickled tokenizer forgets its `encode_special_tokens`."""
        return {name: value for name, value in vars(self).items() if name != "_plain"}

    @cached_property
    def _plain(self) -> Tokenizer:
        """A tokenizer that reads the names of control tokens as plain text.

        It is a second one, because that setting belongs to the object, which threads share.
        """
        spec = json.loads(self._tokenizer.to_str())
        for added in spec["added_tokens"]:
            added["special"] = _is_control(added)
        plain = Tokenizer.from_str(json.dumps(spec))
        plain.encode_special_tokens = True
        return plain


def read_json(path: Path) -> Json:
    """Returns the object in a model's JSON file, which is empty if there is no such file."""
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
    """Reads a tokenizer.json and the configuration files in its folder."""
    folder = path.parent
    config = {
        **read_json(folder / "special_tokens_map.json"),
        **read_json(folder / "tokenizer_config.json"),
    }
    template = folder / "chat_template.jinja"
    if template.exists():
        config["chat_template"] = template.read_text(encoding="utf-8")
    model = read_json(folder / "config.json")
    generation = read_json(folder / "generation_config.json")
    end_ids = []
    suppressed = []
    for part in (model, model.get("text_config", {}), generation):
        end_ids += as_list(part.get("eos_token_id"))
        suppressed += as_list(part.get("suppress_tokens"))
    try:
        table = from_spec(path.read_text(encoding="utf-8"), config, end_ids)
    except ModelError:
        raise
    except Exception as error:  # tokenizers raises bare Exceptions
        raise ModelError(
            f"{path} is not a tokenizer.json that can be read ({error}). Download it again."
        ) from error
    # The ends of a fill-in-the-middle are added here, since `from_spec` also serves hosts that
    # would not stop at them.
    control = {table[token].text: token for token in table.control_ids}
    return replace(
        table,
        end_ids=table.end_ids | {control[name] for name in spelling.middle_end_names(control)},
        suppressed_ids=frozenset(token for token in suppressed if 0 <= token < len(table)),
    )


def from_spec(source: str, config: Json, end_ids: Iterable[int]) -> TokenTable:
    """Builds the table from the text of a tokenizer.json and its tokenizer_config.json."""
    tokenizer = Tokenizer.from_str(source)
    spec = json.loads(source)
    control = {
        added["content"]: added["id"] for added in spec["added_tokens"] if _is_control(added)
    }
    names = _token_names(config)
    template = _default_template(config.get("chat_template"))
    pieces = _pieces(spec)

    declared = {*end_ids, tokenizer.token_to_id(names.get("eos_token", ""))}
    ends = {token for token in declared if token is not None and 0 <= token < len(pieces)}
    # A usual end token counts too if the template writes it, or if none is declared.
    usual = spelling.usual_end_names(control)
    ends |= {control[name] for name in usual if not ends or name in (template or "")}

    bos = control.get(names.get("bos_token")) if config.get("add_bos_token") else None
    return TokenTable(
        pieces=pieces,
        encoder=_HuggingFaceEncoder(tokenizer, list(control), bos),
        control_ids=frozenset(control.values()),
        end_ids=frozenset(ends),
        chat_template=template,
        template_tokens=names,
    )


def as_list(ids: int | list[int] | None) -> list[int]:
    """Reads a field of a configuration that may hold one id, several or none."""
    if isinstance(ids, int):
        return [ids]
    return ids or []


def _pieces(spec: Json) -> tuple[bytes, ...]:
    """Returns each token's bytes, in the order of the ids."""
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
    """Returns the function that turns an ordinary token's name into its bytes."""
    kinds = {*_component_types(spec.get("decoder")), *_component_types(spec.get("pre_tokenizer"))}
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


def _component_types(component: Json | None) -> Iterator[str]:
    """Yields the type of a decoder or a pre-tokenizer, and of each one inside it."""
    if component:
        yield component["type"]
        for part in component.get("decoders") or component.get("pretokenizers") or ():
            yield from _component_types(part)


def _is_control(added: Json) -> bool:
    return bool(added["special"] or _LOOKS_LIKE_CONTROL.fullmatch(added["content"]))


def _token_names(config: Json) -> dict[str, str]:
    """Returns the names that a template may use, such as `bos_token`, with their texts."""
    names = {}
    for key, value in config.items():
        text = value.get("content") if isinstance(value, dict) else value
        if key.endswith("_token") and isinstance(text, str):
            names[key] = text
    return names


def _default_template(templates: Any) -> str | None:
    if isinstance(templates, list):
        templates = {entry["name"]: entry["template"] for entry in templates}
    template = templates.get("default") if isinstance(templates, dict) else templates
    return template if isinstance(template, str) else None
