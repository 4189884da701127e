"""What is compared with what on one host."""

import contextlib
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from daemons import MPIRUN4, MPIRUN5, MUSTER, TOOLS, UNBOUND, program
from measure import Benchmark, Row, compare, printed

Launchers = dict[str, list[str]]

HYDRAS = {"Hydra 4": ["mpiexec.hydra"], "Hydra 5": [str(TOOLS / "mpich5/bin/mpiexec")]}
MPIRUNS = {"mpirun 4.1": MPIRUN4, "mpirun 5": MPIRUN5}
NO_PROBING = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^ofi", "UCX_MEM_EVENTS": "n"}
# Its stdin never ends: Hydra may die of SIGPIPE passing that on to a rank that is gone.
BATCH = 'seq 500 >turns; [ -p idle ] || mkfifo idle; xargs -a turns -P 4 -I {} "$@" <>idle'
JOBS_PER_SECOND = printed(r"jobs_per_second (\S+)")


@contextlib.contextmanager
def service(home: str = "") -> Iterator[list[str]]:
    """Runs `muster up`, and yields what takes a client of ours there over gRPC."""
    there = ["env", f"MUSTER_HOME={home}"] if home else []
    # As many ranks at once as the peers allow themselves.
    subprocess.run([*there, MUSTER, "up", "--slots", "64"], check=True)
    try:
        socket = next(Path(home).glob("**/controller.sock")).resolve()
        yield ["env", f"MUSTER_CONTROLLER=unix:{socket}"]
    finally:
        subprocess.call([*there, MUSTER, "down"])


def job(peers: Launchers, ranks: int, *words: str, script: str = "") -> Row:
    """In a `script`, "$@" is the launch."""
    shell = ["sh", "-c", script, "sh"] if script else []
    ours, theirs = (
        {name: [*shell, *start, "-n", str(ranks), *words] for name, start in side.items()}
        for side in ({"Muster": [MUSTER, "run"]}, peers)
    )
    return Row(ours, theirs)


def hello(stack: str, peers: Launchers, ranks: int) -> Row:
    return replace(job(peers, ranks, program(f"hello-{stack}")), expect=f"ranks {ranks}")


def through_service(row: Row, title: str, rounds: int) -> str:
    with service():
        return compare(row, title, rounds)


def lines_into_a_pipe(title: str, rounds: int) -> str:
    lines = Path("/run/lines")  # In memory, and the testbed's own.
    lines.write_text(("x" * 79 + "\n") * 2_500_000)
    row = job(HYDRAS, 2, "cat", str(lines), script='"$@" | wc -c')
    result = compare(replace(row, expect="400000000"), title, rounds)
    lines.unlink()
    return result


def jobs_through_the_api(title: str, rounds: int) -> str:
    with service() as there:
        row = Row(
            {"Muster": [*there, program("short_jobs"), "2000", "32"]},
            {"bare spawn": [program("bare_spawn"), "2000", "32"]},
            figure=JOBS_PER_SECOND,
            unit="a second",
            rounds_factor=0.5,
        )
        return compare(row, title, rounds)


def lookups(title: str, rounds: int) -> str:
    with service("many") as many, service("few") as few:
        row = Row(
            {"a million names": [*many, program("lookups"), "1000000"]},
            {"a thousand names": [*few, program("lookups"), "1000"]},
            figure=printed(r"lookups_per_second (\S+)"),
            unit="a second",
            rounds_factor=0.3,
        )
        for publishes in (row.muster | row.peers).values():
            subprocess.run(publishes, check=True, capture_output=True)
        return compare(row, title, rounds)


def mpi_rows() -> Iterator[tuple[str, Row]]:
    stacks = ("openmpi4", "openmpi5", "mpich4", "mpich5")
    for stack, (name, launcher) in zip(stacks, (MPIRUNS | HYDRAS).items(), strict=True):
        for ranks in (2, 16):
            title, row = f"MPI hello, {ranks} ranks, {stack}", hello(stack, {name: launcher}, ranks)
            if stack.startswith("openmpi"):
                yield f"{title}, no probing", replace(row, environment=NO_PROBING, rounds_factor=2)
            yield f"{title}, defaults", replace(row, rounds_factor=2 / ranks)

    own_mpirun = {"mpirun 4.1.6": [str(TOOLS / "openmpi416/bin/mpirun"), *UNBOUND]}
    yield "MPI hello, 2 ranks, through the gateway", hello("openmpi416", own_mpirun, 2)

    spawns = job({"mpirun 5": MPIRUN5}, 1, program("mpi_dynamic-openmpi5"), "rounds", "20")
    tcp = NO_PROBING | {"OMPI_MCA_btl": "self,sm,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    round_time = printed(r"round_ms (\S+)")
    yield "Spawn round", replace(spawns, expect="round_ms", environment=tcp, figure=round_time)


def pmix_rows() -> Iterator[tuple[str, Row]]:
    yield "Wire-up, 64 ranks", replace(job(MPIRUNS, 64, program("wire_up")), expect="ranks 64")
    fences = replace(job(MPIRUNS, 16, program("wire_up"), "1000"), expect="ranks 16")
    yield "Empty fence, 16 ranks", replace(fences, figure=printed(r"fence_us (\S+)"), unit="us")
    options = ("--benchmark_format=json", "--benchmark_min_time=0.2")
    gets = replace(job(MPIRUNS, 2, program("local_get"), *options), expect="real_time", unit="ns")
    get_time = printed(r'"real_time": ([0-9.e+]+)')
    yield "Get of data on the node", replace(gets, figure=get_time, rounds_factor=0.3)


def benchmarks() -> dict[str, Benchmark]:
    one = replace(job(HYDRAS, 1, "/bin/true"), rounds_factor=20)
    many = replace(job(HYDRAS, 64, "/bin/true"), rounds_factor=3)
    batch = job(HYDRAS, 1, "/bin/true", script=BATCH)
    return {
        "`-n 1 /bin/true`, embedded": partial(compare, one),
        "`-n 1 /bin/true`, service": partial(through_service, one),
        "`-n 64 /bin/true`, embedded": partial(compare, many),
        "`-n 64 /bin/true`, service": partial(through_service, many),
        "500 jobs, 4 at a time, embedded": partial(compare, batch),
        "500 jobs, 4 at a time, service": partial(through_service, batch),
        "400 MB of lines into a pipe": lines_into_a_pipe,
        **{title: partial(compare, row) for title, row in (*pmix_rows(), *mpi_rows())},
        "Jobs through the API": jobs_through_the_api,
        "Lookups": lookups,
    }
