"""Made-up secrets. They are built here, so that no file holds anything that looks like a key."""

import random
import string
import textwrap

_CHARACTERS = string.ascii_letters + string.digits


def noise(length, seed=0):
    return "".join(random.Random(f"{seed} {length}").choices(_CHARACTERS, k=length))


def private_key(length, seed=0):
    label = "RSA PRIVATE KEY-----"
    return "\n".join(
        [f"-----BEGIN {label}", *textwrap.wrap(noise(length, seed), 64), f"-----END {label}"]
    )
