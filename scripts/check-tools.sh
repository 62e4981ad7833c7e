#!/bin/sh
# Names what is missing before a long build would fail on it. With an argument, a compiler is needed.

missing() {
    echo "logitsmith needs $1" >&2
    exit 1
}

"$PYTHON" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    missing "Python 3.11 or later. Install it, or name it: make PYTHON=python3.12"
"$PYTHON" -c 'import ensurepip, venv' 2>/dev/null ||
    missing "Python's venv module. On Debian or Ubuntu: apt install python3-venv"
[ $# = 0 ] || ${CXX:-c++} --version >/dev/null 2>&1 ||
    missing "a C++ compiler. On Debian or Ubuntu: apt install g++. On macOS: xcode-select --install"
