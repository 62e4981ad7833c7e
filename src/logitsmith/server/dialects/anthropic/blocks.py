"""A message's content blocks, and the events that build them."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from logitsmith.server.reader import Json

TextKind = Literal["text", "thinking"]  # such a block has its text under the same name


class Blocks:
    """Those of one message. Each method yields the events for what it adds.

    Attributes:
        done: The ones that have been closed.
    """

    def __init__(self) -> None:
        self.done: list[Json] = []
        self._open: Json | None = None
        self._texts: list[str] = []  # of the open one

    def write(self, kind: TextKind, text: str) -> Iterator[Json]:
        """Adds text to the open block, or to a new one if that is of another kind."""
        yield from self._opened(kind)
        self._texts.append(text)
        yield self._delta({"type": f"{kind}_delta", kind: text})

    def sign(self, signature: str) -> Iterator[Json]:
        """Ends a thought, whose text may have been omitted, with its signature."""
        yield from self._opened("thinking")
        assert self._open is not None
        self._open["signature"] = signature
        yield self._delta({"type": "signature_delta", "signature": signature})
        yield from self.close()

    def cite(self, citation: object) -> Iterator[Json]:
        """Gives the open text a citation, if there is such a text."""
        if self._open and self._open["type"] == "text":
            self._open.setdefault("citations", []).append(citation)
            yield self._delta({"type": "citations_delta", "citation": citation})

    def add_whole(self, block: Mapping[str, Any]) -> Iterator[Json]:
        """Clients read a call's input from its deltas, so it comes as one."""
        yield from self.close()
        if "input" in block:
            yield self._start({**block, "input": {}})
            written = json.dumps(block["input"], ensure_ascii=False)
            yield self._delta({"type": "input_json_delta", "partial_json": written})
        else:
            yield self._start(dict(block))
        yield self._stop(dict(block))

    def close(self) -> Iterator[Json]:
        if self._open is not None:
            block = self._open | {self._open["type"]: "".join(self._texts)}
            self._open = None
            self._texts = []
            yield self._stop(block)

    def _opened(self, kind: TextKind) -> Iterator[Json]:
        if self._open and self._open["type"] == kind:
            return
        yield from self.close()
        self._open = {"type": kind, kind: ""}
        if kind == "thinking":
            self._open["signature"] = ""
        yield self._start(dict(self._open))

    def _start(self, block: Json) -> Json:
        return {"type": "content_block_start", "index": len(self.done), "content_block": block}

    def _delta(self, delta: Json) -> Json:
        return {"type": "content_block_delta", "index": len(self.done), "delta": delta}

    def _stop(self, block: Json) -> Json:
        self.done.append(block)
        return {"type": "content_block_stop", "index": len(self.done) - 1}
