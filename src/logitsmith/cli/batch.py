"""`logitsmith batch`."""

import hashlib
import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from logitsmith.cli.model_options import ModelOptions, Repeatable
from logitsmith.cli.policy_options import PolicyOptions
from logitsmith.cli.rule_options import RuleOptions
from logitsmith.cli.terminal import counted, progress, say
from logitsmith.cli.text_options import AsJson
from logitsmith.errors import RequestError, needs_extra, suggestion
from logitsmith.rules.json_form import to_json
from logitsmith.rules.rule_set import RuleSet
from logitsmith.rules.rules import rules_of
from logitsmith.server.config import Config
from logitsmith.server.limits import Limits
from logitsmith.server.policies.checks import PolicyChecks
from logitsmith.server.policies.loading import PolicyLoader
from logitsmith.server.policies.policy import Policies, ServerPolicy

if TYPE_CHECKING:
    from logitsmith.server.batch.run import Summary

EXAMPLES = """\b
Examples:
  logitsmith batch -m model.gguf --rules slop.txt requests.jsonl replies.jsonl
  logitsmith batch --upstream http://127.0.0.1:11434 -m llama3.2 in.jsonl out.jsonl
\b
A line of requests.jsonl:
  {"custom_id": "1", "url": "/v1/completions", "body": {"prompt": "Once upon"}}
"""
_ERRORS_SHOWN = 10


def batch(
    *,
    requests: Annotated[Path, Argument(metavar="IN.jsonl", help="One request a line.")],
    replies: Annotated[
        Path, Argument(metavar="OUT.jsonl", help="Where the answers go. Those in it stay.")
    ],
    model: ModelOptions,
    parallel: Annotated[int, Option(help="Replies written at the same time.")] = 8,
    rules: RuleOptions,
    policy_options: PolicyOptions,
    policy_name: Annotated[
        str | None, Option("--policy", metavar="NAME", help="Which of --policies holds.")
    ] = None,
    repeatable: Repeatable = False,
    strict: Annotated[bool, Option("--strict", help="Refuse unknown fields.")] = False,
    limit: Annotated[
        list[str] | None,
        Option(metavar="NAME=NUMBER", help="Change a limit on requests, such as choices=512."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Answer a file in OpenAI's batch format. Run it again to go on after a kill or errors."""
    with needs_extra("server" if model.upstream is None else "proxy", "A batch"):
        from logitsmith.server.batch.lines import read_lines
        from logitsmith.server.batch.output import resumed
        from logitsmith.server.batch.run import Summary, outcomes

    own = rules.gather()
    sources = replace(policy_options.sources(rules.format, rules.encoding), with_keys=False)
    loader = PolicyLoader(sources)
    policy = _chosen(loader.load(), policy_name)
    policy = replace(policy, rules=RuleSet.join(rules_of(own).as_servers(), policy.rules))
    limits = Limits.parse(limit or ())
    lines = read_lines(requests, limits)
    if replies.exists() and replies.samefile(requests):
        raise RequestError("The output would overwrite the input. Name another file.")
    recorder = policy_options.recorder(requests, replies, *loader.states, *(rules.rules or ()))
    config = Config(recorder=recorder, strict=strict, repeatable=repeatable, limits=limits)
    with closing(recorder), closing(model.backend(parallel, limits)) as backend:
        PolicyChecks(backend).check(Policies([policy]))
        name = backend.name if model.source else None  # else each line names an upstream's model
        setting = _digest_of_setting(name, policy)
        ids = {line.custom_id: line.id(setting) for line in lines if not line.fault}
        with resumed(replies, ids) as output:
            left = [line for line in lines if line.fault or line.custom_id not in output.answered]
            summary = Summary(total=len(lines), resumed=len(lines) - len(left))
            if summary.resumed:
                say(f"{replies.name} has {summary.resumed:,} of the {len(lines):,} answers.")
            if summary.resumed and (policy.shadow or recorder.log):
                say("warning: those are not judged or recorded again. To replay, name a new OUT.")
            with progress("Answering", summary.total, "request", summary.resumed) as advance:
                for outcome in outcomes(backend, config, policy, left):
                    written = outcome.line.answer(setting, outcome.result)
                    output.add(written)
                    summary.add(outcome)
                    if written["error"] and summary.failed <= _ERRORS_SHOWN:
                        say(f"error: {written['error']['message']}")
                    advance()
    _report(summary)
    for kind, count in recorder.counts().items():
        if kind.is_shadow:
            say(f"In shadow, {kind.rule} found {counted(count, 'match', 'matches')}.")
    if as_json:
        print(json.dumps(vars(summary)))
    raise Exit(1 if summary.failed else 0)


def _chosen(policies: Policies, name: str | None) -> ServerPolicy:
    if name is not None and not policies.is_from_file:
        raise RequestError("--policy names one of a file's policies. Add --policies FILE.")
    if name is None and len(policies.by_name) == 1:
        (name,) = policies.by_name
    if name not in policies.by_name:
        raise RequestError(
            f"Name a policy of that file with --policy. {suggestion(name, policies.by_name)}"
        )
    return policies.by_name[name]


def _digest_of_setting(model: str | None, policy: ServerPolicy) -> bytes:
    """Returns a digest of all that bears on the answers, so that a run does not mix two kinds."""
    setting: list[object] = [model, to_json(policy.rules)]
    if policy.fallback or policy.rule_sets:
        setting += [
            policy.fallback,
            {name: to_json(rules) for name, rules in policy.rule_sets.items()},
        ]
    return hashlib.sha256(json.dumps(setting).encode()).digest()


def _report(summary: "Summary") -> None:
    if summary.cut:
        say(f"warning: max_tokens or the context cut {counted(summary.cut, 'reply', 'replies')}.")
    if summary.filtered:
        say(f"warning: the rules ended {counted(summary.filtered, 'reply', 'replies')} early.")
    for code, count in summary.warnings.most_common():
        say(f"warning: {code} in {counted(count, 'answer')}; see logitsmith.warnings there.")
    done = f"{summary.resumed + summary.answered:,} of {counted(summary.total, 'request')} answered"
    say(f"{done}; {summary.failed:,} failed." if summary.failed else f"{done}.")
