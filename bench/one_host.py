"""MPI programs with default settings on one host, beside their own launchers."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from daemons import HYDRAS, MPIRUNS, MUSTER, TOOLS, UNBOUND, Launchers, program
from measure import Benchmark, Row, compare, printed

OWN_LAUNCHERS = {
    stack: dict([launcher])
    for stack, launcher in zip(
        ("openmpi4", "openmpi5", "mpich4", "mpich5"), (MPIRUNS | HYDRAS).items(), strict=True
    )
}
# A process that is started alone then looks for no launcher, no topology and no network.
ALONE = [
    "OMPI_MCA_ess_singleton_isolated=1",
    "OMPI_MCA_orte_create_session_dirs=0",
    "OMPI_MCA_pml=ob1",
    "OMPI_MCA_btl=self",
    "UCX_MEM_EVENTS=n",
    "HWLOC_SYNTHETIC=core:2 pu:1",
    "HWLOC_PLUGINS_PATH=/dev/null",
]
MELT = "/usr/share/lammps/examples/melt/in.melt"


def job(peers: Launchers, ranks: int, *words: str) -> Row:
    ours, theirs = (
        {name: [*start, "-n", str(ranks), *words] for name, start in side.items()}
        for side in ({"Muster": [MUSTER, "run"]}, peers)
    )
    return Row(ours, theirs)


def at_once(count: int, *command: str) -> list[str]:
    return [program("bare_spawn"), str(count), str(count), *command]


def hello(stack: str, peers: Launchers, ranks: int) -> Row:
    return replace(job(peers, ranks, program(f"hello-{stack}")), expect=f"ranks {ranks}")


def test_suite(title: str, rounds: int) -> str:
    def ctest(name: str, launch: list[str]) -> list[str]:
        directory = Path(f"suite of {name}")
        directory.mkdir()
        tests = (f"add_test(test{number} {shlex.join(launch)})\n" for number in range(100))
        (directory / "CTestTestfile.cmake").write_text("".join(tests))
        return ["ctest", "--test-dir", str(directory), "-j2"]

    row = hello("openmpi5", OWN_LAUNCHERS["openmpi5"], 2)
    ours, theirs = (
        {name: ctest(name, launch) for name, launch in side.items()}
        for side in (row.muster, row.peers)
    )
    suite = Row(ours, theirs, "100% tests passed", hung_after_seconds=300, warms_caches=False)
    return compare(replace(suite, rounds_factor=0.1), title, rounds)


def mpi_rows() -> Iterator[tuple[str, Row]]:
    names = ("Open MPI 4.1", "Open MPI 5", "MPICH 4", "MPICH 5")
    for name, (stack, launcher) in zip(names, OWN_LAUNCHERS.items(), strict=True):
        for ranks in (2, 16):
            floor = [*ALONE, *at_once(ranks, program(f"hello-{stack}"))]
            row = replace(hello(stack, launcher, ranks), floor=floor)
            yield f"{name} hello, {ranks} ranks", row

    own_mpirun = {"mpirun 4.1.6": [str(TOOLS / "openmpi416/bin/mpirun"), *UNBOUND]}
    yield "Open MPI 4.1.6 hello through the gateway, 2 ranks", hello("openmpi416", own_mpirun, 2)
    melt = job(OWN_LAUNCHERS["openmpi4"], 2, "lmp", "-log", "none", "-in", MELT)
    yield "LAMMPS from start to end, 2 ranks", replace(melt, expect="Total wall time")
    spawns = job(OWN_LAUNCHERS["openmpi5"], 1, program("mpi_dynamic-openmpi5"), "rounds", "5")
    yield "Spawn round", replace(spawns, expect="round_ms", figure=printed(r"round_ms (\S+)"))


def pmix_rows() -> Iterator[tuple[str, Row]]:
    wire_up = replace(job(MPIRUNS, 64, program("wire_up")), floor=at_once(64, "/bin/true"))
    yield "Wire-up, 64 ranks", replace(wire_up, expect="ranks 64")
    fences = replace(job(MPIRUNS, 16, program("wire_up"), "1000"), expect="ranks 16", unit="us")
    naps = at_once(16, program("naps"), "1000")
    yield "Fence, 16 ranks", replace(fences, figure=printed(r"fence_us (\S+)"), floor=naps)


BENCHMARKS: dict[str, Benchmark] = {
    **{title: partial(compare, row) for title, row in mpi_rows()},
    "100 Open MPI 5 programs under `ctest -j2`": test_suite,
    **{title: partial(compare, row) for title, row in pmix_rows()},
}
