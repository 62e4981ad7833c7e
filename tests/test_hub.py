import os
import subprocess
import sys

import huggingface_hub
import pytest

from logitsmith import ModelError, hub
from logitsmith.atomic import atomic_write
from logitsmith.cache import Cache

from support import GPT2

FILES = [
    "README.md",
    "m-Q4_K_M.gguf",
    "m-Q4_K.gguf",
    "m-IQ4_K_M.gguf",
    "m-BF16.gguf",
    "m-f16.gguf",
    "mmproj-f16.gguf",
    "mtp-m-Q4_K_M.gguf",
    "drafts/eagle3-m-Q4_K_M.gguf",
    "m-dflash-Q4_K_M.gguf",
    "dspark-m-Q4_K_M.gguf",
    "m-Q4_K_M.imatrix.gguf",
    "imatrix/m-Q3_K.gguf",
    "Q8_0/m-Q8_0-00002-of-00002.gguf",
    "Q8_0/m-Q8_0-00001-of-00002.gguf",
    "a-Q2_K.gguf",
    "b-Q2_K.gguf",
]
SHARDS = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]


class FakeHub:
    def __init__(self, folder):
        self.folder, self.downloads, self.fails_on = folder, [], None

    def download(self, repo, name):
        if name == self.fails_on:
            raise ConnectionError("connection lost")
        self.downloads.append(name)
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        return str(path)


@pytest.fixture
def fake(monkeypatch, tmp_path):
    fake = FakeHub(tmp_path / "models--owner--repo/snapshots/pinned")
    monkeypatch.setenv("LOGITSMITH_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repo: FILES)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fake.download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    return fake


@pytest.mark.parametrize(
    ("quant", "downloads"),
    [
        ("q4_k_m", ["m-Q4_K_M.gguf"]),
        ("Q4_K", ["m-Q4_K.gguf"]),
        ("F16", ["m-f16.gguf"]),
        ("a-Q2_K", ["a-Q2_K.gguf"]),
        ("Q3_K", ["imatrix/m-Q3_K.gguf"]),
        ("m-Q4_K_M.gguf", ["m-Q4_K_M.gguf"]),
        ("mtp-m-Q4_K_M.gguf", ["mtp-m-Q4_K_M.gguf"]),
        ("imatrix/m-Q3_K.gguf", ["imatrix/m-Q3_K.gguf"]),
        ("m-Q8_0-00002-of-00002.gguf", SHARDS),
        ("Q8_0", SHARDS),
    ],
)
def test_a_quant_names_one_model_and_downloads_once(fake, quant, downloads):
    for _ in range(2):
        assert hub.locate(f"owner/repo:{quant}", weights=True) == fake.folder / downloads[0]
    assert fake.downloads == downloads


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("owner/repo:Q5_0", "has no Q5_0 file.*m-BF16"),
        ("owner/repo:Q4_K_M.gguf", "has no Q4_K_M.gguf file"),
        ("owner/repo:Q2_K", "fits 'a-Q2_K.gguf', 'b-Q2_K.gguf'"),
        ("owner/repo", "Name one as owner/repo:QUANT"),
    ],
)
def test_a_wrong_quant_lists_the_choices(fake, name, message):
    with pytest.raises(ModelError, match=message):
        hub.locate(name, weights=True)


def test_an_interrupted_download_is_taken_up_again(fake):
    fake.fails_on = "Q8_0/m-Q8_0-00002-of-00002.gguf"
    with pytest.raises(ModelError, match="connection lost"):
        hub.locate("owner/repo:Q8_0", weights=True)
    fake.fails_on = None
    hub.locate("owner/repo:Q8_0", weights=True)
    assert fake.downloads[-1].endswith("00002-of-00002.gguf")


def test_offline_the_hubs_own_cache_serves(fake, monkeypatch):
    fake.download("owner/repo", "m-f16.gguf")
    fake.download("owner/repo", "../later/README.md")
    monkeypatch.setattr(huggingface_hub, "list_repo_files", lambda repo: fake.download(repo, None))
    assert hub.locate("owner/repo:F16", weights=True) == fake.folder / "m-f16.gguf"


def test_offline_a_repo_that_another_program_fetched_in_part_is_found(tmp_path):
    """With the real client, which knows from its listing that the weights are missing."""
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path), "LOGITSMITH_CACHE": str(tmp_path)}
    fetch = f"import huggingface_hub as h; h.snapshot_download({GPT2!r}, allow_patterns='*.json')"
    subprocess.run([sys.executable, "-c", fetch], env=environment, check=True)
    load = f"from logitsmith import Vocabulary; print(len(Vocabulary.load({GPT2!r})))"
    offline = environment | {"HF_HUB_OFFLINE": "1"}
    assert subprocess.check_output([sys.executable, "-c", load], env=offline).split() == [b"50257"]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")

    def interrupted():
        with atomic_write(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert [(p.name, p.read_text()) for p in tmp_path.iterdir()] == [("file", "old")]


def test_the_cache_drops_the_least_recently_used():
    cache, built = Cache(25_000), []
    for key in "abacabd":
        size = 99_999 if key == "d" else 10_000
        cache.get(key, lambda key=key: built.append(key), lambda _, size=size: size)
    assert built == list("abcbd")
    assert cache.bytes <= 25_000
