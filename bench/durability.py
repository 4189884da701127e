"""Restart, failover and a long run. No peer does these, so they are times and not ratios."""

import os
import statistics
import subprocess
import time
from pathlib import Path

from daemons import MUSTER, Daemons, program, resident_mebibytes, wait_until
from measure import Benchmark

SLOTS = 8


class Site(Daemons):
    """Controllers on one state, and one agent, all on loopback and without TLS."""

    def __init__(self, state: str, ports: list[int]) -> None:
        super().__init__()
        self.state = state
        self.environment = os.environ | {
            "MUSTER_CONTROLLER": ",".join(f"127.0.0.1:{port}" for port in ports),
            "MUSTER_INSECURE": "1",
        }
        self.controllers = {port: self.start_controller(port) for port in ports}
        where = ["--listen", "127.0.0.1:0", "--run-dir", f"run{ports[0]}", "--slots", str(SLOTS)]
        controllers = ["--controller", self.environment["MUSTER_CONTROLLER"]]
        self.agent = self.start([MUSTER, "agent", "--insecure", *controllers, *where])
        wait_until(self.runs_a_job)

    def start_controller(self, port: int) -> "subprocess.Popen[bytes]":
        where = ["--listen", f"127.0.0.1:{port}", "--state", self.state]
        return self.start([MUSTER, "controller", "--insecure", *where], log=f"{port}.log")

    def runs_a_job(self) -> bool:
        job = [MUSTER, "run", "-n", "1", "/bin/true"]
        done = subprocess.run(job, env=self.environment, input=b"", capture_output=True)
        return done.returncode == 0

    def run_short_jobs(self, count: int) -> float:
        load = [program("short_jobs"), str(count), str(SLOTS)]
        return float(subprocess.check_output(load, env=self.environment).split()[1])

    def seconds_to_replace(self, port: int, *, restart_at_once: bool) -> float:
        """From SIGKILL of that controller until a new job has run."""
        start = time.perf_counter()
        self.controllers[port].kill()
        self.controllers[port].wait()
        if restart_at_once:
            self.controllers[port] = self.start_controller(port)
        wait_until(self.runs_a_job)
        seconds = time.perf_counter() - start
        if not restart_at_once:
            self.controllers[port] = self.start_controller(port)
        return seconds


def spread(seconds: list[float]) -> str:
    return f"{statistics.median(seconds):.2f} s; slowest {max(seconds):.2f} s"


def restart(title: str, rounds: int) -> str:
    with Site("restart", [7100]) as site:
        site.run_short_jobs(10_000)
        seconds = [site.seconds_to_replace(7100, restart_at_once=True) for _ in range(rounds)]
    return f"| {title} | {spread(seconds)} |"


def start_etcd(daemons: Daemons) -> str:
    members = range(1, 4)
    peers = ",".join(f"m{member}=http://127.0.0.1:238{member}" for member in members)
    for member in members:
        client, peer = (f"http://127.0.0.1:23{side}{member}" for side in "78")
        daemons.start(
            [
                *("etcd", "--name", f"m{member}", "--initial-cluster", peers),
                *("--listen-client-urls", client, "--advertise-client-urls", client),
                *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer),
            ]
        )
    return "etcd://" + ",".join(f"127.0.0.1:237{member}" for member in members)


def failover(title: str, rounds: int) -> str:
    ports = [7101, 7102, 7103]

    def leader() -> int:
        return next(port for port in ports if "leads now" in Path(f"{port}.log").read_text())

    with Daemons() as etcd, Site(start_etcd(etcd), ports) as site:
        rate = site.run_short_jobs(10_000)
        seconds = [site.seconds_to_replace(leader(), restart_at_once=False) for _ in range(rounds)]
    return f"| {title} | {spread(seconds)}; {rate:.0f} jobs a second |"


def soak(title: str, _rounds: int) -> str:
    with Site("soak", [7104]) as site:
        daemons = {"controller": site.controllers[7104].pid, "agent": site.agent.pid}

        def usage() -> dict[str, tuple[float, int]]:
            return {
                name: (resident_mebibytes(pid), len(list(Path(f"/proc/{pid}/fd").iterdir())))
                for name, pid in daemons.items()
            }

        site.run_short_jobs(20_000)
        before = usage()
        rate = site.run_short_jobs(80_000)
        after = usage()
    levels = (
        f"{name} {before[name][0]:.1f} to {after[name][0]:.1f} MiB and "
        f"{before[name][1]} to {after[name][1]} descriptors"
        for name in daemons
    )
    return f"| {title} | none failed, {rate:.0f} a second; {'; '.join(levels)} |"


BENCHMARKS: dict[str, Benchmark] = {
    "Restart with 10,000 stored jobs": restart,
    "Failover on etcd, the same": failover,
    "100,000 short jobs": soak,
}
