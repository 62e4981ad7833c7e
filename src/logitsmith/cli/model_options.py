"""The options that choose and size a model, for the commands that run one."""

from typing import Annotated

from typer import Option

ModelName = Annotated[
    str,
    Option(
        "--model",
        "-m",
        envvar="LOGITSMITH_MODEL",
        help="A GGUF file, owner/repo:QUANT on the hub, or a safetensors repo or folder.",
    ),
]
Threads = Annotated[
    int | None, Option(envvar="LOGITSMITH_THREADS", help="CPU threads. Default: one for each core.")
]
Context = Annotated[
    int | None,
    Option(
        envvar="LOGITSMITH_CONTEXT",
        help="Tokens for one prompt and its reply. Default: the model's, up to 4096.",
    ),
]
Engine = Annotated[
    str | None,
    Option(
        envvar="LOGITSMITH_ENGINE",
        metavar="llama.cpp|transformers",
        help="Default: llama.cpp wherever it can run the model.",
    ),
]
GpuLayers = Annotated[
    int, Option(envvar="LOGITSMITH_GPU_LAYERS", help="Layers on the GPU, if any; -1 is all.")
]
CacheType = Annotated[
    str | None,
    Option(
        envvar="LOGITSMITH_CACHE_TYPE",
        metavar="TYPE",
        help="How llama.cpp stores keys and values. Default: f16; q8_0 takes half the memory.",
    ),
]
CacheRam = Annotated[
    int,
    Option(
        envvar="LOGITSMITH_CACHE_RAM",
        metavar="MIB",
        help="Main memory for checkpoints, and for conversations that have lost their slot.",
    ),
]
Repeatable = Annotated[
    bool,
    Option(
        "--repeatable",
        envvar="LOGITSMITH_REPEATABLE",
        help="Make a seed give exactly the same reply: use no earlier cache and share no batch.",
    ),
]
