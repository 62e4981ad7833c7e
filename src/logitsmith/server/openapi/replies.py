"""The schemas of what logitsmith itself says in a reply."""

from logitsmith.server.openapi.shapes import (
    COUNT,
    IDS,
    OBJECT,
    TEXT,
    TEXT_OR_NULL,
    TEXTS,
    all_of,
    list_of,
    object_of,
)

_WARNING = all_of(code=TEXT, param=TEXT_OR_NULL, message=TEXT)
_MATCHES = all_of(rule=TEXT, action=TEXT, part=TEXT, count=COUNT)
# The field `logitsmith`, which is added to a response in every dialect.
EXTENSION = object_of(
    {
        "warnings": list_of(_WARNING),
        "rewinds": COUNT,
        "matches": list_of(_MATCHES),
        "upstream_tokens": COUNT,
    },
    "warnings",
    "rewinds",
    "matches",
)
_TOKENS = list_of(all_of(id=COUNT, text=TEXT, bytes=IDS))
EXPLANATION = all_of(
    rule=OBJECT,
    token_count=COUNT,
    tokens=_TOKENS,
    spellings=list_of(all_of(text=TEXT, tokens=_TOKENS)),
    forms=TEXTS,
    notes=TEXTS,
)
