"""The event loop of the proxy's requests. It is uvloop's, which the server runs on too."""

import asyncio
import os
import sys

if sys.platform == "win32":
    from asyncio import new_event_loop
else:
    from uvloop import new_event_loop

_STDERR = 2


def new_loop() -> asyncio.AbstractEventLoop:
    fill_standard_streams()
    return new_event_loop()


def fill_standard_streams() -> None:
    """Opens any that a daemon has closed. uvloop aborts if one of its files gets such a number."""
    descriptor = os.open(os.devnull, os.O_RDWR)  # a new file gets the lowest free number
    while descriptor <= _STDERR:
        descriptor = os.open(os.devnull, os.O_RDWR)
    os.close(descriptor)
