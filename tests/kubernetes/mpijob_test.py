"""MPIJobs in real pods on two kubelets, under the operator that the chart installs."""

import json
import os
import re
import subprocess
import unittest
from pathlib import Path

from kube import CHART, ROOT, commands_in, wait_for
from release import ReleaseTest

MANIFESTS = Path(__file__).parent / "manifests"
JOB_NAME = "training.kubeflow.org/job-name"
UNTIL_GO = "until [ -e /dev/shm/go ]; do sleep 0.1; done"


def setUpModule() -> None:
    options = "--namespace muster --create-namespace --wait"
    options += " --set operator.enabled=true,standingPool.enabled=false"
    subprocess.run(["helm", "upgrade", "--install", "muster", CHART, *options.split()], check=True)


def pod_of(job: dict, role: str) -> dict:
    return job["spec"]["mpiReplicaSpecs"][role]["template"]["spec"]


class MpiJobTest(ReleaseTest):
    def remove_pods(self) -> None:
        log = Path(os.environ["MUSTER_TESTBED_DIR"], "logs", f"{self._testMethodName}.log")
        self.attempt(f"""exec &>{log}
            kubectl get mpijobs,pods,events --output wide
            kubectl logs --selector {JOB_NAME} --all-containers --prefix --tail 200""")
        self.sh("kubectl delete mpijobs --all; kubectl delete pods --all --grace-period=1")

    def allow_root(self) -> None:
        self.sh(f"kubectl label namespace {self.namespace} pod-security.kubernetes.io/enforce-")

    def load(self, name: str, script: str = "") -> dict:
        """A manifest, with its workers kept apart. A script replaces the launcher's command."""
        job = json.loads(
            self.sh(f"kubectl create --dry-run=client -o json -f {MANIFESTS}/{name}.yaml")
        )
        roles = ["worker", "launcher"] if job["spec"].get("runLauncherAsWorker") else ["worker"]
        holds_ranks = {"key": "training.kubeflow.org/job-role", "operator": "In", "values": roles}
        for role in roles:
            pod_of(job, role.title())["topologySpreadConstraints"] = [
                {
                    "maxSkew": 1,
                    "topologyKey": "kubernetes.io/hostname",
                    "whenUnsatisfiable": "DoNotSchedule",
                    "labelSelector": {"matchExpressions": [holds_ranks]},
                }
            ]
        job["spec"]["runPolicy"] = {"backoffLimit": 0}
        if script:
            escaped = script.replace("$", "$$")  # The kubelet undoes this.
            pod_of(job, "Launcher")["containers"][0]["command"] = ["sh", "-ec", escaped]
        return job

    def start(self, job: dict) -> None:
        self.name = job["metadata"]["name"]
        self.sh("kubectl apply --filename -", json.dumps(job))

    def outcome(self) -> dict:
        """The condition that ends the job."""

        def last() -> list[dict]:
            conditions = self.get(f"mpijob {self.name}").get("status", {}).get("conditions", [])
            ends = ("Succeeded", "Failed")
            return [
                each for each in conditions if each["type"] in ends and each["status"] == "True"
            ]

        return wait_for("the job's end", last)[0]

    def logs(self) -> str:
        return self.attempt(f"kubectl logs job/{self.name}-launcher").stdout

    def await_logs(self, text: str) -> None:
        wait_for(f"'{text}'", lambda: text in self.logs())

    def in_launcher(self, command: str) -> str:
        return self.sh(f"kubectl exec job/{self.name}-launcher -- {command}")

    def go(self, pod: str) -> None:
        self.sh(f"kubectl exec {pod} -- touch /dev/shm/go")

    def assert_succeeds(self) -> None:
        outcome = self.outcome()
        self.assertEqual(outcome["type"], "Succeeded", f"{outcome}\n{self.logs()}")

    def assert_allreduce_succeeds(self) -> None:
        self.assert_succeeds()
        lines = [line for line in self.logs().splitlines() if line.startswith("rank ")]
        self.assert_allreduce("\n".join(lines), ranks=4, per_node=2)
        pods = self.get("pods")["items"]
        self.assertEqual({pod["spec"]["nodeName"] for pod in pods}, {"node-1", "node-2"})
        for pod in pods:
            statuses = pod["status"]["containerStatuses"] + pod["status"]["initContainerStatuses"]
            self.assertEqual({each["restartCount"] for each in statuses}, {0})

    def assert_described(self, *texts: str) -> None:
        self.assertEqual(self.outcome()["type"], "Failed")
        description = " ".join(self.sh(f"kubectl describe mpijob {self.name}").split())
        for text in texts:
            self.assertIn(text, description)


