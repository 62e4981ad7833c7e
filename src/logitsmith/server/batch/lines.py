"""The lines of a batch: what one asks for, and what its answer looks like."""

import hashlib
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from logitsmith.errors import LogitsmithError, RequestError, quote, suggestion
from logitsmith.server.dialects.openai.conventions import error_body
from logitsmith.server.http.body import parse_body
from logitsmith.server.http.errors import status_of
from logitsmith.server.limits import Limits
from logitsmith.server.reader import GENERATION, Json

MOST_BYTES = 256 << 20
URLS = ("/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/choose")

_CUSTOM_ID = re.compile(rb'"custom_id"\s*:\s*("(?:[^"\\]|\\.)*")')
_ONE_DOCUMENT = re.compile(rb'\s*(?:\[\s*\{\s*"|\{\s*\n\s*")')

CustomId = str | int | None  # None on a line that gives none


class InputLine(NamedTuple):
    """One line of the input. It is parsed again in its turn, since its bytes take less memory."""

    number: int
    data: bytes
    custom_id: CustomId
    fault: RequestError | None  # why it is no request

    def id(self, setup: bytes) -> str:
        """Returns its answer's id, a digest by which a later run notices a changed request.

        `setup` is a digest of the model's name and the rules, so a change of those shows too.
        """
        if self.fault:  # bad lines may be alike, so their numbers tell them apart
            asked = self.data
            number = self.number
        else:
            fields = json.loads(self.data)
            asked = json.dumps([self.custom_id, fields["url"], fields["body"]]).encode()
            number = 0
        digest = hashlib.sha256(setup + asked + str(number).encode())
        return f"batch_req_{digest.hexdigest()[:32]}"

    def request(self) -> tuple[str, Json]:
        """Returns its URL and its body. A file takes whole replies, so `stream` is left out."""
        if self.fault:
            raise self.fault
        fields = json.loads(self.data)
        return fields["url"], fields["body"] | {"stream": None, "stream_options": None}

    def answer(self, setup: bytes, result: Json | LogitsmithError) -> Json:
        """Returns the line for the output."""
        answer_id = self.id(setup)
        if isinstance(result, LogitsmithError):
            status = status_of(result)
            body = error_body(result)
            code = result.code or body["error"]["type"]
            error = {"code": code, "message": f"Line {self.number}: {result}"}
        else:
            status = 200
            body = result
            error = None
        response = None
        if not self.fault:
            request_id = answer_id.removeprefix("batch_")
            response = {"status_code": status, "request_id": request_id, "body": body}
        return {"id": answer_id, "custom_id": self.custom_id, "response": response, "error": error}


def read_lines(path: Path, limits: Limits) -> list[InputLine]:
    """Reads the input. A bad line is no reason to refuse the others."""
    try:
        with path.open("rb") as file:
            data = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise RequestError(f"Cannot read {path}: {error.strerror}.") from error
    if len(data) > MOST_BYTES:
        raise RequestError(f"{path} is over the limit of {MOST_BYTES >> 20} MiB. Split it.")
    try:
        encoding = json.detect_encoding(data)
        if encoding not in ("utf-8", "utf-8-sig"):
            data = data.decode(encoding).encode()
    except UnicodeError:
        raise RequestError(f"{path} is not text. Save it as JSON Lines in UTF-8.") from None
    lines = list(_lines(data, limits))
    if not lines:
        raise RequestError(f"{path} is empty. Write one request a line in it.")
    if _ONE_DOCUMENT.match(data.removeprefix(BOM_UTF8)) and _is_json(data):
        fix = "Write one request a line, with no array around them, as `jq -c '.[]'` does"
        raise RequestError(f"{path} is one JSON document, not JSON Lines. {fix}.")
    return lines


def _lines(data: bytes, limits: Limits) -> Iterator[InputLine]:
    first_lines: dict[str | int, int] = {}
    for number, raw in enumerate(data.splitlines(), 1):
        line = raw.removeprefix(BOM_UTF8).strip()
        if not line:
            continue
        custom_id = _custom_id_if_readable(line)
        fault = None
        try:
            limits.check("body_bytes", len(line), None, "bytes")
            fields = parse_body(line, limits)
            custom_id = _custom_id(fields)
            _check_envelope(fields)
            first = first_lines.setdefault(custom_id, number)
            if first != number:
                message = f"Line {first} has this custom_id too. Give each request its own."
                raise RequestError(message, code="duplicate_custom_id")
        except RequestError as error:
            message = str(error).replace("The body", "The line", 1)
            message = re.sub(r"line 1 (column \d+) \(char \d+\)", r"\1", message)
            fault = RequestError(message, code=error.code or "invalid_request")
        yield InputLine(number=number, data=line, custom_id=custom_id, fault=fault)


def _custom_id(fields: Json) -> str | int:
    given = fields.get("custom_id")
    if given is None:
        example = '{"custom_id": "1", "url": "/v1/completions", "body": {"prompt": "Once"}}'
        raise RequestError(f"custom_id is missing. A line looks like this: {example}")
    if not isinstance(given, str | int) or isinstance(given, bool):
        raise RequestError(f"custom_id names the request with a string, not {quote(given)}.")
    return given


def _custom_id_if_readable(line: bytes) -> CustomId:
    """Returns the `custom_id` of a line that may be broken elsewhere."""
    if found := _CUSTOM_ID.search(line):
        with suppress(ValueError):
            return str(json.loads(found[1]))
    return None


def _check_envelope(fields: Json) -> None:
    """Checks the fields of a line that stand around the request's body."""
    url = fields.get("url")
    if url not in URLS:
        raise RequestError(f"url is {quote(url)}. {suggestion(url, URLS)}", code="invalid_url")
    method = fields.get("method", "POST")
    if method not in ("POST", "post"):
        raise RequestError(f'method must be "POST", not {quote(method)}.')
    if not isinstance(fields.get("body"), dict):
        raise RequestError("body must be an object with the request's fields.")
    for name in GENERATION:
        if name in fields:
            raise RequestError(f"{name} would have no effect beside body. Put it inside.")


def _is_json(data: bytes) -> bool:
    try:
        json.loads(data)
    except (ValueError, RecursionError):
        return False
    return True
