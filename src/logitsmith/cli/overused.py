"""`logitsmith overused`."""

import json
import re
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperCommand

from logitsmith.cli.output_file import OutputFile
from logitsmith.cli.rule_options import ListEncoding
from logitsmith.cli.terminal import counted, harmless, progress, say
from logitsmith.cli.text_options import AsJson, Field, or_standard_input
from logitsmith.corpus.baselines import Baseline, LibraryBaseline, TextBaseline
from logitsmith.corpus.files import MOST_BYTES, CorpusPassage, read_passages, read_prompts
from logitsmith.corpus.overuse import LEAST_REPLIES, Overuse, Ranking
from logitsmith.errors import RequestError
from logitsmith.rules.rules import Rules

EXAMPLES = """\b
Examples:
  logitsmith overused --save slop.json replies.jsonl --prompts requests.jsonl
  logitsmith overused --top 20 stories/*.txt --baseline novels/*.txt
"""
_TAKE_SEVERAL = ("--baseline", "--prompts")


class Command(TyperCommand):
    """Gives an option all the files that follow it, or those of a wildcard would be replies."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spread: list[str] = []
        option = None
        for argument in args:
            if argument.startswith("-"):
                name = argument.partition("=")[0]
                option = name if name in _TAKE_SEVERAL else None
            elif option and spread[-1] != option:
                spread.append(option)
            spread.append(argument)
        return super().parse_args(ctx, spread)


def overused(
    *,
    texts: Annotated[
        list[str] | None,
        Argument(
            metavar="TEXT",
            help="A model's replies: a text file for each, or JSON Lines. Default: standard input.",
        ),
    ] = None,
    baseline: Annotated[
        list[str] | None,
        Option(metavar="TEXT...", help="Ordinary writing. Default: wordfreq's word frequencies."),
    ] = None,
    language: Annotated[
        str | None, Option(metavar="CODE", help="Of those frequencies. Default: en.")
    ] = None,
    prompts: Annotated[
        list[str] | None,
        Option(metavar="TEXT...", help="What was asked, such as a batch's input."),
    ] = None,
    top: Annotated[int, Option(min=1, help="The most words and phrases to list.")] = 40,
    save: Annotated[
        Path | None, Option(metavar="FILE", help="Write rules that ban what is listed.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Let --save overwrite a file.")] = False,
    field: Field = None,
    encoding: ListEncoding = None,
    as_json: AsJson = False,
) -> None:
    """Rank the words and phrases that a model overuses in its replies."""
    if not texts and max(len(baseline or ()), len(prompts or ())) > 1:
        raise RequestError(
            "--baseline and --prompts take all the files after them. Name the replies first, or "
            "- for standard input."
        )
    if baseline and language:
        raise RequestError("--language chooses word frequencies, which --baseline replaces.")
    paths = or_standard_input(texts)
    inputs = [*paths, *(baseline or ()), *(prompts or ())]
    output = OutputFile(save, inputs, force=force) if save else None
    replies = _enough(_read(paths, encoding, field))
    asked = [prompt for path in prompts or () for prompt in read_prompts(path, encoding)]
    if not (asked or any(reply.prompt for reply in replies)):
        say("warning: no prompts are known, so their words count too. Give them with --prompts.")
    ordinary = _baseline(baseline, language or "en", encoding, replies)
    found = list(islice(Ranking(replies, asked, ordinary), top))
    if as_json:
        print(json.dumps({"replies": len(replies), "overused": [f._asdict() for f in found]}))
    elif found:
        print(*_table(found), sep="\n", flush=True)
    if not found:
        say("Nothing stands out. More replies, or a larger baseline, would show more.")
    if output:
        _save(found, output)


def _save(found: list[Overuse], output: OutputFile) -> None:
    if not found:
        say(f"Nothing was saved in {output.path}.")
        return
    with output.claimed() as path:
        Rules().ban(words=[finding.phrase for finding in found], scope=["prose"]).save(path)
    say(f"Saved a ban on {counted(len(found), 'phrase')} in {output.path}.")


def _read(paths: list[str], encoding: str | None, field: str | None) -> list[CorpusPassage]:
    passages: list[CorpusPassage] = []
    size = 0
    with progress("Reading", len(paths), "file") as advance:
        for path in paths:
            new = read_passages(path, encoding, field)
            passages += new
            size += sum(len(passage.text) for passage in new)
            if size > MOST_BYTES:
                raise RequestError(f"The texts are over {MOST_BYTES >> 20} MiB. Give fewer.")
            advance()
    return [passage for passage in passages if passage.text.strip()]


def _enough(replies: list[CorpusPassage]) -> list[CorpusPassage]:
    """Replies are often pasted into one file, so too few are split into their paragraphs."""
    if len(replies) >= LEAST_REPLIES:
        return replies
    for unit, gap in (("paragraph", r"\n\s*\n"), ("line", r"\n")):
        split = []
        for reply in replies:
            texts = re.split(gap, reply.text)
            split += [reply._replace(text=text) for text in texts if text.strip()]
        if len(split) >= LEAST_REPLIES:
            say(f"warning: the texts are too few, so each {unit} counts as a reply.")
            return split
    raise RequestError(f"Give {LEAST_REPLIES} replies or more; some dozens are better.")


def _baseline(
    paths: list[str] | None, language: str, encoding: str | None, replies: list[CorpusPassage]
) -> Baseline:
    comparing = f"Comparing {counted(len(replies), 'reply', 'replies')} with"
    if paths:
        own = TextBaseline(passage.text for passage in _read(paths, encoding, None))
        say(f"{comparing} a baseline of {counted(own.size, 'word')}.")
        return own
    library = LibraryBaseline(language)
    library.check_language(reply.text for reply in replies)
    say(f"{comparing} wordfreq's frequencies for {language}.")
    return library


def _table(found: list[Overuse]) -> list[str]:
    width = max(len("Phrase"), *(len(finding.phrase) for finding in found))

    def line(replies: str, uses: str, ratio: str, phrase: str, example: str) -> str:
        return harmless(f"{replies:>7}  {uses:>5}  {ratio:>5}  {phrase:<{width}}  {example}")

    lines = [line("Replies", "Uses", "Ratio", "Phrase", "Example")]
    for phrase, replies, uses, ratio, example in found:
        times = f"{ratio:.0f}×" if ratio < 1000 else ">999×"
        lines.append(line(f"{replies:,}", f"{uses:,}", times, phrase, example))
    return lines
