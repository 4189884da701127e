"""Runs generated command lines under another launcher and under Muster, and compares the ranks.

    dialects.py DIALECT SEED COUNT MUSTER LAUNCHER PROGRAM PRELOAD [LINE...]

It runs in a test bed of three hosts, in an empty directory. PROGRAM is whereabouts.c, built with
the launcher's MPI, and PRELOAD is many_cpus.c. Lines that the launcher refuses are not counted.
"""

import json
import os
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path

Outcome = subprocess.CompletedProcess[list[str]]

TOPOLOGY = "package:2 [numa] l3:2 l2:4 l1:1 core:1 pu:2"
FILES = {
    "bare": "n1\nn2\n",
    "repeated": "n1\nn2\nn1\nn1\n",
    "slots": "n1 slots=6\nn2 slots=4\nn3 slots=6\n",
    "idle": "n1 slots=0\nn2 slots=2\n",
    "counts": "n1:3\nn2:2\nn3\n",
    "ranks": "rank 0=n2 slot=1:0-2\nrank 1=n1 slot=3\nrank 2=n2 slot=0,1\n",
    "ssh": '#!/bin/sh\nwhile [ "${1#-}" != "$1" ]; do shift; done\n'
    'host=$1; shift\nexec on-host "$host" sh -c "$*"\n',
}
OBJECTS = ["socket", "numa", "l3cache", "l2cache", "core"]
# Each tells the launcher how to reach the hosts.
OWN_OPTIONS = {
    "openmpi4": "--allow-run-as-root --mca plm_rsh_agent {ssh} --mca plm_rsh_no_tree_spawn 1",
    "openmpi5": "--allow-run-as-root --prtemca plm_ssh_agent {ssh} "
    "--prtemca plm_ssh_no_tree_spawn 1",
    "hydra": "-launcher ssh -launcher-exec {ssh}",
}


def programs(dice: random.Random, counts: list[int]) -> str:
    """One program, or two."""
    return " : ".join(f"-n {dice.choice(counts)} ./a" for _ in range(dice.choice([1, 1, 2])))


def hydra_line(dice: random.Random) -> str:
    def unit() -> str:
        return dice.choice([*OBJECTS, "hwthread", "core:2", "core:4", "hwthread:4", "l3cache:2"])

    hosts = ["-hosts n1,n2", "-host n1:2,n2:3", "-machinefile bare", "-hostfile counts"]
    hosts += ["-f counts", "-hosts n1", ""]
    binding = ["", f"-bind-to {unit()}", f"-bind-to {unit()}", f"-map-by {unit()}", "-bind-to rr"]
    binding += [f"-bind-to {unit()} -map-by {unit()}"] * 3 + ["-bind-to user:0+2,5,9+10"]
    # Hydra binds the ranks of a host's second entry to the CPUs of its first.
    if dice.random() < 0.15:
        hosts, binding = ["-f repeated", "-hosts n1:4,n2:4,n1:2"], [""]
    per_host = ["", "", f"-ppn {dice.randint(1, 5)}"]
    ranks = ["./a"] + [programs(dice, [1, 2, 3, 5, 8, 18])] * 7
    return " ".join(dice.choice(part) for part in (hosts, per_host, binding, ranks))


