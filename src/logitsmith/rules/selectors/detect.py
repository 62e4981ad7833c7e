"""`detect`: built-in detectors by name, signatures, and detectors written in Python."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from logitsmith.checking.allowances import Mentions
from logitsmith.checking.detectors.own import REGISTERED, Detector
from logitsmith.checking.detectors.signature import Signature
from logitsmith.checking.detectors.table import RECOGNIZERS, recognizer_named
from logitsmith.checking.finders.detections import Detection, Detections
from logitsmith.checking.finders.finder import Finder
from logitsmith.checking.finders.signatures import Signatures
from logitsmith.checking.finders.tested import Tested
from logitsmith.checking.match import Entry
from logitsmith.errors import RequestError, listed, quote, suggestion
from logitsmith.pacing import paced
from logitsmith.rules.allowing import allowed_messages, has_exceptions
from logitsmith.rules.options import ALLOW, ALLOW_FROM
from logitsmith.rules.rule import PROSE, Rule
from logitsmith.rules.selectors import signatures
from logitsmith.rules.selectors.selector import FinderSelector, Remark, list_schema

AnyDetector = str | Signature | Detector


class DetectSelector(FinderSelector):
    name = "detect"
    noun = "detector"
    schema = list_schema({"anyOf": [{"type": "string"}, signatures.SCHEMA]})
    options = (ALLOW, ALLOW_FROM)
    why_not_exact = "a detector finds a value however it is spelt. Leave exact out."
    why_not_boosted = "a detector has no spelling to boost. List the texts under words."

    def parse(self, given: Any) -> tuple[AnyDetector, ...]:
        is_single = isinstance(given, Detector) or callable(given)
        entries = (given,) if is_single else self.as_tuple(given)
        return tuple(dict.fromkeys(_parsed(entry) for entry in paced(entries)))

    def as_json(self, entries: tuple[AnyDetector, ...]) -> list[Any]:
        """A detector in Python goes by its name, which whoever reads the rule must know."""
        return [
            signatures.signature_as_json(one) if isinstance(one, Signature) else _name_of(one)
            for one in entries
        ]

    def finder(self, rule: Rule) -> Finder | None:
        return next(self.finders(rule), None)

    def finders(self, rule: Rule) -> Iterator[Finder]:
        given = rule.entries(self.name)
        allowed = rule.option("allow", ())
        sources = allowed_messages(rule)
        detections = []
        for name in filter(given.__contains__, RECOGNIZERS):
            recognizer = recognizer_named(name)
            entry = self._entry(rule, name, is_private=recognizer.is_private)
            spared = recognizer.spared(allowed, sources) if has_exceptions(rule) else None
            if not recognizer.is_for_prose:
                detections.append(Detection(recognizer, entry, spared))
                continue
            if not rule.scope:
                entry = entry._replace(effect=entry.effect._replace(reach=PROSE))
            yield Detections([Detection(recognizer, entry, spared)])
        if detections:
            yield Detections(detections)
        if all(isinstance(one, str) for one in given):
            return
        mentions = Mentions([*allowed, *sources])
        if keys := [one for one in given if isinstance(one, Signature)]:
            entries = {key: self._entry(rule, key.name, is_private=True) for key in keys}
            yield Signatures(entries, mentions)
        chat = [message.given for message in rule.messages or () if message.given]
        for own in (one for one in given if isinstance(one, Detector)):
            entry = self._entry(rule, own.name, is_private=own.pattern is not None)
            yield Tested(own, entry, mentions, chat)

    def has_tests(self, rule: Rule) -> bool:
        return any(isinstance(one, Detector) and one.test for one in rule.entries(self.name))

    def patterns_in(self, entries: Collection[Any]) -> int:
        objects = [entry for entry in entries if isinstance(entry, Mapping)]
        lists = (value for one in objects for key, value in one.items() if key[:7] == "unless_")
        return len(objects) + sum(len(value) for value in lists if isinstance(value, list))

    def notes(self, rule: Rule) -> Iterator[str]:
        given = rule.entries(self.name)
        for one in given:
            if isinstance(one, str):
                yield f"{quote(one)} finds {recognizer_named(one).finds}."
            elif isinstance(one, Detector):
                span = one.unit or "match of a pattern"
                yield f"{quote(one.name)} is written in Python, and judges each {span}."
        if keys := [one.name for one in given if isinstance(one, Signature)]:
            yield f"It has the signatures {listed(keys, 3)}."

    def export_loss(self, rule: Rule) -> Remark:
        names = listed(map(_name_of, rule.entries(self.name)), 3)
        return Remark("detect", f"A bias cannot run a detector, so {names} is left out.")

    def why_unmaskable(self, rule: Rule) -> str:
        return (
            "a detector must hold text back until a value is whole, which a processor cannot do. "
            "Put logitsmith's proxy in front of that engine"
        )

    def _entry(self, rule: Rule, name: str, *, is_private: bool) -> Entry:
        return self.entry_for(rule, name)._replace(is_private=is_private)


def _parsed(entry: object) -> AnyDetector:
    if isinstance(entry, Detector):
        return entry
    if isinstance(entry, Mapping):
        return signatures.parse_signature(entry)
    if callable(entry):
        raise RequestError(
            'detect cannot take a bare function. Wrap it, as in Detector("mine", unit="sentence", '
            "test=function)."
        )
    if not isinstance(entry, str):
        raise RequestError(f'detect lists names, such as "email", not {quote(entry)}.')
    if entry in RECOGNIZERS:
        return entry
    if entry in REGISTERED:
        return REGISTERED[entry]
    raise RequestError(
        f"there is no detector {quote(entry)}. {suggestion(entry, [*RECOGNIZERS, *REGISTERED])} "
        "One of your own must be given with --detector, or in Python be registered."
    )


def _name_of(detector: AnyDetector) -> str:
    return detector if isinstance(detector, str) else detector.name
