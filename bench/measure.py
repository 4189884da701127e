"""Running contenders in turn, and turning their times into a line of the table."""

import contextlib
import os
import re
import select
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

# A launch that takes this long has hung. It is killed, counted, and left out of the median.
HUNG_AFTER_SECONDS = 20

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
    muster: dict[str, list[str]]
    peers: dict[str, list[str]]
    expect: str = ""  # In the output of a launch that did its work.
    environment: dict[str, str] = field(default_factory=dict)
    figure: Callable[[Launch], float] = wall_time
    unit: str = "ms"
    rounds_factor: float = 1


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
    with tempfile.TemporaryFile("w+") as output:
        environment = os.environ | row.environment
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            env=environment,
            start_new_session=True,
        )
        handle = os.pidfd_open(process.pid)
        ended = select.select([handle], [], [], HUNG_AFTER_SECONDS)[0]
        milliseconds = (time.perf_counter() - start) * 1000
        os.close(handle)
        if not ended:
            os.killpg(process.pid, signal.SIGKILL)
        status = process.wait()
        output.seek(0)
        text = output.read()
    return Launch(milliseconds, text) if status == 0 and row.expect in text else None


def compare(row: Row, title: str, rounds: int) -> str:
    """A line of a Markdown table. The first round warms caches and is not counted."""
    contenders = row.muster | row.peers
    rounds = max(1, round(rounds * row.rounds_factor))
    figures: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(rounds + 1):
        for name, command in contenders.items():
            launch = launch_once(command, row)
            if launch is not None and number > 0:
                figures[name].append(row.figure(launch))
    medians = {name: statistics.median(some) for name, some in figures.items() if some}

    def cell(name: str) -> str:
        text = f"{name} {medians[name]:.1f} {row.unit}" if name in medians else name
        failed = rounds - len(figures[name])
        return f"{text} ({failed} of {rounds} hung or failed)" if failed else text

    best = min((medians[name] for name in row.peers if name in medians), default=None)
    ratios = (f"{medians[name] / best:#.3g}" for name in row.muster if best and name in medians)
    cells = (map(cell, row.muster), map(cell, row.peers), ratios)
    return f"| {title} | " + " | ".join("; ".join(parts) for parts in cells) + " |"
