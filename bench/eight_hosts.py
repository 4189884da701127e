"""What is compared with what on eight hosts."""

from dataclasses import replace

from daemons import (
    HOST_LIST,
    HYDRAS,
    MPIRUN4,
    MPIRUN5,
    MUSTER,
    STAND_IN,
    Daemons,
    Launchers,
    program,
    resident_mebibytes,
)
from measure import Benchmark, compare, printed
from services import launches, lines_into_a_pipe
from site_daemons import start_slurm, start_sshd

WIRE_UP = ["-n", "32", program("wire_up")]


def mpiruns(ssh: str) -> Launchers:
    return {
        "mpirun 4.1": [*MPIRUN4, "--mca", "plm_rsh_agent", ssh, "-H", HOST_LIST],
        "mpirun 5": [*MPIRUN5, "--prtemca", "plm_ssh_agent", ssh, "-H", HOST_LIST],
    }


def hydras(ssh: str, hosts: str) -> Launchers:
    options = ["-launcher", "ssh", "-launcher-exec", ssh, "-hosts", hosts]
    return {name: [*start, *options] for name, start in HYDRAS.items()}


def running_cluster(title: str, rounds: int) -> str:
    with Daemons() as daemons:
        secure, agents = daemons.muster(7000, tls=True)
        muster = {"TLS": secure, "plain": daemons.muster(7001, tls=False)[0]}
        srun = start_slurm(daemons)
        pmix = {"`srun --mpi=pmix`": [*srun, "--mpi", "pmix"]}
        peers = mpiruns(STAND_IN) | {"PRRTE DVM": daemons.prrte()} | pmix

        # PRRTE's ranks hang if a node finishes while they still get from it, so all end in a fence.
        wire_up = replace(launches(muster, peers, [*WIRE_UP, "0"]), expect="ranks 32")
        fences = launches(muster, peers, [*WIRE_UP, "200"])
        fences = replace(fences, expect="ranks 32", figure=printed(r"fence_us (\S+)"), unit="us")
        pmi2 = {"`srun --mpi=pmi2`": [*srun, "--mpi", "pmi2"]}
        rows = {"Wire-up": wire_up, "Fence": fences}
        for name, stack, slurm in (("Open MPI 5", "openmpi5", pmix), ("MPICH 5", "mpich5", pmi2)):
            hello = launches(muster, slurm, ["-n", "32", program(f"hello-{stack}")])
            rows[f"{name} hello"] = replace(hello, expect="ranks 32", rounds_factor=0.4)
        lines = [compare(row, f"{work}, {title}", rounds) for work, row in rows.items()]
        largest = max(map(resident_mebibytes, agents))
    return "\n".join([*lines, f"| Largest idle agent after those jobs | {largest:.1f} MiB | | | |"])


def cold_start(title: str, rounds: int) -> str:
    with Daemons() as daemons:
        ssh = start_sshd(daemons)
        muster = {"Muster": [MUSTER, "run", "--launch-agent", ssh, "-H", HOST_LIST]}
        wire_up = replace(launches(muster, mpiruns(ssh), [*WIRE_UP, "0"]), expect="ranks 32")
        logins = f"for host in 2 3 4 5 6 7 8; do {ssh} n$host true & done; wait"
        return compare(replace(wire_up, floor=["sh", "-c", logins]), title, rounds)


def across_hosts(title: str, rounds: int) -> str:
    with Daemons() as daemons:
        ways = {
            "TLS": daemons.muster(7002, tls=True)[0],
            "plain": daemons.muster(7003, tls=False)[0],
        }
        ways = {name: [*start, "-H", "n2,n3"] for name, start in ways.items()}
        peers = hydras(STAND_IN, "n2,n3")
        one = replace(launches(ways, peers, ["-n", "1", "/bin/true"]), rounds_factor=3)
        # The hosts have one /proc, through which output would take the way of a single host.
        apart = ["unshare", "--pid", "--fork", "--mount-proc"]
        ways = {name: [*apart, *start] for name, start in ways.items()}
        short = compare(one, f"`-n 1 /bin/true` {title}", rounds)
        bulk = lines_into_a_pipe(ways, peers, f"400 MB of lines {title}", rounds)
    return f"{short}\n{bulk}"


BENCHMARKS: dict[str, Benchmark] = {
    "Cold start over ssh, 32 ranks on 8 hosts": cold_start,
    "32 ranks on 8 running hosts": running_cluster,
    "on other hosts": across_hosts,
}
