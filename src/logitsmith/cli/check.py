"""`logitsmith check`."""

import json
import re
import sys
from bisect import bisect_right
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

from typer import Argument, Exit, Option

from logitsmith.api.parts import Part
from logitsmith.cli.rule_options import RuleOptions
from logitsmith.cli.terminal import counted, harmless, progress, say
from logitsmith.cli.text_options import AsJson, Field, or_standard_input
from logitsmith.corpus.files import CorpusPassage, name_of, read_passages
from logitsmith.corpus.fixes import check_fixable, fix_file
from logitsmith.errors import RequestError, blame, quote
from logitsmith.rules.actions.table import is_goal
from logitsmith.rules.allowing import allowed_roles
from logitsmith.rules.options import parse_part
from logitsmith.rules.replacements import with_replacements
from logitsmith.rules.rule import Rule
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.rules import rules_of
from logitsmith.rules.selectors.table import finder_selectors_of
from logitsmith.rules.violations import Violation, soft_matches, violations

EXAMPLES = """\b
Examples:
  logitsmith check --rules slop.txt chapter-*.md
  logitsmith check --ban delve --replace utilise=use --json < draft.txt
  logitsmith check --fix --rules house-style.json docs/*.md
"""

_Finding = dict[str, Any]


def check(
    *,
    texts: Annotated[
        list[str] | None,
        Argument(metavar="TEXT", help="Text files or JSON Lines. Default: standard input."),
    ] = None,
    rules: RuleOptions,
    part: Annotated[
        str, Option(metavar="NAME", help="Judge the texts as this part of a reply.")
    ] = "answer",
    fix: Annotated[
        bool, Option("--fix", help="First make the replacements, in Markdown and plain text files.")
    ] = False,
    field: Field = None,
    as_json: AsJson = False,
) -> None:
    """Find where texts break the rules, with no model. Exits with 1 if they do."""
    checkable = _checkable(rules_of(rules.gather(required=True)), part)
    paths = or_standard_input(texts)
    if fix:
        _check_fixable(paths, part)
    findings: list[_Finding] = []
    unread = 0
    fixed = 0
    with progress("Checking", len(paths), "file") as advance:
        for path in paths:
            try:
                if fix:
                    fixed += fix_file(path, partial(with_replacements, checkable), rules.encoding)
                passages = read_passages(path, rules.encoding, field)
            except RequestError as error:
                say(f"error: {error}")
                unread += 1
                passages = []
            for passage in passages:
                findings += _findings(checkable, passage, name_of(path), parse_part(part))
            advance()
    broken = [finding for finding in findings if "odds" not in finding]
    soft = [finding for finding in findings if "odds" in finding]
    if as_json:
        print(json.dumps({"violations": broken, "soft": soft}))
    else:
        sys.stdout.writelines(f"{harmless(line)}\n" for line in _lines(broken, soft))
    sys.stdout.flush()
    if fix:
        say(f"Changed {counted(fixed, 'file')}.")
    also = f" and {counted(len(soft), 'soft phrase')}" if soft else ""
    say(f"{counted(len(broken), 'violation')}{also} in {counted(len(paths) - unread, 'file')}.")
    if unread:
        raise Exit(2)
    raise Exit(1 if broken else 0)


def _check_fixable(paths: list[str], part: str) -> None:
    """Refuses the whole run, before any file is changed."""
    if part != "answer":
        raise RequestError("--fix edits a text as an answer. Leave --part out.")
    for path in paths:
        check_fixable(path)


def _checkable(rules: RuleSet, part: str) -> RuleSet:
    """Returns the rules that a text can break, and warns of what it leaves out."""
    with blame("--part"):
        covering = rules.in_part(parse_part(part))
    against = [rule for rule in covering if rule.keeps_out() or rule.thins() or is_goal(rule)]
    unchecked: dict[str, Rule] = {}  # for each reason, the first rule
    for rule in rules:
        if part not in rule.parts:
            unchecked.setdefault(f"A scope leaves out the {part}; see --part", rule)
    for rule in covering:
        if rule.on_tokens:
            unchecked.setdefault("Rules on tokens need a model; use words or chars", rule)
        if rule.action == "finish":
            unchecked.setdefault("finish is about a reply that runs out of tokens", rule)
    for rule in against:
        if allowed_roles(rule):
            reason = "allow_from needs a chat, so it spares nothing; give the texts under allow"
            unchecked.setdefault(reason, rule)
        for selector in finder_selectors_of(rule):
            if selector.roles_read(rule):
                reason = f"{selector.name} needs a chat; give the texts under {selector.stand_in}"
                unchecked.setdefault(reason, rule)
    for reason, rule in unchecked.items():
        say(f"warning: {rule.origin} is not checked in full. {reason}.")
    if not any(map(_judges_text_alone, against)):
        raise RequestError("No text could break these rules. Ban words, patterns or characters.")
    return covering.with_messages(())


def _judges_text_alone(rule: Rule) -> bool:
    """Whether a text can break the rule, with no model and no chat."""
    if rule.action == "finish":
        return False
    if is_goal(rule) or rule.words or rule.substrings or rule.regex:
        return True
    if any(selector.judges_text_alone(rule) for selector in finder_selectors_of(rule)):
        return True
    is_mixed = rule.action == "only" and rule.on_tokens  # a token may spell any character
    return rule.on_characters and not is_mixed


def _findings(rules: RuleSet, passage: CorpusPassage, path: str, part: Part) -> Iterator[_Finding]:
    text = passage.text
    starts = [0]  # of the lines; a record of JSON Lines is reported as one line
    if passage.line is None:
        starts += (line_end.end() for line_end in re.finditer("\n", text))

    def located(span: Violation) -> _Finding:
        at = min(span.start, len(text.rstrip("\n"))) if not span.text else span.start
        row = bisect_right(starts, at)
        place = {"path": path, "line": passage.line or row, "column": at - starts[row - 1] + 1}
        return place | {"text": span.text, "entry": span.entry, "replacement": span.replacement}

    broken = violations(rules, text, part)
    yield from map(located, broken)
    places = {(span.start, span.end) for span in broken}
    for span, odds in soft_matches(rules, text, part):
        if (span.start, span.end) not in places:
            yield located(span) | {"odds": odds}


def _lines(broken: list[_Finding], soft: list[_Finding]) -> Iterator[str]:
    yield from map(_line, broken)
    if broken and soft:
        yield ""
    if soft:
        yield "Soft phrases, which are no violations:"
        yield from map(_line, soft)


def _line(finding: _Finding) -> str:
    place = f"{finding['path']}:{finding['line']}:{finding['column']}:"
    is_bound = finding["entry"].startswith(("at least ", "at most "))
    if is_bound:
        beyond = f", and {quote(finding['text'])} is beyond that" if finding["text"] else ""
        return f"{place} it must have {finding['entry']}{beyond}"
    if not finding["text"]:
        return f"{place} the required {quote(finding['entry'])} is missing"
    line = f"{place} {quote(finding['text'])} matches {quote(finding['entry'])}"
    replacement = finding["replacement"]
    if replacement is not None:
        return f"{line}; write {replacement!r}" if replacement else f"{line}; delete it"
    return f"{line} (odds × {finding['odds']:.2g})" if "odds" in finding else line
