"""The wire formats that the server speaks, one folder each."""

from logitsmith.server.dialects.anthropic.dialect import ANTHROPIC
from logitsmith.server.dialects.llama_cpp.dialect import LLAMA_CPP
from logitsmith.server.dialects.ollama.dialect import OLLAMA
from logitsmith.server.dialects.openai.dialect import OPENAI

# The server's own routes, and paths that no dialect claims, follow the first one's conventions.
DIALECTS = (
    OPENAI,
    ANTHROPIC,
    OLLAMA,
    LLAMA_CPP,
)
