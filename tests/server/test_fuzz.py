"""Whatever is sent, the answer is never a 500."""

import json

import jsonschema
import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance

from logitsmith.decoding.options import Options
from logitsmith.rules.actions.table import ACTIONS
from logitsmith.rules.selectors.table import SELECTORS
from logitsmith.rules.shorthands import RULE_FIELDS
from logitsmith.server.fields import ALIASES
from logitsmith.server.http.encoding import to_json, to_json_in_parts

from support import user
from support.servers import CHAT, COMPLETE

pytestmark = pytest.mark.slow

WORDS = [
    *ACTIONS, "", " ", "a", " cat", "97", "-1", "é", "🇫🇷", "\0", "\u200b", "\u0301", "<end>",
    "(", "a+", "Han", "tokens", "rules", "text", "json_object", "json_schema", "string", "user",
    "top_k", "function", "function_call", "reasoning", "message", "assistant", 'root ::= "a"',
]  # fmt: skip
NUMBERS = [0, 1, 2, -1, 97, 256, 0.5, -100, 100, 1e-320, 1e308, 2**63, 10**400]
KEYS = [
    "action",
    "value",
    "exact",
    "run",
    "forms",
    "scope",
    "type",
    "schema",
    "json_schema",
    "role",
    "content",
    "text",
    "include_usage",
    "format",
    "effort",
    "name",
    "97",
    *SELECTORS,
]
SCALARS = st.sampled_from([None, True, False, *WORDS, *NUMBERS])
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=3)
    ),
    max_leaves=6,
)
RULES = st.lists(
    st.builds(
        lambda effect, selectors: effect | selectors,
        st.sampled_from([{"action": name} for name in ("ban", "only", "halt", "require")])
        | st.sampled_from([{"action": "ban", "run": 2}, {"action": "ban", "forms": "en"}])
        | st.fixed_dictionaries(
            {"action": st.sampled_from(["replace", "halt"]), "value": st.sampled_from(WORDS)}
        )
        | st.fixed_dictionaries(
            {"action": st.sampled_from(list(ACTIONS)[2:]), "value": st.sampled_from(NUMBERS)}
        ),
        st.dictionaries(
            st.sampled_from(list(SELECTORS)),
            st.lists(st.sampled_from(WORDS), max_size=2),
            min_size=1,
            max_size=2,
        ),
    ),
    max_size=3,
)
FIELDS = [
    *Options.model_fields,
    *RULE_FIELDS,
    *ALIASES,
    "rule_sets",
    "stream",
    "stream_options",
    "tools",
    "tool_choice",
    "best_of",
]
VALID = {
    CHAT: {"messages": user("a"), "max_tokens": 4},
    COMPLETE: {"prompt": ">", "max_tokens": 4},
    "/v1/responses": {"input": "a", "max_output_tokens": 4, "text": None, "reasoning": None},
    "/completion": {"prompt": ">", "n_predict": 4, "response_fields": None, "n_indent": None},
    "/apply-template": {"messages": user("a")},
    "/v1/choose": {"prompt": ">", "options": ["a", "b"]},
    "/v1/rules/explain": {},
    "/tokenize": {"content": "a"},
    "/detokenize": {"tokens": [1]},
}
UNDOCUMENTED = {
    "/playground/trace": {"messages": user("a"), "max_tokens": 4, "stream": True},
    "/playground/violations": {"text": "a cat"},
    "/playground/save": {},
}
QUICK = settings(suppress_health_check=list(HealthCheck))


@pytest.mark.parametrize("path", VALID | UNDOCUMENTED)
@settings(QUICK, max_examples=300)
@given(data=st.data())
def test_odd_fields(toy, path, data):
    valid = (VALID | UNDOCUMENTED)[path]
    names = st.sampled_from(FIELDS) | st.sampled_from([*valid, "messages", "with_pieces"])
    body = valid | data.draw(st.dictionaries(names, SCALARS | VALUES, max_size=2))
    body |= data.draw(st.fixed_dictionaries({}, optional={"rules": RULES}))
    response = toy.post(path, content=json.dumps(body))
    assert response.status_code in (200, 400), response.text
    assert "server_error" not in response.text


@given(VALUES)
def test_json_in_parts_is_the_same_json(value):
    assert to_json_in_parts(value, 2) == to_json_in_parts(value) == to_json(value)


@pytest.fixture(scope="module")
def document(toy):
    return schemathesis.openapi.from_url(f"{toy.url}/openapi.json")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("mode", list(schemathesis.GenerationMode))
@pytest.mark.parametrize("path", VALID)
def test_schemathesis_against_our_own_document(toy, document, path, mode):
    @settings(QUICK, max_examples=25)
    @given(document[path]["POST"].as_strategy(generation_mode=mode))
    def run(case):
        case.call_and_validate(
            base_url=toy.url, checks=[not_a_server_error, response_schema_conformance]
        )

    run()


def test_the_documents_examples_work_and_their_replies_fit_it(server):
    for path, methods in server.get("/openapi.json").json()["paths"].items():
        if "embed" in path:  # these are an upstream's own
            continue
        if post := methods.get("post"):
            reply = server.ok(path, **post["requestBody"]["content"]["application/json"]["example"])
        elif path != "/metrics":
            reply = server.get(path.format(name="any")).json()
        else:
            continue
        (operation,) = methods.values()
        jsonschema.validate(
            reply, operation["responses"]["200"]["content"]["application/json"]["schema"]
        )
