import argparse
import os
import random
import tempfile
from functools import partial

from benchmarks import (
    commands,
    copies,
    distortion,
    drafts,
    grounding,
    holding,
    host,
    hosted,
    markdown,
    parts,
    production,
    proxy,
    quality,
    required,
    scaling,
    serving,
    shape,
    steps,
)
from benchmarks.peers import Setup
from benchmarks.rounds import row
from logitsmith import Rules
from logitsmith.engines.engine import Resources

from support import SMOL
from support.sources import real_vocabulary


def made_up_phrases(count: int) -> list[str]:
    random.seed(count)
    words = [t.text[1:] for t in real_vocabulary(SMOL) if t.text[1:].isalpha() and t.text[0] == " "]
    common, rare = words[:2000], words[2000:]
    return [" ".join([*random.sample(common, n % 4), random.choice(rare)]) for n in range(count)]


def main(folder: str) -> None:
    benchmarks = {
        "speed": serving.against_llama_server,
        "speed-big": serving.on_the_big_model,
        "proofreading": drafts.proofreading,
        "extraction": drafts.extraction,
        "host": partial(host.per_token, folder=folder),
        "profile": steps.prose,
        "classify": serving.classification,
        "bindings": serving.against_bindings,
        "rules": serving.under_rules,
        "big-served": partial(serving.under_a_big_list, path=f"{folder}/big.json"),
        "big": parts.big_list,
        "patterns": parts.many_patterns,
        "copies": copies.long_chat,
        "markdown": markdown.kinds_of_text,
        "holding": holding.long_holds,
        "commands": partial(commands.on_a_megabyte, folder=folder),
        "sampling": parts.sampling,
        "processor": parts.processor,
        "start": parts.starting,
        "scaling": scaling.tenfold,
        "quality": quality.bans,
        "distortion": distortion.excess_kl,
        "require": required.words,
        "limits": shape.limits,
        "loops": shape.loops,
        "pairs": shape.pairs,
        "quotations": grounding.quotations,
        "links": grounding.links,
        "proxy-llama": proxy.llama_server,
        "proxy-ollama": proxy.in_ollama,
        "proxy-streams": proxy.many_streams,
        "shadow": partial(production.in_shadow, folder=folder),
        "reloads": partial(production.reloads, folder=folder),
        "policies": partial(production.many_policies, folder=folder),
        "audit": partial(production.long_audit_log, folder=folder),
        "hosted-first": hosted.first_text,
        "hosted-joins": hosted.joins,
        "hosted-json": hosted.json_strings,
        "hosted-pauses": hosted.beside_loose_patterns,
    }
    parser = argparse.ArgumentParser("make bench ARGS=...")
    parser.add_argument("only", nargs="*", help=f"any of: {', '.join(benchmarks)}")
    parser.add_argument("--llama-server", default=os.environ.get("LLAMA_SERVER", "llama-server"))
    parser.add_argument("--threads", type=int, default=Resources().thread_count())
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--phrases", help="a list of about 2,500 to ban; default: made up")
    parser.add_argument("--big-list", help="a list of about 50,000; default: made up")
    parser.add_argument("--model", help="a GGUF file for speed and rules; default: SmolLM2 in F16")
    parser.add_argument("--big-model", help="SmolLM3-3B as a GGUF file; without it, SmolLM2")
    parser.add_argument("--proxy-model", help="a GGUF file for the upstreams; default: SmolLM2")
    parser.add_argument("--ollama", default=os.environ.get("OLLAMA", "ollama"))
    parser.add_argument("--questions", help="JSON Lines with source, question and answer")
    parser.add_argument("--grounding-model", help="for quotations and links; default: SmolLM2-360M")
    parser.add_argument("--shape-model", help="for limits and pairs; default: SmolLM2-360M")
    given = parser.parse_args()
    if unknown := set(given.only) - benchmarks.keys():
        parser.error(f"there is no benchmark {min(unknown)}")
    phrases = made_up_phrases(2500)
    if given.phrases:
        phrases = [word for rule in Rules.load(given.phrases).to_json() for word in rule["words"]]
    big = (
        Rules.load(given.big_list) if given.big_list else Rules().ban(words=made_up_phrases(50046))
    )
    setup = Setup(
        given.llama_server,
        given.threads,
        given.rounds,
        phrases,
        big,
        given.big_model,
        given.proxy_model,
        given.ollama,
        given.questions,
        given.grounding_model,
        given.shape_model,
        given.model,
    )
    row("Work", "logitsmith", "Baseline", "Ratio (quartiles)")
    for name in given.only or benchmarks:
        benchmarks[name](setup)


with tempfile.TemporaryDirectory() as scratch:
    main(scratch)
