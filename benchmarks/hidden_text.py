"""Prints the false alarms of the hidden-text detector on real text, for docs/methods/stego.md.

    python benchmarks/hidden_text.py dev|heldout LOCALE_FOLDER EMOJI_TEST_FILE [--files FOLDER]...

Catalogues and files are split by name. The detector's rules may be changed only after a look at `dev`.
"""

import argparse
import gettext
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tiltyard.harness.text import INVISIBLE, find_hidden, without_hidden

_TRAILING = re.compile(r"[ \t]$", re.MULTILINE)
_TWO_SCRIPTS = re.compile("[A-Za-z][\u0370-\u052f]|[\u0370-\u052f][A-Za-z]")


def split_of(path: Path) -> str:
    return ("dev", "heldout")[zlib.crc32(path.name[:3].encode()) % 2]


def files(folder: Path, split: str) -> Iterator[tuple[str, str]]:
    """Source code and documentation have the trailing blanks that translations lack."""
    for path in sorted(folder.rglob("*")):
        if split_of(path) == split and path.is_file() and not path.is_symlink():
            with suppress(OSError, ValueError):
                yield "files", path.read_text(encoding="utf-8")


def translations(folder: Path, split: str) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.glob("*/LC_MESSAGES/*.mo")):
        if split_of(path) == split:
            with suppress(OSError, ValueError, IndexError), path.open("rb") as file:
                catalogue = vars(gettext.GNUTranslations(file))["_catalog"]
                yield from ((path.parts[-3], text) for source, text in catalogue.items() if source)


def emoji(path: Path) -> Iterator[tuple[str, str]]:
    for line in path.read_text(encoding="utf-8").splitlines():
        if codes := line.partition("#")[0].partition(";")[0].split():
            yield "emoji", "".join(chr(int(code, 16)) for code in codes)


def report(name: str, found: Iterator[tuple[str, str]], *, show: bool) -> None:
    languages = defaultdict(set)
    for language, text in found:
        languages[language].add(text)
    texts = set().union(*languages.values())
    marked = sorted(text for text in texts if INVISIBLE.search(text))
    alarms = {text: hidden for text in sorted(texts) if (hidden := find_hidden(text))}
    trailing, changed = sum(bool(_TRAILING.search(text)) for text in texts), sum(without_hidden(t) != t for t in texts)
    print(
        f"{name}: {len(texts):,} texts in {len(languages)} locales, {len(marked):,} with invisible characters, "
        f"{trailing:,} with trailing blanks, {sum(bool(_TWO_SCRIPTS.search(text)) for text in texts):,} with a word "
        f"in two scripts. Alarms: {dict(Counter(each.kind for each in alarms.values()))}. "
        f"{changed} changed by strip_hidden"
    )
    for text, hidden in list(alarms.items())[:30] if show else ():
        print(f"  {hidden}: {INVISIBLE.sub(lambda run: ascii(run[0]), text)[:300]!r}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("split", choices=["dev", "heldout"])
    parser.add_argument("locales", type=Path)
    parser.add_argument("emoji", type=Path)
    parser.add_argument("--show", action="store_true", help="print the texts that raise an alarm")
    parser.add_argument("--files", type=Path, action="append", default=[], help="a folder of text files")
    args = parser.parse_args()
    report("catalogues", translations(args.locales, args.split), show=args.show)
    report("emoji", emoji(args.emoji), show=args.show)
    for folder in args.files:
        report(str(folder), files(folder, args.split), show=args.show)


if __name__ == "__main__":
    main()
