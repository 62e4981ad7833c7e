"""How tokenizer files write a token's bytes as text, and what they call their end tokens."""

from collections.abc import Collection
from contextlib import suppress

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SHIFTED = [byte for byte in range(0x100) if byte not in _PRINTABLE]
_UNSHIFT = {0x100 + rank: byte for rank, byte in enumerate(_SHIFTED)}

_END_NAMES = frozenset(
    {
        "</s>",
        "<end_of_turn>",
        "<eos>",
        "<turn|>",
        "<|call|>",
        "<|end_of_text|>",
        "<|endoftext|>",
        "<|end|>",
        "<|eom_id|>",
        "<|eot_id|>",
        "<|eot|>",
        "<|im_end|>",
        "<|return|>",
        "<|tool_response>",
        "<｜end▁of▁sentence｜>",
    }
)
# A fill-in-the-middle prompt ends with one of these, and its reply with the next file or the like.
_MIDDLE_NAMES = frozenset(
    {"<|fim_middle|>", "<fim_middle>", "<fim-middle>", "<｜fim▁end｜>", "<|code_middle|>", "▁<MID>"}
)
_MIDDLE_END_NAMES = frozenset(
    {
        "<file_sep>",
        "<fim-pad>",
        "<fim_pad>",
        "<repo_name>",
        "<reponame>",
        "<|endoftext|>",
        "<|file_sep|>",
        "<|file_separator|>",
        "<|fim_pad|>",
        "<|fim_repo|>",
        "<|repo_name|>",
        "▁<EOT>",
    }
)


def from_byte_level(spelling: str) -> bytes:
    """Reads GPT-2's alphabet: printable bytes stand for themselves, and the rest follow U+0100."""
    try:
        return spelling.translate(_UNSHIFT).encode("latin-1")
    except UnicodeEncodeError:
        return spelling.encode()


def from_sentencepiece(spelling: str) -> bytes:
    return spelling.replace("▁", " ").encode()


def from_byte_fallback(spelling: str) -> bytes:
    """Reads SentencePiece's spelling, in which `<0xE2>` is one raw byte."""
    if len(spelling) == 6 and spelling.startswith("<0x") and spelling.endswith(">"):
        with suppress(ValueError):
            return bytes.fromhex(spelling[3:5])
    return from_sentencepiece(spelling)


def usual_end_names(names: Collection[str]) -> frozenset[str]:
    """Returns those of `names` that end a reply by convention, for files that declare too few."""
    ends = _END_NAMES.intersection(names)
    if "<|return|>" in ends:  # in gpt-oss, <|end|> closes a channel and the reply goes on
        ends -= {"<|end|>"}
    return ends


def middle_end_names(names: Collection[str]) -> frozenset[str]:
    """Returns those of `names` that end a fill-in-the-middle, if the vocabulary can begin one."""
    if _MIDDLE_NAMES.isdisjoint(names):
        return frozenset()
    return _MIDDLE_END_NAMES.intersection(names)
