"""Runs clang-tidy on the code that has changed since it last passed.

Usage: tidy.py BUILD_DIR CACHE_DIR

Most of clang-tidy's time goes into library headers, so the build should be a unity build, in which
a target's files share one reading of them.

A pass is remembered under a hash of the file after preprocessing, with its comments, and of its
flags, the configuration and clang-tidy's version. So it holds for any checkout of the same code.
"""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Unit:
    source: Path
    compiler: str
    flags: list[str]


def read_units(build: Path) -> list[Unit]:
    """Our own code once, though some of it is compiled for several targets."""
    units: dict[bytes, Unit] = {}
    for entry in json.loads((build / "compile_commands.json").read_text()):
        source = Path(entry["file"])
        words = shlex.split(entry["command"])
        flags = [word for word in words[1 : words.index("-o")] if not word.startswith("-f")]
        if not source.name.endswith(".pb.cc"):
            units[source.read_bytes()] = Unit(source, words[0], flags)
    # The longest first, so that no core is left with one of them at the end.
    return [units[text] for text in sorted(units, key=lambda text: -text.count(b".cc"))]


def fingerprint(unit: Unit, settings: bytes) -> str:
    command = [unit.compiler, *unit.flags, "-E", "-C", "-P", str(unit.source)]
    text = subprocess.run(command, capture_output=True, check=False).stdout
    content = b"\0".join([settings, shlex.join(command).encode(), unit.source.read_bytes(), text])
    return hashlib.sha256(content.replace(bytes(ROOT), b"")).hexdigest()


def check(unit: Unit, settings: bytes, cache: Path) -> bool:
    marker = cache / fingerprint(unit, settings)
    if marker.exists():
        return True
    command = [
        "clang-tidy",
        "--quiet",
        f"--config-file={ROOT}/.clang-tidy",
        str(unit.source),
        "--",
        *unit.flags,
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    marker.touch()
    return True


def main() -> int:
    build, cache = (Path(argument).resolve() for argument in sys.argv[1:])
    cache.mkdir(parents=True, exist_ok=True)
    settings = subprocess.check_output(["clang-tidy", "--version"]).split(b"Host CPU")[0]
    settings += (ROOT / ".clang-tidy").read_bytes()
    units = read_units(build)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda unit: check(unit, settings, cache), units))
    print(f"clang-tidy: {results.count(False)} of {len(units)} units have findings")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
