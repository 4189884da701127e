"""Running contenders in turn, and turning their times into a line of the table."""

import contextlib
import itertools
import os
import re
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

# From its title and a number of rounds to lines of Markdown.
Benchmark = Callable[[str, int], str]


@dataclass(frozen=True)
class Launch:
    milliseconds: float
    output: str


def wall_time(launch: Launch) -> float:
    return launch.milliseconds


def printed(pattern: str) -> Callable[[Launch], float]:
    """The number that the program itself reports."""
    return lambda launch: float(re.findall(pattern, launch.output)[0])


@dataclass(frozen=True)
class Row:
    """A command may begin with words of the form NAME=VALUE, as in a shell."""

    muster: dict[str, list[str]]
    peers: dict[str, list[str]]
    expect: str = ""  # In the output of a launch that did its work.
    floor: list[str] = field(default_factory=list)  # The same work with nothing to wait for.
    figure: Callable[[Launch], float] = wall_time
    unit: str = "ms"
    rounds_factor: float = 1
    # A launch that takes this long has hung. It is killed, counted, and left out of the median.
    hung_after_seconds: float = 20
    warms_caches: bool = True


@contextlib.contextmanager
def noting_theft(title: str) -> Iterator[None]:
    """Warns if this is a virtual machine whose host has kept its cores waiting meanwhile."""

    def ticks() -> tuple[int, int]:
        counts = [int(word) for word in Path("/proc/stat").read_text().split()[1:9]]
        return counts[-1], sum(counts)

    before = ticks()
    yield
    stolen, total = (end - start for start, end in zip(before, ticks(), strict=True))
    if stolen > total / 20:
        print(f"{title}: the host took {stolen / total:.0%} of the time", file=sys.stderr)


def launch_once(command: list[str], row: Row) -> Launch | None:
    settings = list(itertools.takewhile(lambda word: "=" in word, command))
    environment = os.environ | dict(word.split("=", 1) for word in settings)
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command[len(settings) :],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
        handle = os.pidfd_open(process.pid)
        ended = select.select([handle], [], [], row.hung_after_seconds)[0]
        milliseconds = (time.perf_counter() - start) * 1000
        os.close(handle)
        if not ended:
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        output.seek(0)
        text = output.read()
    is_done = status == 0 and (row.expect in text or command == row.floor)
    return Launch(milliseconds, text) if is_done else None


def compare(row: Row, title: str, rounds: int) -> str:
    """A line of a Markdown table. The first round warms caches and is not counted."""
    floor = {"floor": row.floor} if row.floor else {}
    contenders = row.muster | row.peers | floor
    rounds = max(1, round(rounds * row.rounds_factor))
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(0 if row.warms_caches else 1, rounds + 1):
        for name, command in contenders.items():
            launch = launch_once(command, row)
            if launch is not None and number > 0:
                figures[name].append(row.figure(launch))
    medians = {name: statistics.median(some) for name, some in figures.items() if some}

    def cell(name: str) -> str:
        text = f"{name} {medians[name]:.1f} {row.unit}" if name in medians else name
        failed = rounds - len(figures[name])
        text = text.removeprefix("Muster ")
        return f"{text} ({failed} of {rounds} hung or failed)" if failed else text

    best = min((medians[name] for name in row.peers if name in medians), default=None)

    def ratios(names: Iterable[str]) -> Iterator[str]:
        return (f"{medians[name] / best:#.3g}" for name in names if best and name in medians)

    cells = (map(cell, row.muster), map(cell, row.peers), ratios(row.muster), ratios(floor))
    return f"| {title} | " + " | ".join("; ".join(parts) for parts in cells) + " |"
