"""Reads tool calls. A format is data, from which both these states and a grammar are made.

A format's texts are spelt with `$NAME` for the tool, `$KEY` for a parameter, and `$ID` and `$FLAG`
for text that is read and thrown away. A line break stands for any spacing, or none, and so does a
space after a comma or a colon.
"""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, partial
from typing import Literal, NamedTuple

import regex

from logitsmith.formats.sections import Frame, JsonSpec, JsonValue, Section, State

SPACE = "$SPACE"
IGNORED = {"$ID": "[A-Za-z0-9_-]{1,40}", "$FLAG": "(?:true|false)"}
LITERALS = {word: word for word in ("true", "false", "null")}
LITERALS |= {"True": "true", "False": "false", "None": "null"}  # as many templates print them
GEMMA_QUOTE = '<|"|>'

_VARIABLE = re.compile(r"(\$[A-Z]+|\n|(?<=[,:]) )")
_dumps = partial(json.dumps, ensure_ascii=False)


class Tags(NamedTuple):
    """Arguments that each stand between two tags. Strings are bare, and other values are JSON."""

    open: str
    close: str
    padding: str = ""  # on both sides of a value, and no part of it
    wrapper: tuple[str, str] = ("", "")  # that a string may have round it


class CallFormat(NamedTuple):
    """How a model writes calls: `start`, then for each a head, its arguments and a tail; `end`.

    Attributes:
        name: For people.
        heads: The ways to begin a call. The first is the usual one.
        tails: Likewise, to end it.
        between: What separates two calls.
        notation: Of the arguments.
        triggers: The texts that show that calls have begun. By default, their first marker.
        leads: Whether calls come only in place of text, since their trigger could be text too.
    """

    name: str
    heads: tuple[str, ...]
    tails: tuple[str, ...] = ("",)
    start: str = ""
    between: str = "\n"
    end: str = ""
    notation: Tags | Literal["json", "gemma"] = "json"
    triggers: tuple[str, ...] = ()
    leads: bool = False

    def triggers_for(self, names: Iterable[str]) -> list[str]:
        """Returns the texts that show that a call to one of these tools has begun."""
        triggers = self.triggers or pieces(self.start or self.heads[0])[:1]
        spelt = (trigger.replace("$NAME", name) for name in names for trigger in triggers)
        return list(dict.fromkeys(spelt))

    def spellings(self) -> list[str]:
        """Returns all of its texts."""
        inner = []
        if isinstance(self.notation, Tags):
            inner = [self.notation.open, self.notation.close]
        elif self.notation == "gemma":
            inner = [GEMMA_QUOTE]
        return [self.start, *self.heads, *inner, *self.tails, self.between, self.end]

    def write(self, calls: Iterable[tuple[str, str]]) -> str:
        """Spells calls in a format whose notation is JSON. Each is a name and its arguments."""
        head = self.heads[0]
        tail = self.tails[0]
        spelt = (head.replace("$NAME", name) + arguments + tail for name, arguments in calls)
        return self.start + self.between.join(spelt) + self.end


class Parameter(NamedTuple):
    """What the reader must know of an argument between tags, where no quotes show its type."""

    brackets: str  # those with which it can begin as JSON
    is_json: Callable[[str], bool]  # whether a text without brackets is more than a string


class Signature(NamedTuple):
    """What the reader must know of a tool."""

    name: str
    json: JsonSpec
    parameters: Mapping[str, Parameter]


def pieces(spelling: str) -> list[str]:
    """Splits one of a format's texts into literals and variables, such as `SPACE`."""
    found = _VARIABLE.split(spelling)
    found[1::2] = [SPACE if variable.isspace() else variable for variable in found[1::2]]
    return [piece for piece in found if piece]


def calls_state(format: CallFormat, signatures: Iterable[Signature]) -> State:
    """Returns the state that reads calls to these tools, from their trigger on."""
    return _CallStates(format, {signature.name: signature for signature in signatures}).first


def calls_in(sections: Iterable[Section], text: str) -> Iterator[tuple[str, str]]:
    """Yields the name and the JSON arguments of each call that is whole."""
    written: list[str] = []
    for state, start, end, marker in sections:
        piece = state.writes(text[start:end], marker) if state.writes else ""
        if piece:
            written.append(piece)
        if state.finishes:
            yield state.finishes(written)
            written = []


