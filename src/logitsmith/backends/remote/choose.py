"""Scores whole options by the upstream's alternatives: one request for each beginning of one."""

import math
from collections import defaultdict

from logitsmith.api.replies import Decision
from logitsmith.backends.options import checked_options, decision, of_rules
from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.meter import Meter
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.upstream.top import candidates
from logitsmith.errors import Notice, RequestError, UpstreamError, blame, listed
from logitsmith.rules.rule_set import RuleSet
from logitsmith.text.folding import in_word

_NEGLIGIBLE = 1e-9  # a beginning that is less likely is not followed


class Scoring:
    """One `choose`. A banned option gets probability 0, and so does one that is out of sight."""

    def __init__(self, plan: RemotePlan, options: object, rules: RuleSet) -> None:
        if "answer" not in plan.routing.resumes or not plan.draws_here:
            raise RequestError(
                "choose needs an upstream that continues a text and gives logprobs, and this one "
                "does not. Ask for the answer in a chat.",
                param="options",
                code="unsupported",
            )
        (self._request,) = plan.requests
        self._plan = plan
        matcher = plan.matchers["answer"]
        with blame("options"):
            self._options = checked_options(options, spaced=True)
            banned = [option for option in self._options if matcher.banned_in(option)]
            self._notices = [*plan.notices, *of_rules(rules, self._options, banned)]
        self._spellings = {
            lead + option.lstrip(" "): option
            for option in self._options
            for lead in ("", " ")
            if option not in banned
        }

    async def run(self, job: RemoteJob) -> None:
        meter = Meter(job, self._plan.route(), counts_prompt=False)
        scores = dict.fromkeys(self._options, 0.0)
        shifts = self._plan.tokens.shifts or {}
        unread: dict[str, float] = defaultdict(float, {"": 1.0})
        while unread and not job.is_over:
            if job.is_spent:
                message = "choose took too many requests. Raise --limit upstream_requests."
                raise RequestError(message, param="options", code="limit_exceeded")
            text = min(unread, key=len)  # all ways to it are summed by now
            reached = unread.pop(text)
            written = self._request.written._replace(
                answer=self._request.written.answer + text, part="answer"
            )
            top = await meter.peek(self._request._replace(written=written))
            known = candidates(top, "answer")
            odds = {token: math.exp(logprob) for token, (logprob, _) in known.items()}
            if text in self._spellings:
                scores[self._spellings[text]] += reached * self._ending(text, odds)
            for token, probability in odds.items():
                is_allowed = shifts.get(token, self._plan.tokens.others) > -math.inf
                leads_on = any(spelling.startswith(text + token) for spelling in self._spellings)
                is_seen = token.strip(" ") or text  # a prefill of one space is no prefill
                is_likely = reached * probability > _NEGLIGIBLE
                if token and is_seen and is_allowed and leads_on and is_likely:
                    unread[text + token] += reached * probability
        if not job.is_over:
            job.decision = self._decision(scores)

    def _ending(self, text: str, odds: dict[str, float]) -> float:
        """Returns the probability that an answer is over, or in a completion that a word is."""
        if self._request.messages is None:
            goes_on = (p for token, p in odds.items() if token and in_word(token[0]))
            return max(1 - sum(goes_on), 0.0) if in_word(text[-1]) else 1.0
        # An end token that is not among the alternatives is at most as likely as the last of them.
        return odds.get("", min(odds.values(), default=1.0))

    def _decision(self, scores: dict[str, float]) -> Decision:
        coverage = sum(scores.values())
        if not coverage:
            raise UpstreamError(
                "No option is among the upstream's likeliest tokens. Name the options in the "
                "prompt, and spell them as the model would.",
                param="options",
                code="low_coverage",
                status=400,
            )
        offered = dict.fromkeys(self._spellings.values())
        if unseen := listed([option for option in offered if not scores[option]]):
            message = f"{unseen} is not among the upstream's likeliest tokens, so it gets 0."
            self._notices.append(Notice("option_unseen", "options", message))
        shares = {option: score / coverage for option, score in scores.items()}
        return decision(shares, coverage, self._notices)
