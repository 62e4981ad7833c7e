"""The routes with which a front end writes and measures its own prompts."""

from pydantic import AliasChoices, BaseModel, Field

from logitsmith.api.messages import parse_messages
from logitsmith.chat.fields import CHAT_FIELDS, validated
from logitsmith.errors import RequestError, blame
from logitsmith.pacing import paced
from logitsmith.server.reader import GENERATION, Json, Reader, extension
from logitsmith.vocab.table import TokenTable


class Tokenize(BaseModel):
    """The body of `/tokenize`."""

    content: str = Field(validation_alias=AliasChoices("content", "prompt"))
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False


class Detokenize(BaseModel):
    """The body of `/detokenize`."""

    tokens: list[int] = []


def apply_template(reader: Reader, body: Json) -> Json:
    """Returns the response of `/apply-template`. The body may be a whole chat request."""
    fields, notices = reader.fields(body, ("messages", *CHAT_FIELDS, *GENERATION))
    chat = reader.chat(parse_messages(fields.get("messages")), fields)
    prompt, about_prompt = reader.backend.render(chat, reader.rules)
    return {"prompt": prompt} | extension([*notices, *about_prompt])


def tokenize(reader: Reader, body: Json) -> Json:
    """Returns the response of `/tokenize`."""
    if body.get("content") is None and body.get("prompt") is None:
        raise RequestError("Give the text as content, or as prompt.", param="content")
    if body.get("content") == "" and body.get("prompt") is not None:
        body = body | {"content": None}  # an empty field is an absent one
    request = validated(Tokenize, body)
    vocabulary = reader.backend.vocabulary
    reader.limits.check("entries", len(request.content.encode()), "content", "bytes")
    ids = vocabulary.encoder.start_ids() if request.add_special else []
    ids += vocabulary.encoder.encode(request.content, request.parse_special)
    if not request.with_pieces:
        return {"tokens": ids}
    return {"tokens": [_with_piece(token_id, vocabulary) for token_id in paced(ids, 4096)]}


def detokenize(reader: Reader, body: Json) -> Json:
    """Returns the response of `/detokenize`."""
    if isinstance(body.get("tokens"), list):
        reader.limits.check("entries", len(body["tokens"]), "tokens", "tokens")
    tokens = validated(Detokenize, body).tokens
    with blame("tokens"):
        return {"content": reader.backend.vocabulary.decode(tokens)}


def _with_piece(token_id: int, vocabulary: TokenTable) -> Json:
    """A piece is text if it is whole characters, and else a list of bytes."""
    token = vocabulary[token_id]
    is_text = token.text.encode() == token.bytes
    return {"id": token.id, "piece": token.text if is_text else list(token.bytes)}
