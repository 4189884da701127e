"""What is compared with what. bench/run starts this on the first of eight hosts."""

import argparse
import contextlib
import os
import subprocess
import tempfile
from collections.abc import Iterator

import durability
from daemons import HOST_LIST, MUSTER, STAND_IN, TOOLS, Daemons, program, resident_mebibytes
from measure import Row, compare, printed

UNBOUND = ["--allow-run-as-root", "--bind-to", "none", "--oversubscribe"]
MPIRUN4 = ["mpirun.openmpi", *UNBOUND]
MPIRUN5 = [str(TOOLS / "openmpi5/bin/mpirun"), *UNBOUND]
HYDRA = {"mpich4": "mpiexec.hydra", "mpich5": str(TOOLS / "mpich5/bin/mpiexec")}
NO_PROBING = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "^ofi", "UCX_MEM_EVENTS": "n"}


def one_host_rows() -> Iterator[Row]:
    def row(
        title: str, peers: dict[str, list[str]], job: list[str]
    ) -> tuple[str, dict[str, list[str]], dict[str, list[str]]]:
        launchers = {name: [*launcher, *job] for name, launcher in peers.items()}
        return title, {"Muster": [MUSTER, "run", *job]}, launchers

    hydras = {"Hydra 4": [HYDRA["mpich4"]], "Hydra 5": [HYDRA["mpich5"]]}
    mpiruns = {"mpirun 4.1": MPIRUN4, "mpirun 5": MPIRUN5}
    yield Row(*row("`-n 1 /bin/true`", hydras, ["-n", "1", "/bin/true"]), rounds_factor=20)
    yield Row(*row("`-n 64 /bin/true`", hydras, ["-n", "64", "/bin/true"]), rounds_factor=3)
    yield Row(*row("Wire-up, 64 ranks", mpiruns, ["-n", "64", program("wire_up")]), "ranks 64")

    stacks = zip(
        ("openmpi4", "openmpi5", "mpich4", "mpich5"), (mpiruns | hydras).items(), strict=True
    )
    for stack, (name, launcher) in stacks:
        job = ["-n", "2", program(f"hello-{stack}")]
        title = f"MPI hello, 2 ranks, {stack}"
        if stack.startswith("openmpi"):
            yield Row(*row(f"{title}, no probing", {name: launcher}, job), "ranks 2", NO_PROBING)
        yield Row(*row(f"{title}, defaults", {name: launcher}, job), "ranks 2")

    own_mpirun = {"mpirun 4.1.6": [str(TOOLS / "openmpi416/bin/mpirun"), *UNBOUND]}
    job = ["-n", "2", program("hello-openmpi416")]
    yield Row(*row("MPI hello, 2 ranks, through the gateway", own_mpirun, job), "ranks 2")

    job = ["-n", "1", program("mpi_dynamic-openmpi5"), "rounds", "20"]
    spawning = NO_PROBING | {"OMPI_MCA_btl": "self,sm,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    yield Row(
        *row("Spawn round, openmpi5", {"mpirun 5": MPIRUN5}, job),
        "round_ms",
        spawning,
        printed(r"round_ms (\S+)"),
    )
    job = ["-n", "2", program("local_get"), "--benchmark_format=json", "--benchmark_min_time=0.2"]
    yield Row(
        *row("Get of data on the node", mpiruns, job),
        "real_time",
        figure=printed(r'"real_time": ([0-9.e+]+)'),
        unit="ns",
        rounds_factor=0.3,
    )


def compare_lookups(rounds: int) -> None:
    """A service with a million names, beside one with a thousand."""
    with contextlib.ExitStack() as services:
        commands = {}
        for names in ("1000000", "1000"):
            there = ["env", f"MUSTER_HOME=names{names}"]
            subprocess.run([*there, MUSTER, "up"], check=True)
            services.callback(subprocess.call, [*there, MUSTER, "down"])
            commands[names] = [*there, program("lookups"), names]
            subprocess.run(commands[names], check=True, capture_output=True)
        row = Row(
            "Lookups",
            {"a million names": commands["1000000"]},
            {"a thousand names": commands["1000"]},
            figure=printed(r"lookups_per_second (\S+)"),
            unit="a second",
            rounds_factor=0.3,
        )
        print(compare(row, rounds), flush=True)


def compare_on_eight_hosts(rounds: int) -> None:
    with Daemons() as daemons:
        secure, agents = daemons.muster(7000, tls=True)
        muster = {"TLS": secure, "plain": daemons.muster(7001, tls=False)[0]}
        peers = {
            "mpirun 4.1": [*MPIRUN4, "--mca", "plm_rsh_agent", STAND_IN, "-H", HOST_LIST],
            "mpirun 5": [*MPIRUN5, "--prtemca", "plm_ssh_agent", STAND_IN, "-H", HOST_LIST],
            "PRRTE DVM": daemons.prrte(),
        }

        def with_job(*job: str) -> tuple[dict[str, list[str]], dict[str, list[str]], str]:
            words = ["-n", "32", program("wire_up"), *job]
            ours, theirs = (
                {name: [*start, *words] for name, start in side.items()} for side in (muster, peers)
            )
            return ours, theirs, "ranks 32"

        # PRRTE's ranks hang if a node finishes while they still get from it, so all end in a fence.
        print(compare(Row("Wire-up, 32 ranks on 8 hosts", *with_job("0")), rounds), flush=True)
        fence = Row(
            "Empty fence, the same", *with_job("200"), figure=printed(r"fence_us (\S+)"), unit="us"
        )
        print(compare(fence, rounds))
        largest = max(map(resident_mebibytes, agents))
        print(f"| Largest idle agent after those jobs, resident | TLS {largest:.1f} MiB | | |")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run")
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("words", nargs="*", default=[""])
    arguments = parser.parse_args()

    def wanted(title: str) -> bool:
        return any(word in title for word in arguments.words)

    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        os.environ.update(MUSTER_HOME=scratch, MUSTER_CONTROLLER="", TMPDIR=scratch)
        print("| Work | Muster | Peers | Ratio to the fastest peer |\n|---|---|---|---|")
        for row in one_host_rows():
            if wanted(row.title):
                print(compare(row, arguments.rounds), flush=True)
        if wanted("Lookups"):
            compare_lookups(arguments.rounds)
        if wanted("8 hosts"):
            compare_on_eight_hosts(arguments.rounds)
        for title, measure in durability.ROWS.items():
            if wanted(title):
                print(f"| {title} | {measure(arguments.rounds)} | | |", flush=True)


if __name__ == "__main__":
    main()
