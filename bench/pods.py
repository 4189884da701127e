"""The time from `muster run` until the last rank is past MPI_Init, on two ready worker pods.

The pods share this machine's monotonic clock, so each rank prints its own reading. The caller is
outside them, with mutual TLS, and reaches the controller through its Service or a port-forward.
"""

import argparse
import base64
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
MUSTER = str(ROOT / "build/bin/muster")

STACKS = {"openmpi4": "Open MPI 4.1", "openmpi5": "Open MPI 5", "mpich5": "MPICH 5"}
# The limit is one that ranks cannot reach, so that throttling is no part of the figures.
WORKERS = (
    "worker.image=app:test,worker.replicas=2,worker.slots=4,"
    "worker.resources.requests.cpu=100m,worker.resources.limits.cpu=4"
)


def output_of(*command: str) -> str:
    return subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=300)


def install(certificates: Path) -> str:
    """Returns the controller's address."""
    output_of("helm", "install", "muster", str(ROOT / "helm/muster"), "--wait", "--set", WORKERS)
    secret = json.loads(output_of("kubectl", "get", "secret", "muster-admin-tls", "-o", "json"))
    for name, content in secret["data"].items():
        (certificates / name).write_bytes(base64.b64decode(content))
    service = json.loads(output_of("kubectl", "get", "service", "muster-controller", "-o", "json"))
    return f"{service['spec']['clusterIP']}:7000"


def milliseconds(command: list[str], ranks: int) -> float:
    start = time.monotonic_ns()
    readings = re.findall(r"past init at (\d+)", output_of(*command))
    if len(readings) != ranks:
        raise RuntimeError(f"{len(readings)} of {ranks} ranks reported: {command}")
    return (max(map(int, readings)) - start) / 1e6


def row(commands: list[list[str]], ranks: int, rounds: int) -> list[str]:
    """The commands take turns. The first round warms caches and is not counted."""
    times = [[milliseconds(command, ranks) for command in commands] for _ in range(rounds + 1)]
    columns = zip(*times[1:], strict=True)
    return [f"{statistics.median(some):.0f} ({min(some):.0f}-{max(some):.0f})" for some in columns]


def print_table(run: list[str], service: str, forwarded: str, rounds: int) -> None:
    ways = [[service], [service, "--probe-transports"], [forwarded]]
    print(
        "| Library | Ranks | Default settings | `--probe-transports` | Default, by port-forward |"
    )
    print("|---|---|---|---|---|")
    for stack, title in STACKS.items():
        for ranks in (2, 8):
            job = ["-N", str(ranks // 2), f"./past_init-{stack}"]
            cells = row([[*run, "--controller", *way, *job] for way in ways], ranks, rounds)
            print(f"| {title} | {ranks} | {' | '.join(cells)} |", flush=True)


def busy_cores() -> float:
    """Over one second. The load average would still show the cluster's start."""

    def idle_seconds() -> float:
        return float(Path("/proc/uptime").read_text().split()[1])

    before = idle_seconds()
    time.sleep(1)
    return max(0, (os.cpu_count() or 1) - (idle_seconds() - before))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as directory:
        # The image has no such directory, so ranks start in its own.
        os.chdir(directory)
        service = install(Path(directory))
        forward = ["kubectl", "port-forward", "muster-controller-0", "7000"]
        with subprocess.Popen(forward, stdout=subprocess.PIPE) as process:
            try:
                assert process.stdout
                process.stdout.readline()  # It says that it is listening.
                before = busy_cores()
                print_table([MUSTER, "run", "--certs", "."], service, "127.0.0.1:7000", rounds)
            finally:
                process.terminate()
    print(f"\nMilliseconds: the median of {rounds}, and the range. Of {os.cpu_count()} cores,")
    print(f"{before:.2f} were busy before the first job and {busy_cores():.2f} after the last.")


if __name__ == "__main__":
    main()
