"""Presidio, LiteLLM's content filter and Guardrails AI. Their own Python runs this module.

None of them knows long keys well, so each gets patterns for the secrets that are streamed. Those
match a key's beginning too, which is the best that can be done for a stream.
"""

import json
import socket
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from typing import Any
from unittest.mock import patch

from benchmarks.guards.measures import Filter, measured

SECRETS = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)",
    r"\beyJ[\w.-]{8,}",
    r"\b(?:sk-|gh[pousr]_)[\w-]{8,}",
]
ENTITIES = ["EMAIL_ADDRESS", "PHONE_NUMBER", "CREDIT_CARD", "IBAN_CODE", "IP_ADDRESS", "US_SSN"]
LITELLM_PATTERNS = "email credit_card visa mastercard amex discover iban us_ssn ipv4 ipv6 us_phone"
LITELLM_PHONES = "fr_phone uae_phone sg_phone br_phone_mobile br_phone_landline"


def analyzer(phones: str = "default") -> Any:
    """These entities need no trained model, so spaCy only tokenizes, which is its quickest."""
    import phonenumbers
    import spacy
    import tldextract
    from presidio_analyzer import AnalyzerEngine, Pattern, PatternRecognizer
    from presidio_analyzer.nlp_engine import SpacyNlpEngine
    from presidio_analyzer.predefined_recognizers import PhoneRecognizer

    tldextract.extract = tldextract.TLDExtract(suffix_list_urls=(), cache_dir=None)
    language = SpacyNlpEngine()
    language.nlp = {"en": spacy.blank("en")}
    engine = AnalyzerEngine(nlp_engine=language)
    engine.registry.remove_recognizer("PhoneRecognizer")
    settings = {
        "default": {},
        "every region": {"supported_regions": sorted(phonenumbers.SUPPORTED_REGIONS)},
        "lenient": {"leniency": 0},
    }
    engine.registry.add_recognizer(PhoneRecognizer(**settings[phones]))
    patterns = [Pattern("secret", source, 1.0) for source in SECRETS]
    engine.registry.add_recognizer(PatternRecognizer("SECRET", patterns=patterns))
    return engine


class Presidio(Filter):
    """It cannot stream, so it masks each reply at its end. Each way with `phones` has a price."""

    def __init__(self, phones: str) -> None:
        from presidio_anonymizer import AnonymizerEngine

        self.name = f"Presidio {version('presidio-analyzer')}, phones: {phones}"
        self._analyzer = analyzer(phones)
        self._anonymizer = AnonymizerEngine()

    def whole(self, text: str) -> str:
        found = self._analyzer.analyze(text, "en", entities=[*ENTITIES, "SECRET"])
        return self._anonymizer.anonymize(text, found).text

    def stream(self, pieces: Iterable[str]) -> Iterator[str]:
        yield self.whole("".join(pieces))


class LiteLlm(Filter):
    def __init__(self) -> None:
        from litellm.proxy.guardrails.guardrail_hooks.litellm_content_filter import content_filter
        from litellm.types.guardrails import ContentFilterPattern

        self.name = f"LiteLLM {version('litellm')}"
        patterns = [
            ContentFilterPattern(pattern_type="regex", pattern=source, name="key", action="MASK")
            for source in SECRETS
        ]
        for name in f"{LITELLM_PATTERNS} {LITELLM_PHONES}".split():
            patterns.append(
                ContentFilterPattern(pattern_type="prebuilt", pattern_name=name, action="MASK")
            )
        self._filter = content_filter.ContentFilterGuardrail("bench", patterns=patterns)

    def whole(self, text: str) -> str:
        return "".join(self.stream([text]))

    def stream(self, pieces: Iterable[str]) -> Iterator[str]:
        """One chunk is used again and again, so that making chunks is not counted."""
        from litellm.types.utils import ModelResponseStream

        chunk = ModelResponseStream(choices=[{"delta": {"content": ""}}])
        choice = chunk.choices[0]

        async def chunks() -> AsyncIterator[Any]:
            for piece in pieces:
                choice.delta.content = piece
                yield chunk
            choice.delta.content = ""
            choice.finish_reason = "stop"
            yield chunk

        masked = self._filter.async_post_call_streaming_iterator_hook(None, chunks(), {})
        while True:
            try:
                anext(masked).send(None)  # nothing in it waits, so it needs no event loop
            except StopIteration as step:
                yield step.value.choices[0].delta.content
            except StopAsyncIteration:
                return


class GuardrailsAi(Filter):
    """Its validator `DetectPII` with `on_fail="fix"`, over the same Presidio."""

    def __init__(self) -> None:
        from guardrails import Guard
        from guardrails_ai.detect_pii import main

        self.name = f"Guardrails AI {version('guardrails-ai')}"
        with patch.object(main, "AnalyzerEngine", analyzer):
            self._validator = main.DetectPII([*ENTITIES, "SECRET"], on_fail="fix", use_local=True)
        self._guard = Guard(history_max_length=1).use(self._validator)
        self._guard.configure(allow_metrics_collection=False)

    def whole(self, text: str) -> str:
        return self._guard.validate(text).validated_output

    def stream(self, pieces: Iterable[str]) -> Iterator[str]:
        def model(*, messages: object = None, **options: object) -> Iterator[str]:
            yield from pieces

        self._validator.accumulated_chunks = []
        for outcome in self._guard(model, messages=[{"role": "user", "content": "?"}], stream=True):
            yield outcome.validated_output or ""


def _refuse(*arguments: object, **options: object) -> None:
    raise OSError("the benchmark lets no library use the network")


def main() -> None:
    socket.socket.connect = _refuse
    socket.getaddrinfo = _refuse
    work = json.load(sys.stdin)
    filters = {
        "presidio": [
            partial(Presidio, phones) for phones in ("default", "every region", "lenient")
        ],
        "litellm": [LiteLlm],
        "guardrails": [GuardrailsAi],
    }
    for make in filters[sys.argv[1]]:
        print("|", " | ".join(measured(make(), work)), "|", flush=True)


if __name__ == "__main__":
    main()
