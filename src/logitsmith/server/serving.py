"""Listens, serves and shuts down."""

import asyncio
import ctypes
import gc
import logging
import platform
import re
import signal
import socket
import sys
from collections.abc import Callable

import uvicorn

from logitsmith.backends.backend import Backend
from logitsmith.backends.loops import fill_standard_streams
from logitsmith.errors import LogitsmithError
from logitsmith.server.app import create_app
from logitsmith.server.config import Config

_LOG = logging.getLogger("logitsmith")
_GRACE_SECONDS = 3  # for replies to finish after a signal; then they get an error
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """glibc gives each thread a heap that keeps its own peak, so memory would creep up.

    It must be called before the threads start.
    """
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)


def reserve(host: str, port: int) -> socket.socket:
    """Binds before the model loads, so that a port in use is known at once."""
    fill_standard_streams()
    listener = None
    try:
        addresses = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = addresses[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        if listener:
            listener.close()
        raise _cannot_listen(host, port, error) from error
    return listener


def on_hang_up(*actions: Callable[[], None]) -> None:
    """Has SIGHUP do these, and no longer end the process."""

    def handle(_number: int, _frame: object) -> None:
        for action in actions:
            action()

    if sys.platform != "win32":
        signal.signal(signal.SIGHUP, handle)


def serve(backend: Backend, config: Config, listener: socket.socket) -> None:
    """Serves on the socket from `reserve`, until SIGINT or SIGTERM."""
    settings = uvicorn.Config(
        create_app(backend, config),
        http="h11",  # httptools drops the body of a request that offers HTTP/2, as Java's do
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=2 * _GRACE_SECONDS,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_not_about_upgrades)
    host, port = listener.getsockname()[:2]
    try:
        listener.listen(settings.backlog)
    except OSError as error:
        raise _cannot_listen(host, port, error) from error
    # While a thread compiles rules, the engine waits this long each time that it wants the GIL.
    sys.setswitchinterval(0.0005)
    gc.freeze()  # the vocabulary and the modules need never be scanned again
    gc.set_threshold(20_000)  # or a big list is scanned over and over while it compiles
    server = _Server(settings, backend)
    for number in (signal.SIGINT, signal.SIGTERM):  # uvicorn raises them again once it is done
        signal.signal(number, server.handle_exit)
    address = f"[{host}]" if ":" in host else host
    _LOG.info("Serving %s at http://%s:%d", backend.name, address, port)
    if not config.is_local and config.policies.current.keyless:
        _LOG.warning("Anyone who can reach this address can use the model. Set --api-key.")
    server.run([listener])


class _Server(uvicorn.Server):
    """Gives running replies a moment at shutdown, and then closes the backend."""

    def __init__(self, settings: uvicorn.Config, backend: Backend) -> None:
        super().__init__(settings)
        self._backend = backend

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        loop = asyncio.get_running_loop()
        loop.call_later(_GRACE_SECONDS, loop.run_in_executor, None, self._backend.close)
        await super().shutdown(sockets)


def _is_not_about_upgrades(record: logging.LogRecord) -> bool:
    return not re.search("upgrade request|WebSocket library", str(record.msg))


def _cannot_listen(host: str, port: int, error: Exception) -> LogitsmithError:
    reason = getattr(error, "strerror", None) or error
    return LogitsmithError(
        f"Cannot listen on {host}:{port}: {reason}. Choose another --port or --host."
    )