class ShapesTest(MpiJobTest):
    def run_manifest(self, name: str) -> None:
        self.allow_root()
        self.start(self.load(name))
        self.assert_allreduce_succeeds()

    def test_a_plain_argv_under_the_restricted_profile(self) -> None:
        self.start(self.load("plain"))
        self.assert_allreduce_succeeds()

    def test_the_example_of_the_manual(self) -> None:
        section = (ROOT / "docs/kubernetes.md").read_text().split("```yaml\n# hello.yaml\n")[1]
        manifest, rest = section.split("```", 1)
        (self.directory / "hello.yaml").write_text(manifest.replace("my-app:1.0", "app:test"))
        self.allow_root()
        self.assertEqual(self.sh(commands_in(rest)[0]).count("the sum is 6"), 4)

    def test_workers_keep_their_own_variables_and_a_cleared_environment_does_no_harm(self) -> None:
        job = self.load(
            "plain", "env -i POD=launcher /usr/local/sbin/mpirun /bin/sh -c 'echo $POD'"
        )
        name = {"fieldRef": {"fieldPath": "metadata.name"}}
        pod_of(job, "Worker")["containers"][0]["env"] = [{"name": "POD", "valueFrom": name}]
        self.start(job)
        self.assert_succeeds()
        lines = {line for line in self.logs().splitlines() if not line.startswith("Defaulted")}
        self.assertEqual(lines, {"plain-worker-0", "plain-worker-1"})

    def test_a_shell_as_root(self) -> None:
        self.run_manifest("shell")

    def test_a_script_that_reads_the_host_file(self) -> None:
        self.run_manifest("host-file")

    def test_workers_that_name_sshd_after_their_own_steps(self) -> None:
        self.run_manifest("set-up")

    def test_an_init_container_that_waits_by_ssh_and_steps_that_copy_keys(self) -> None:
        self.run_manifest("ssh-habits")

    def test_a_step_installs_a_package_that_has_sshd(self) -> None:
        job = self.load("shell")
        steps = (
            "/usr/bin/dpkg --force-bad-path --install openssh.deb; ls /installed; /usr/sbin/sshd -D"
        )
        pod_of(job, "Worker")["containers"][0]["command"] = ["sh", "-ec", steps]
        self.allow_root()
        self.start(job)
        self.assert_allreduce_succeeds()

    def test_two_jobs_share_the_hosts_network_and_nothing_else(self) -> None:
        self.allow_root()
        for name in ("first", "second"):
            job = self.load(
                "plain", f"mpirun -n 2 sh -c 'echo {name}'; {UNTIL_GO}; muster ps --all"
            )
            job["metadata"]["name"] = name
            for role in ("Launcher", "Worker"):
                pod_of(job, role)["hostNetwork"] = True
            pod_of(job, "Launcher")["nodeSelector"] = {"kubernetes.io/hostname": "node-1"}
            self.start(job)
            self.await_logs(f"{name}\n{name}\n")
        for self.name, other in (("first", "second"), ("second", "first")):
            self.go(f"job/{self.name}-launcher")
            self.assert_succeeds()
            self.assertEqual(len(re.findall(r"(?m)^ *\d+ ", self.logs())), 1)
            self.assertNotIn(other, self.logs())

    def test_mpich_behind_an_entrypoint(self) -> None:
        self.run_manifest("mpich")

    def test_a_launcher_that_is_a_worker(self) -> None:
        self.run_manifest("launcher-as-worker")

    def test_a_launcher_that_is_a_worker_gets_another_try(self) -> None:
        once = "[ -e /dev/shm/tried ] || { touch /dev/shm/tried; mpirun true; exit 1; }"
        job = self.load("launcher-as-worker", f"{once}; mpirun ./allreduce-openmpi5")
        job["spec"]["runPolicy"] = {"backoffLimit": 2}
        job["spec"]["mpiReplicaSpecs"]["Launcher"]["restartPolicy"] = "OnFailure"
        self.allow_root()
        self.start(job)
        self.assert_succeeds()

    def test_a_job_without_workers_runs_in_its_launcher(self) -> None:
        job = self.load("plain", "mpirun -n 2 sh -c 'echo alone'")
        del job["spec"]["mpiReplicaSpecs"]["Worker"]
        self.start(job)
        self.assert_succeeds()
        self.assertEqual(self.logs().count("alone"), 2)

    def test_open_mpis_own_mpirun(self) -> None:
        self.run_manifest("real-mpirun")

    def test_mpichs_own_mpiexec(self) -> None:
        self.run_manifest("real-hydra")


