"""Mends a JSON answer where a string has a banned match, if the upstream can continue a text.

A new request would begin the upstream's grammar again. So the string is continued as plain text,
with no grammar, and the result is kept only if it is as valid under the schema as the first was.
"""

import json
import re
from contextlib import suppress

from logitsmith.backends.remote.job import RemoteJob
from logitsmith.backends.remote.json_format import JsonFormat, is_valid_json
from logitsmith.backends.remote.meter import Meter
from logitsmith.backends.remote.output import RemoteOutput
from logitsmith.backends.remote.plan import RemotePlan
from logitsmith.backends.remote.resuming import HandOverError, ResumingWriter
from logitsmith.backends.remote.tokens import estimated_tokens
from logitsmith.backends.remote.tries import Tries
from logitsmith.backends.remote.upstream.exchange import Batch, PartialReply, Piece, UpstreamRequest
from logitsmith.backends.remote.upstream.failures import is_refusal
from logitsmith.backends.remote.upstream.restarts import NotContinuedError
from logitsmith.checking.stops import Stop, Stops
from logitsmith.checking.views.json_view import escaped
from logitsmith.errors import UpstreamError
from logitsmith.text.sentences import gaps_in

_MOST_MENDS = 16  # in one answer
_SPARE_TOKENS = 48  # beyond twice those that a stretch had at first
_STRING = re.compile(r'"((?:[^"\\]|\\.)*+)"', re.DOTALL)
_CLOSING_QUOTE = re.compile(r'(?<!\\)(?:\\\\)*+(")')
_HAS_VALUE = re.compile(r'[^\s\]},"]')


class _StringEnd(Stops):
    """Stops a text at the quote that closes its JSON string."""

    def __init__(self) -> None:
        super().__init__(['"'])

    def scan(self, text: str, start: int) -> Stop:
        backslashes = len(text[:start]) - len(text[:start].rstrip("\\"))
        found = _CLOSING_QUOTE.search(text, start - backslashes)
        return Stop(found.start(1), reached=True) if found else Stop(len(text), reached=False)


class JsonMender:
    """Mends the answers of one reply. What it returns has yet to be judged as a whole.

    Attributes:
        mends: How many strings it has had written again.
    """

    def __init__(
        self, plan: RemotePlan, schema: JsonFormat, job: RemoteJob, meter: Meter, tries: Tries
    ) -> None:
        """`plan` is the reply's `for_strings`."""
        self.mends = 0
        self._plan = plan
        self._plan.stops = _StringEnd()
        self._schema = schema
        self._job = job
        self._meter = meter
        self._tries = tries

    async def mended(self, request: UpstreamRequest, thought: str, answer: str) -> str | None:
        """Returns an answer to a request without its banned matches, or None if that fails."""
        if not is_valid_json(answer):
            return None
        request = self._plan.without_format(request)._replace(written=PartialReply(thought))
        usual_route = self._meter.route
        self._meter.route = self._plan.route()
        try:
            return await self._without_bans(request, answer)
        except (HandOverError, NotContinuedError):
            self._plan.findings.belie()
            return None
        finally:
            self._meter.route = usual_route

    async def _without_bans(self, request: UpstreamRequest, answer: str) -> str | None:
        text: str | None = answer
        mends = 0
        while text is not None and mends <= _MOST_MENDS and not self._job.is_spent:
            reviewer = self._plan.reviewer("answer")._replace(
                json=self._schema, stops=None, denied=self._tries.denied
            )
            banned = (await self._job.judging.whole(reviewer.review, text)).banned
            if not banned:
                self.mends += mends
                return text if mends else None
            self._tries.note(banned)
            text = await self._mend_string(request, text, min(event.start for event in banned))
            mends += 1
        return None

    async def _mend_string(self, request: UpstreamRequest, text: str, at: int) -> str | None:
        """Has the string with a place in it written again, from that place's sentence on."""
        strings = _STRING.finditer(text)
        string = next((one for one in strings if one.start(1) <= at < one.end(1)), None)
        if string is None:
            return None
        start = max(
            [string.start(1), *(gap.start for gap in gaps_in(text, string.start(1), at + 1))]
        )
        most = 2 * estimated_tokens(text[start : string.end(1)]) + _SPARE_TOKENS
        rest_of_string = await self._write_string(_going_on(request, text[:start]), most)
        if rest_of_string is None:
            return None
        beginning = f'{text[:start]}{rest_of_string}"'
        rest = text[string.end() :]
        candidates = [beginning + rest]
        if _HAS_VALUE.search(rest):  # the later values may depend on this one
            most = 2 * estimated_tokens(rest) + _SPARE_TOKENS
            candidates.insert(0, await self._write_rest(_going_on(request, beginning), most))
        for candidate in candidates:
            if await self._job.judging.whole(self._schema.survives, text, candidate):
                return candidate
        return None

    async def _write_string(self, request: UpstreamRequest, most: int) -> str | None:
        """Returns the rest of an open string, under the rules, as it stands in JSON."""
        plan = self._plan.with_limit(most)
        output = RemoteOutput(plan, self._job, 0, request)
        writer = ResumingWriter(plan, self._job, request, self._meter, output, self._tries)
        if await writer.write() != "stop":
            return None
        with suppress(ValueError):
            return escaped(json.loads(f'"{output.text_of("answer")}"', strict=False))
        return None

    async def _write_rest(self, request: UpstreamRequest, most: int) -> str:
        """Returns the JSON as the model finishes it, without any remark after its end."""
        texts = [request.written.answer]

        async def take(batch: Batch) -> bool:
            pieces = (event for event in batch if isinstance(event, Piece))
            texts.extend(piece.text for piece in pieces if piece.part == "answer")
            return _whole_json_in("".join(texts)) is None

        try:
            await self._meter.read(self._tries.seeded(request._replace(max_tokens=most)), take)
        except UpstreamError as error:
            if not is_refusal(error):
                raise
        return _whole_json_in("".join(texts)) or ""


def _going_on(request: UpstreamRequest, answer: str) -> UpstreamRequest:
    return request._replace(written=request.written._replace(answer=answer, part="answer"))


def _whole_json_in(text: str) -> str | None:
    """Returns the JSON value that a text begins with, once that is complete."""
    with suppress(ValueError, RecursionError):
        _, end = json.JSONDecoder().raw_decode(text, len(text) - len(text.lstrip()))
        return text[:end]
    return None
