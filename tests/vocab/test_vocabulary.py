import ctypes
import json
import sys

import gguf
import pytest
import tiktoken
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken, Tokenizer, decoders, models, normalizers, processors

from logitsmith import ModelError, RequestError, Rules, Token, Vocabulary, hub
from logitsmith.vocab import llama, loading, openai
from logitsmith.vocab.gguf_header import read_metadata

from support import GPT2, SMOL
from support.sources import real_vocabulary, vocabulary_file

GGUFS = ["llama-spm", "llama-bpe", "qwen2", "gemma-4"]
TEXT = st.text(st.characters(min_codepoint=0x20, codec="utf-8") | st.sampled_from(" \n\t▁é🦊猫"))


@pytest.mark.parametrize("name", GGUFS)
def test_bytes_equal_llama_cpps(name):
    lib = llama.bindings()
    model = llama.load_model(vocabulary_file(name), vocab_only=True)
    vocab, buffer = lib.llama_model_get_vocab(model), ctypes.create_string_buffer(1024)
    sizes = (
        lib.llama_token_to_piece(vocab, token, buffer, 1024, 0, True)
        for token in range(lib.llama_vocab_n_tokens(vocab))
    )
    theirs = tuple(buffer[:size] for size in sizes)
    lib.llama_model_free(model)
    assert real_vocabulary(name).pieces == theirs


@pytest.mark.parametrize(
    ("name", "ends"),
    [
        ("llama-spm", {"</s>"}),
        ("llama-bpe", {"<|end_of_text|>", "<|eot_id|>"}),
        ("qwen2", {"<|endoftext|>", "<|im_end|>"}),  # its </s> is an HTML tag
        ("gemma-4", {"<eos>", "<turn|>", "<|tool_response>"}),
        (SMOL, {"<|im_end|>"}),
        (GPT2, {"<|endoftext|>"}),
    ],
)
def test_end_tokens(name, ends):
    vocabulary = real_vocabulary(name)
    assert {vocabulary[token].text for token in vocabulary.end_ids} == ends


@pytest.mark.parametrize("name", [*GGUFS, GPT2])
@given(text=TEXT, name_of_token=st.sampled_from(["", "</s>", "<|endoftext|>", "<bos>"]))
def test_encoding_and_joining_round_trips(name, text, name_of_token):
    vocabulary = real_vocabulary(name)
    ids = vocabulary.encode(text + name_of_token)
    assert vocabulary.decode(ids) == text + name_of_token
    assert vocabulary.control_ids.isdisjoint(ids)


def test_a_token_is_its_bytes(smol):
    assert smol[7042] == Token(7042, b" Paris", " Paris")
    assert smol[321] == Token(321, b"\xe2\x80", "\ufffd")
    assert smol.encode(" Paris") == [7042]


def test_a_byte_without_a_token_is_an_error(smol):
    with pytest.raises(RequestError, match="no token for byte 0x04"):
        smol.encode("a\x04")


def test_tokenizer_json_and_gguf_agree():
    assert real_vocabulary(GPT2).pieces == real_vocabulary("gpt-2").pieces


@pytest.fixture(scope="module")
def llama_folder(tmp_path_factory):
    """Llama 2's vocabulary as transformers saves it, with two added tokens."""
    names = read_metadata(vocabulary_file("llama-spm"))["tokenizer.ggml.tokens"]
    ids = {name: token for token, name in enumerate(names)}
    splits = ((name[:at], name[at:]) for name in names[259:] for at in range(1, len(name)))
    merges = [pair for pair in splits if pair[0] in ids and pair[1] in ids]
    tokenizer = Tokenizer(models.BPE(ids, merges, unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    tokenizer.decoder = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback()])
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    tokenizer.add_special_tokens(["<unk>", "<s>", "</s>"])
    tokenizer.add_tokens([AddedToken(name, normalized=False) for name in ("<think>", "<｜User｜>")])
    tokenizer.enable_truncation(3)
    folder = tmp_path_factory.mktemp("llama")
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text('{"eos_token": {"content": "</s>"}}')
    (folder / "generation_config.json").write_text('{"eos_token_id": [2, 32001]}')
    return folder


def test_sentencepiece_tokenizer_json(llama_folder):
    vocabulary = loading.load(llama_folder)
    assert vocabulary.pieces[:32000] == real_vocabulary("llama-spm").pieces
    assert vocabulary.pieces[32000:] == (b"<think>", "<｜User｜>".encode())
    assert vocabulary.control_ids == {0, 1, 2, 32001}
    assert vocabulary.end_ids == {2, 32001}
    assert vocabulary.encoder.start_ids() == [1]
    for text in ("Hello there, my old friend", " Hello", "🦊 a\n", "a<｜User｜></s>"):
        assert vocabulary.decode(ids := vocabulary.encode(text)) == text
        assert vocabulary.control_ids.isdisjoint(ids)
    assert [vocabulary[i].text for i in vocabulary.encode("Hello world")] == ["Hello", " world"]
    assert loading.load(llama_folder / "tokenizer.json").pieces == vocabulary.pieces