class FailuresTest(MpiJobTest):
    def test_a_crash_is_described(self) -> None:
        self.start(self.load("plain", "mpirun sh -c '[ $MUSTER_RANK != 3 ] || kill -SEGV $$'"))
        self.assert_described("rank 3 on plain-worker-1 was killed by signal 11")
        self.assertIn("rank 3 on plain-worker-1", self.logs())

    def test_a_launcher_is_tried_again_in_a_new_pod_and_the_output_stays(self) -> None:
        job = self.load("plain", "mpirun ./allreduce-openmpi5; exit 3")
        job["spec"]["runPolicy"] = {"backoffLimit": 1}
        self.start(job)
        self.assert_described("exited with status 3")
        logs = self.sh("kubectl logs --selector job-name=plain-launcher --tail 20")
        self.assertEqual(logs.count("the sum is 6"), 8)

    def test_lack_of_memory_is_described(self) -> None:
        job = self.load("plain", "mpirun sh -c '[ $MUSTER_RANK != 2 ] || exec tail /dev/zero'")
        pod_of(job, "Worker")["containers"][0]["resources"] = {"limits": {"memory": "64Mi"}}
        self.start(job)
        self.assert_described("rank 2 on plain-worker-1", "lack of memory")

    def test_a_worker_that_dies_fails_the_job_by_name(self) -> None:
        job = self.load("plain", "mpirun ./steps-openmpi5 /dev/shm/go")
        job["spec"]["runPolicy"] = {}
        self.start(job)
        self.await_logs("rank 3 step 1")
        self.signal_container("plain-worker-1", "worker")
        self.assert_described("plain-worker-1")
        wait_for("the launcher's stop", lambda: self.get("job plain-launcher")["spec"]["suspend"])
        self.assertIn("rank 3 step 1", self.logs())

    def test_an_eviction_is_described(self) -> None:
        self.start(self.load("plain", "mpirun ./steps-openmpi5 /dev/shm/go"))
        self.await_logs("rank 3 step 1")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction"}
        eviction |= {
            "metadata": {"name": "plain-worker-1"},
            "deleteOptions": {"gracePeriodSeconds": 2},
        }
        path = f"/api/v1/namespaces/{self.namespace}/pods/plain-worker-1/eviction"
        self.sh(f"kubectl create --raw {path} --filename -", json.dumps(eviction))
        self.assert_described("pod plain-worker-1 was removed (EvictionByEvictionAPI)")

    def test_at_the_deadline_the_ranks_end_and_the_log_stays(self) -> None:
        job = self.load("plain", "mpirun sh -c 'echo up; exec sleep 999'; echo never")
        job["spec"]["runPolicy"] = {}
        pod_of(job, "Launcher")["terminationGracePeriodSeconds"] = 2
        self.start(job)
        self.await_logs("up")
        job["spec"]["runPolicy"] = {"activeDeadlineSeconds": 1}
        self.start(job)
        self.assertEqual(self.outcome()["reason"], "DeadlineExceeded")
        wait_for("the launcher's stop", lambda: self.get("job plain-launcher")["spec"]["suspend"])
        sleeps = "kubectl exec plain-worker-1 -- sh -c 'cat /proc/*/comm' | grep -x sleep"
        wait_for("the ranks' end", lambda: not self.attempt(sleeps).stdout)
        self.assertEqual(self.logs().count("up\n"), 4)

    def test_why_explains_a_job_that_hangs(self) -> None:
        rank = "echo up; [ $MUSTER_RANK != 3 ] || sleep 1000; exec ./allreduce-openmpi5"
        self.start(self.load("plain", f"mpirun sh -c '{rank}'"))
        self.await_logs("up")
        wait_for("the late rank", lambda: "plain-worker-1" in self.in_launcher("muster why 1"))

    def await_answer(self, command: str, pattern: str) -> None:
        def ask() -> str:
            return self.attempt(f"kubectl exec job/{self.name}-launcher -- {command} 2>&1").stdout

        try:
            wait_for(pattern, lambda: re.search(pattern, ask()))
        except TimeoutError:
            self.assertRegex(ask(), pattern)

    def assert_explains_troubles(self, stack: str) -> None:
        others = r"ranks 0-2 wait in MPI_Allreduce at troubles\.c:\d+\n"
        explanations = {
            "deadlock": r"ranks 0-3 wait in MPI_Recv at troubles\.c:\d+",
            "skip": others + "rank 3 waits in MPI_Finalize at troubles",
            "straggle": others + "rank 3 is in Compute at troubles",
            "leak": "rank 3 on plain-worker-1 has far more memory than the others",
            "segv": r"rank 3 on plain-worker-1 was killed .*\n  in Crash at troubles",
        }
        script = f"for kind in {' '.join(explanations)}; do echo $kind; "
        script += f"mpirun -n 4 ./troubles-{stack} $kind 3 || :; done; sleep 999"
        self.start(self.load("plain", script))
        self.await_logs("deadlock")
        self.await_answer("muster stacks", "MPI_Recv")
        for job, pattern in enumerate(explanations.values(), start=1):
            self.await_answer(f"muster why {job}", pattern)
            self.in_launcher(f"muster kill {job}")

    def test_the_usual_troubles_of_open_mpi_are_explained(self) -> None:
        self.assert_explains_troubles("openmpi5")

    def test_the_usual_troubles_of_mpich_are_explained(self) -> None:
        self.assert_explains_troubles("mpich5")