def open_mpi_line(dice: random.Random, version: int) -> str:
    hosts = ["-H n1:4,n2:12", "--hostfile slots", "--machinefile bare", "-H n1:16", "-H n1:8,n2:8"]
    level = dice.choice(OBJECTS)
    wide = dice.choice(["socket", "numa", "l3cache"])
    count = dice.randint(1, 3)
    mappings = ["", "--map-by slot", "--map-by node", f"--map-by {level}", f"--map-by {wide}"]
    mappings += [f"--map-by {wide}:span", f"--map-by ppr:{count}:{wide}", f"-N {count + 1}"]
    mappings += [f"--npersocket {count}", "--bynode", f"--map-by ppr:{count}:node"]
    rankings = ["slot", "node", "fill", "span"]
    if version == 4:
        mappings += [f"-npernode {count + 1} -map-by {dice.choice(['slot', 'socket'])}"]
        rankings = ["slot", "node", "core", "socket", "socket:span", "socket:fill", "l3cache"]
    # Where nothing asks for binding, Muster leaves ranks unbound and Open MPI does not.
    binding = f"--bind-to {dice.choice([*OBJECTS, 'core', 'core', 'none'])}"
    widths = [f"--map-by {by}:pe={count + 1}" for by in (wide, "slot", "node", f"ppr:1:{wide}")]
    policies = [f"{dice.choice(mappings)} {binding}"] * 6 + [f"--map-by {level}"]
    policies += [dice.choice(widths), f"--cpus-per-rank {count + 1}"]
    ranking = ["", "", f"--rank-by {dice.choice(rankings)}"]
    options = " ".join(dice.choice(part) for part in (hosts, policies, ranking))
    ranks = programs(dice, [1, 2, 3, 4, 5, 7, 9])
    # Open MPI 4 gives a host its share of a span even if that is more than its slots.
    if version == 4 and ":span --" in options:
        options = re.sub(r"-H \S+|--hostfile slots", "-H n1:16,n2:16", options)
    # Open MPI does not keep to a count for each object when there are more ranks, or programs.
    if re.search("ppr|npersocket|-N", options):
        ranks = ranks.split(" : ")[0]
    elif "npernode" in options:
        ranks = f"-n {count + 1} ./a"
    return f"{options} {dice.choice(['./a'] + [ranks] * 7)}"


def run(launcher: str, line: str, preload: str) -> Outcome:
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as scratch:
        settings = {"HWLOC_SYNTHETIC": TOPOLOGY, "HWLOC_THISSYSTEM": "1", "LD_PRELOAD": preload}
        settings |= {"MASKS": scratch, "TMPDIR": scratch}
        command = ["timeout", "-s", "KILL", "10", *launcher.split(), *line.split()]
        # Not a pipe, which the daemons of a launcher that was killed would hold open.
        with tempfile.TemporaryFile("w+") as output:
            status = subprocess.call(
                command,
                env=os.environ | settings,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
            output.seek(0)
            return subprocess.CompletedProcess(command, status, output.read().splitlines())


def by_rank(lines: Iterable[str]) -> list[str]:
    return sorted(lines, key=lambda line: int(line.split()[1]))


def printed_ranks(outcome: Outcome) -> list[str]:
    """What the ranks have printed, or nothing if their launcher has failed."""
    return (
        []
        if outcome.returncode
        else by_rank(line for line in outcome.stdout if line.startswith("rank "))
    )


def planned_ranks(outcome: Outcome) -> list[str]:
    """Muster's plan in the same words. Its keeper is static, so the preload cannot deceive it."""
    if outcome.returncode:
        return outcome.stdout
    lines = []
    for node in map(json.loads, outcome.stdout):
        for rank in node["ranks"]:
            ends = [
                [int(end) for end in part.split("-")]
                for part in (rank["os_cpus"] or "0-31").split(",")
            ]
            mask = "".join(".B"[any(e[0] <= cpu <= e[-1] for e in ends)] for cpu in range(32))
            lines.append(f"rank {rank['rank']} {node['node']} {mask}")
    return by_rank(lines)


def main(words: list[str]) -> bool:
    dialect, seed, count, muster, launcher, program, preload, *given = words
    for name, text in FILES.items():
        Path(name).write_text(text)
    Path("ssh").chmod(0o755)
    Path("a").symlink_to(program)
    Path("mpiexec").symlink_to(muster)
    ssh = Path("ssh").resolve()
    dice = random.Random(int(seed))
    lines = list(given)
    compared = different = 0
    while lines or compared < int(count) + len(given):
        if not lines:
            lines = [
                hydra_line(dice) if dialect == "hydra" else open_mpi_line(dice, int(dialect[-1]))
            ]
        line = lines.pop(0)
        # A peer fails now and then for no fault of the line's.
        for _ in range(3 if line in given else 1):
            theirs = printed_ranks(
                run(f"{launcher} {OWN_OPTIONS[dialect].format(ssh=ssh)}", line, preload)
            )
            if theirs:
                break
        if not theirs and line not in given:
            continue
        compared += 1
        ours = planned_ranks(
            run(f"./mpiexec --launch-agent {ssh} --probe-hosts --json", line, preload)
        )
        if ours != theirs:
            different += 1
            print(" ".join(line.split()))
            for index in range(max(len(ours), len(theirs))):
                print(" ", *theirs[index : index + 1], "|", *ours[index : index + 1])
    print(f"{different} of {compared} lines differ")
    return different > 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
