"""Remakes the table of look-alike letters from Unicode's confusables.txt.

Usage: python scripts/look_alikes.py confusables.txt > src/logitsmith/text/look_alikes.txt
"""

import re
import sys
import unicodedata
from collections import defaultdict
from pathlib import Path

from logitsmith.text.look_alikes import script_of

HEADER = """\
# Each line has the code points of letters that look alike. Made by scripts/look_alikes.py.
# Derived from confusables.txt, version {version}, of Unicode Technical Standard #39.
# Copyright Unicode, Inc. Used under the Unicode License: https://www.unicode.org/license.txt"""


def decoded(field: str) -> str:
    return "".join(chr(int(code, 16)) for code in field.split())


def is_usual_letter(text: str) -> bool:
    """Wide and mathematical forms are left out, since they are looked up by their usual form."""
    return len(text) == 1 and bool(script_of(text)) and unicodedata.is_normalized("NFKC", text)


def main(path: str) -> None:
    source = Path(path).read_text(encoding="utf-8-sig")
    by_prototype = defaultdict(set)
    for line in source.splitlines():
        fields = line.partition("#")[0].split(";")
        if len(fields) > 1:
            prototype = decoded(fields[1])
            by_prototype[prototype].update([prototype, decoded(fields[0])])
    print(HEADER.format(version=re.findall(r"# Version: (\S+)", source)[0]))
    groups = (sorted(filter(is_usual_letter, group)) for group in by_prototype.values())
    for letters in sorted(groups):
        if len(set(map(script_of, letters))) > 1:
            print(" ".join(f"{ord(letter):04X}" for letter in letters))


if __name__ == "__main__":
    main(sys.argv[1])