class ChangesTest(MpiJobTest):
    def test_a_job_outlives_the_operator_an_agent_and_its_controller(self) -> None:
        self.start(self.load("plain", "mpirun ./steps-openmpi5 /dev/shm/go; mpirun sh -c exit"))
        self.await_logs("rank 3 step 1")
        self.sh("kubectl --namespace muster delete pods --all --grace-period=1")
        self.kill_container("plain-worker-1", "muster-agent")
        (launcher,) = self.get("pods --selector job-name")["items"]
        self.kill_container(launcher["metadata"]["name"], "muster-controller")
        self.go("plain-worker-0")
        self.assert_succeeds()
        self.assert_every_step_once(self.logs(), ranks=4)

    def test_a_running_job_is_suspended_and_starts_anew(self) -> None:
        job = self.load("plain", "mpirun ./steps-openmpi5 /dev/shm/go")
        for suspend in (False, True, False):
            job["spec"]["runPolicy"]["suspend"] = suspend
            self.start(job)
            if suspend:
                wait_for("the end of the pods", lambda: not self.get("pods")["items"])
            else:
                self.await_logs("rank 3 step 1")
        self.go("plain-worker-0")
        self.assert_succeeds()
        self.assert_every_step_once(self.logs(), ranks=4)

    def start_with_gate(self, role: str) -> None:
        job = self.load("plain")
        pod_of(job, role)["schedulingGates"] = [{"name": "example.com/later"}]
        self.start(job)

    def open_gates(self) -> None:
        patch = '{"spec": {"schedulingGates": null}}'
        self.sh(f"kubectl patch $(kubectl get pods --output name) --patch '{patch}'")

    def test_workers_may_start_after_the_launcher(self) -> None:
        self.start_with_gate("Worker")
        self.await_logs("waiting for 2 of 2 workers: plain-worker-0, plain-worker-1")
        self.open_gates()
        self.assert_allreduce_succeeds()

    def test_workers_may_start_before_the_launcher(self) -> None:
        self.start_with_gate("Launcher")
        ready = "kubectl wait --for=condition=Ready pod/plain-worker-0 pod/plain-worker-1"
        wait_for("the workers", lambda: self.attempt(ready).returncode == 0)
        self.open_gates()
        self.assert_allreduce_succeeds()

    def test_a_spawn_uses_a_worker_that_was_added(self) -> None:
        rank = f"echo up; {UNTIL_GO}; exec ./mpi_dynamic-openmpi5 merge"
        job = self.load("plain", f"mpirun sh -c '{rank}'")
        job["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] = 1
        self.start(job)
        self.await_logs("up")
        job["spec"]["mpiReplicaSpecs"]["Worker"]["replicas"] = 2
        self.start(job)
        wait_for("the new worker", lambda: "plain-worker-1" in self.in_launcher("muster nodes"))
        self.go("plain-worker-0")
        self.assert_succeeds()
        self.assertIn("merged 4", self.logs())


if __name__ == "__main__":
    unittest.main()
