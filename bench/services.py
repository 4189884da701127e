"""Short jobs and bulk output on one host: embedded, through `muster up`, and through daemons."""

import contextlib
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from daemons import HYDRAS, MUSTER, Daemons, Launchers, await_nodes, program
from measure import Benchmark, Row, compare, printed

# As many ranks at once as the peers allow themselves.
SLOTS = ["--slots", "64"]
# Its stdin never ends: Hydra may die of SIGPIPE passing that on to a rank that is gone.
BATCH = 'seq 500 >turns; [ -p idle ] || mkfifo idle; xargs -a turns -P 4 -I {} "$@" <>idle'


@contextlib.contextmanager
def service(home: str) -> Iterator[str]:
    """Runs `muster up`, and yields the setting that takes a command there."""
    there = f"MUSTER_HOME={Path(home).resolve()}"
    subprocess.run(["env", there, MUSTER, "up", *SLOTS], check=True)
    try:
        yield there
    finally:
        subprocess.call(["env", there, MUSTER, "down"])


@contextlib.contextmanager
def separate_daemons(name: str, *, over_grpc: bool = False) -> Iterator[str]:
    """The same. Muster's own commands do without gRPC where they find the socket for that."""
    socket = Path(f"{name}.sock").resolve()
    with Daemons() as daemons:
        daemons.start([MUSTER, "controller", "--listen", f"unix:{socket}", "--state", name])
        tool = ["--controller", f"unix:{socket}"]
        where = ["--listen", f"unix:{socket}.agent", "--run-dir", f"{name}.run"]
        daemons.start([MUSTER, "agent", *tool, *where, *SLOTS])
        await_nodes(tool, 1)
        if over_grpc:
            Path(f"{socket}.commands").unlink()
        yield f"MUSTER_CONTROLLER=unix:{socket}"


def launches(ways: Launchers, peers: Launchers, words: list[str], script: str = "") -> Row:
    """In a `script`, "$@" is the launch."""

    def command(start: list[str]) -> list[str]:
        settings = [word for word in start if "=" in word]
        shell = ["sh", "-c", script, "sh"] if script else []
        return [*settings, *shell, *start[len(settings) :], *words]

    ours, theirs = (
        {name: command(start) for name, start in side.items()} for side in (ways, peers)
    )
    return Row(ours, theirs)


@contextlib.contextmanager
def each_way() -> Iterator[Launchers]:
    with service("up") as up, separate_daemons("daemons") as daemons:
        run = [MUSTER, "run"]
        yield {"embedded": run, "`up`": [up, *run], "daemons": [daemons, *run]}


def short_jobs(ranks: int, script: str, factor: float, title: str, rounds: int) -> str:
    with each_way() as ways:
        row = launches(ways, HYDRAS, ["-n", str(ranks), "/bin/true"], script)
        return compare(replace(row, rounds_factor=factor), title, rounds)


def lines_into_a_pipe(ways: Launchers, peers: Launchers, title: str, rounds: int) -> str:
    lines = Path("/run/lines")  # In memory, and the testbed's own.
    lines.write_text(("x" * 79 + "\n") * 2_500_000)
    row = launches(ways, peers, ["-n", "2", "cat", str(lines)], script='"$@" | wc -c')
    result = compare(replace(row, expect="400000000"), title, rounds)
    lines.unlink()
    return result


def output(title: str, rounds: int) -> str:
    with each_way() as ways:
        return lines_into_a_pipe(ways, HYDRAS, title, rounds)


def jobs_through_the_api(title: str, rounds: int) -> str:
    with separate_daemons("api", over_grpc=True) as there:
        row = Row(
            {"Muster": [there, program("short_jobs"), "2000", "32"]},
            {"bare spawn": [program("bare_spawn"), "2000", "32", "/bin/true"]},
            figure=printed(r"jobs_per_second (\S+)"),
            unit="a second",
            rounds_factor=0.5,
        )
        return compare(row, title, rounds)


def lookups(title: str, rounds: int) -> str:
    with (
        separate_daemons("many", over_grpc=True) as many,
        separate_daemons("few", over_grpc=True) as few,
    ):
        row = Row(
            {"a million names": [many, program("lookups"), "1000000"]},
            {"a thousand names": [few, program("lookups"), "1000"]},
            figure=printed(r"lookups_per_second (\S+)"),
            unit="a second",
            rounds_factor=0.3,
        )
        for publishes in (row.muster | row.peers).values():
            subprocess.run(["env", *publishes], check=True, capture_output=True)
        return compare(row, title, rounds)


BENCHMARKS: dict[str, Benchmark] = {
    "`-n 1 /bin/true`": partial(short_jobs, 1, "", 20),
    "`-n 64 /bin/true`": partial(short_jobs, 64, "", 3),
    "500 short jobs, 4 at a time": partial(short_jobs, 1, BATCH, 0.5),
    "400 MB of lines into a pipe": output,
    "Jobs through the API": jobs_through_the_api,
    "Lookups": lookups,
}