class _CallStates:
    """Makes each tool's states when it is first called."""

    def __init__(self, format: CallFormat, signatures: Mapping[str, Signature]) -> None:
        self._format = format
        arguments = cache(lambda name: self._arguments(signatures[name]))
        # What follows a head must show that the name is over: "get" begins "get_weather".
        ahead = r"(?=\s*<)" if isinstance(format.notation, Tags) else r"(?=\{)"

        def heads_after(lead: str) -> Frame:
            heads = _pattern([lead + head for head in format.heads], signatures) + ahead
            return _frame(heads, lambda found: arguments(found["NAME"]), keeps_marker=True)

        self.first = heads_after(format.start)
        self._later = heads_after(format.between)

    def _arguments(self, signature: Signature) -> State:
        """Returns the state that reads one tool's arguments, and then the call's tail."""
        notation = self._format.notation
        tail = _pattern(self._format.tails)

        def finish(written: list[str]) -> tuple[str, str]:
            if isinstance(notation, Tags):  # each piece is one member of the object
                return signature.name, "{" + ", ".join(written) + "}"
            return signature.name, "".join(written)

        finished = Frame(pattern=regex.compile(""), then=lambda _: self._later, finishes=finish)
        if isinstance(notation, Tags):
            return _tagged(notation, signature, tail, finished)
        ending = _frame(tail, lambda _: finished, keeps_marker=True)
        if notation == "gemma":
            return _gemma(signature.json.keys, dict.fromkeys(self._format.tails, ending))
        return JsonValue(then=ending, json=signature.json, writes=lambda text, _: text)


def _tagged(tags: Tags, signature: Signature, tail: str, finished: State) -> State:
    """Returns the state that reads arguments between tags, until the pattern `tail` matches."""
    closers = list(dict.fromkeys([tags.padding + tags.close, tags.close]))
    before, after = tags.wrapper

    @cache
    def value(key: str) -> State:
        brackets, is_json = signature.parameters[key]
        keys = signature.json.keys
        shape = signature.json.shape

        def write(text: str, marker: str) -> str:
            if not marker:
                return ""
            whole = (text + marker).removesuffix(tags.close).removesuffix(tags.padding)
            literal = LITERALS.get(whole, whole).strip()
            if whole.startswith(before) and whole.endswith(after):
                whole = whole.removeprefix(before).removesuffix(after)
            return f"{_dumps(key)}: {literal if is_json(literal) else _dumps(whole)}"

        nested = JsonValue(
            then=_frame(_pattern([tags.close]), lambda _: member),
            json=JsonSpec(keys, shape and shape.child(key)),
            writes=lambda text, _: f"{_dumps(key)}: {text}",
        )
        words = [word for word, literal in LITERALS.items() if is_json(literal)]
        first: dict[str, State] = dict.fromkeys(brackets, nested)
        first |= {word + closer: member for word in words for closer in closers}
        exits: dict[str, State] = dict.fromkeys(closers, member)
        return State(part="tools", first=first, exits=exits, in_call=True, writes=write)

    opener = _pattern([tags.open], signature.parameters) + regex.escape(tags.padding)
    member = _frame(
        f"(?:{opener}|(?P<tail>{tail}))",
        lambda found: value(found["KEY"]) if found["tail"] is None else finished,
    )
    return member


def _gemma(keys: Sequence[str], tails: Mapping[str, State]) -> State:
    """Gemma writes JSON with bare keys, and with a marker of its own for quotes."""

    def write(text: str, marker: str) -> str:
        if marker.endswith(":"):
            return f"{_dumps(text + marker[:-1])}: "
        if marker == GEMMA_QUOTE or not marker:
            return ""
        return text + LITERALS.get(marker[:-1], "") + marker[-1].replace(",", ", ")

    bare = State(part="tools", in_call=True, writes=write)
    string = State(
        part="tools", exits={GEMMA_QUOTE: bare}, in_call=True, writes=lambda text, _: _dumps(text)
    )
    own = [*(f"{key}:" for key in keys), *(word + end for word in LITERALS for end in ",]}")]
    bare.first = dict.fromkeys(own, bare)
    bare.exits = dict.fromkeys("[]{}:,", bare) | {GEMMA_QUOTE: string, **tails}
    return bare


def _frame(
    pattern: str, then: Callable[["regex.Match[str]"], State], *, keeps_marker: bool = False
) -> Frame:
    return Frame(pattern=regex.compile(rf"\s*{pattern}"), then=then, keeps_marker=keeps_marker)


def _pattern(spellings: Iterable[str], names: Iterable[str] = ()) -> str:
    """Returns a regex for any of the spellings, with the `names` for their `$NAME` or `$KEY`."""
    choice = "|".join(map(regex.escape, sorted(names, key=len, reverse=True))) or "(?!)"
    known = IGNORED | {SPACE: r"\s*", "$NAME": f"(?P<NAME>{choice})", "$KEY": f"(?P<KEY>{choice})"}
    patterns = []
    for spelling in spellings:
        parts = (known.get(piece) or regex.escape(piece) for piece in pieces(spelling))
        patterns.append("".join(parts))
    return f"(?:{'|'.join(patterns)})"