def test_the_public_vocabulary_explains_its_refusals():
    vocabulary = Vocabulary.load(GPT2)
    assert vocabulary[vocabulary.encode(" Paris")[0]] == Token(6342, b" Paris", " Paris")
    assert (len(list(vocabulary)), vocabulary.end_ids) == (50257, {50256})
    assert vocabulary.decode(iter([15496, 6342])) == "Hello Paris"
    for mistake, message in (
        (lambda: vocabulary[-1], "outside this vocabulary"),
        (lambda: vocabulary["Paris"], "Try encode"),
        (lambda: vocabulary.encode(b"a"), "takes a string"),
        (lambda: vocabulary.encode("\ud800"), "surrogate"),
        (lambda: vocabulary.decode("15"), "list of token ids"),
        (lambda: Vocabulary(GPT2), r"Vocabulary\.load"),
        (lambda: Rules().compile(GPT2), r"Vocabulary\.load"),
    ):
        with pytest.raises(RequestError, match=message):
            mistake()


def test_every_token_with_an_end_tokens_name_ends_a_reply(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "twice.gguf", "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(["a", "<|im_end|>", "b", "<|im_end|>"])
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    assert Vocabulary.load(tmp_path / "twice.gguf").end_ids == {1, 3}


def test_tiktoken(monkeypatch):
    gpt2 = real_vocabulary(GPT2)
    encoding = tiktoken.Encoding(
        "built",
        pat_str=r"'s|'t| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+",
        mergeable_ranks={piece: token for token, piece in enumerate(gpt2.pieces[:-1])},
        special_tokens={"<|endoftext|>": 50257},
    )
    vocabulary = loading.load(encoding)
    assert vocabulary.pieces == (*gpt2.pieces[:-1], b"", b"<|endoftext|>")
    assert vocabulary.end_ids == {50257}
    assert vocabulary.encode("It's a 🦊 <|endoftext|>") == gpt2.encode("It's a 🦊 <|endoftext|>")

    asked = []
    monkeypatch.setattr(
        openai.tiktoken, "get_encoding", lambda name: asked.append(name) or encoding
    )
    for name in ("gpt-4o", "gpt-3.5-turbo", "p50k_base"):
        Vocabulary.load(name)
    assert asked == ["o200k_base", "cl100k_base", "p50k_base"]


def test_a_gguf_needs_llama_cpp_only_to_encode(monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    vocabulary = Vocabulary.load(vocabulary_file("llama-spm"))
    (explained,) = Rules().ban(tokens=[" Paris"]).compile(vocabulary).explain()
    assert [token["id"] for token in explained["tokens"]] == [3681]
    with pytest.raises(ModelError, match=r"pip install 'logitsmith\[server\]'"):
        Rules().ban(pieces=["Paris"]).compile(vocabulary)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("empty.gguf", b"", "not a GGUF file"),
        ("short.gguf", b"GGUF\x03\0\0\0" + b"\xff" * 30, "cut short or damaged"),
        ("tokenizer.json", b"{]", "not a tokenizer.json"),
        ("tokenizer.json", b"\xff", "not a tokenizer.json"),
    ],
)
def test_damaged_files(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ModelError, match=message):
        Vocabulary.load(tmp_path / name)


def test_tokenizers_without_fixed_bytes_are_refused(tmp_path):
    Tokenizer(models.WordPiece({"[UNK]": 0})).save(str(tmp_path / "tokenizer.json"))
    for source in (tmp_path, vocabulary_file("bert-bge")):
        with pytest.raises(ModelError, match="byte-level BPE or SentencePiece"):
            Vocabulary.load(source)


@pytest.mark.parametrize("name", ["nonsense", "./missing.gguf", "models/missing.gguf", "", 5])
def test_unknown_names(name):
    with pytest.raises(ModelError):
        Vocabulary.load(name)


def test_the_template_is_found_in_each_place(tmp_path):
    (tmp_path / "tokenizer.json").symlink_to(hub.locate(SMOL, weights=False) / "tokenizer.json")
    named = [{"name": "tool_use", "template": "a"}, {"name": "default", "template": "b"}]
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": named}))
    assert loading.load(tmp_path).chat_template == "b"
    (tmp_path / "chat_template.jinja").write_text("c")
    assert loading.load(tmp_path).chat_template == "c"
