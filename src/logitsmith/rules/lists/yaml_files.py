"""Files in YAML: a Vale rule, a plain list, or another tool's settings, which are refused."""

import re
from collections import Counter
from typing import Any

import yaml

from logitsmith.errors import RequestError, listed, quote
from logitsmith.rules.lists import layouts, modules, vale

_VALE_RULE = re.compile(r"""(?m)^["']?extends["']? *:[^\S\n]*["']?\w""")
# A program's key, with more than a text for its value or with another key indented below it. The
# headings of a list that a person wrote have capitals or spaces.
_NESTED_KEY = re.compile(
    r"(?m)^ *(?:- +)?[a-z_][\w.-]*:(?: *(?:#.*)?\n\s*(?:- |(?<= )\S)| +[\[{]|.*\n +[a-z_][\w.-]*:)"
)
_STARTS_AS_JSON = re.compile(r"(?:\s|#.*+|//.*+)*+[\[{]")
_OTHER_FIX = "Give the entries to ban alone, one a line, or name the format: lines"


def document_in(text: str, name: str, format: str | None) -> Any:
    """Returns a Vale rule or a list of texts, or None if the file is not to be read as YAML.

    A mapping from texts to texts or numbers is not, since `lines.py` reads pairs.
    """
    if format in ("lines", "commas", "regexes") or _STARTS_AS_JSON.match(text):
        return None
    claims_vale = format == "vale" or bool(_VALE_RULE.search(text))
    is_nested = bool(_NESTED_KEY.search(text))
    if not (claims_vale or is_nested or name.lower().endswith((".yml", ".yaml"))):
        return None
    try:
        document = yaml.load(text, yaml.BaseLoader)  # which keeps `no` and `1.10` as text
    except (yaml.YAMLError, RecursionError) as error:
        if not (claims_vale or is_nested):
            return None
        cause = " ".join(str(error).split())
        if claims_vale:
            raise RequestError(f"it is no valid Vale rule ({cause}).") from None
        modules.check_is_no_code(text)
        raise RequestError(f"it is no valid YAML ({cause}). {_OTHER_FIX}.") from None
    if claims_vale or (isinstance(document, dict) and not _is_flat(document)):
        _check_no_repeated_key(text)
    if vale.is_vale_rule(document):
        return document
    if claims_vale:
        kinds = "`extends: existence` or `extends: substitution`"
        raise RequestError(f"it is no valid Vale rule, which has {kinds}. {_OTHER_FIX}.")
    return _entries_in(document, format)


def _entries_in(document: Any, format: str | None) -> list[str] | None:
    """Returns the texts of a list that stands alone, or under one key that names it as such."""
    if isinstance(document, str | None) or _is_flat(document):
        return None
    if _is_list_of_texts(document):
        return None if format else document
    if isinstance(document, dict) and len(document) == 1:
        ((key, inner),) = document.items()
        if _is_list_of_texts(inner) and layouts.heading(key) in ("phrases", "avoided"):
            return list(inner)
    mappings = document if isinstance(document, list) else [document]
    keys = dict.fromkeys(key for item in mappings if isinstance(item, dict) for key in item)
    if not keys:  # a list with indented items
        return None
    raise RequestError(
        f"this YAML, with the keys {listed(keys)}, is no Vale rule, and does not say which of its "
        f"texts to ban. {_OTHER_FIX}."
    )


def _is_list_of_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _is_flat(document: Any) -> bool:
    """Whether it has a pair on some of its lines, and no line has more than that."""
    if isinstance(document, dict):
        return all(isinstance(value, str) for value in document.values())
    others = [item for item in document if not isinstance(item, str)]
    return bool(others) and all(
        isinstance(item, dict) and len(item) == 1 and _is_flat(item) for item in others
    )


def _check_no_repeated_key(text: str) -> None:
    """Refuses a key that is there twice, of which YAML would keep only the last."""
    keys = Counter(re.findall(r"""(?m)^["']?(\w+)["']? *:""", text))
    for key, count in keys.items():
        if count > 1:
            raise RequestError(f"the key {quote(key)} is there twice. Merge the two.")
