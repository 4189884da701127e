"""What is compared with what on eight hosts."""

from daemons import HOST_LIST, MPIRUN4, MPIRUN5, STAND_IN, Daemons, program, resident_mebibytes
from measure import Benchmark, Row, compare, printed


def wire_up_and_fence(title: str, rounds: int) -> str:
    with Daemons() as daemons:
        secure, agents = daemons.muster(7000, tls=True)
        muster = {"plain": daemons.muster(7001, tls=False)[0], "TLS": secure}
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
        wire_up = compare(Row(*with_job("0")), f"Wire-up, {title}", rounds)
        fences = Row(*with_job("200"), figure=printed(r"fence_us (\S+)"), unit="us")
        fence = compare(fences, f"Empty fence, {title}", rounds)
        largest = max(map(resident_mebibytes, agents))
    memory = f"| Largest idle agent after those jobs, resident | TLS {largest:.1f} MiB | | |"
    return f"{wire_up}\n{fence}\n{memory}"


BENCHMARKS: dict[str, Benchmark] = {"32 ranks on 8 hosts": wire_up_and_fence}
