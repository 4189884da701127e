"""The chart with real pods: jobs, failures, scaling, and the commands of its notes and manual."""

import json
import re
import shlex
import subprocess
import unittest

from autoscalers import define_scaled_objects, scale_as_keda, serve_external_metrics
from kube import (
    DEADLINE_SECONDS,
    ROOT,
    commands_in,
    commands_of_manual,
    values_of_manual,
    wait_for,
)
from release import VALUES, WORKERS, ReleaseTest

STACKS = ["openmpi4", "openmpi5", "mpich5"]


class JobsTest(ReleaseTest):
    def test_default_values(self) -> None:
        self.sh("helm install muster helm/muster --wait")
        self.assertIn("muster-worker-0: ", self.sh("helm test muster --logs"))
        self.sh("kubectl scale statefulset muster-worker --replicas=0")
        self.wait_for_nodes([])
        self.assertNotEqual(self.attempt("helm test muster").returncode, 0)

    def test_mpi_across_pods_of_an_unchanged_image(self) -> None:
        output = self.sh(commands_of_manual("Set-up"))
        self.assert_allreduce(output[output.index("\nrank ") + 1 :], 8, 4)
        for stack in STACKS:
            with self.subTest(stack):
                self.assert_allreduce(self.muster(f"run -n 4 -N 2 ./allreduce-{stack}"), 4, 2)

        look = "id -u; pwd; echo $PATH $FROM_IMAGE; ls /.muster; grep ' /dev/shm ' /proc/mounts"
        seen = self.muster(f"run -n 1 sh -c {shlex.quote(look)}").split()
        path = "/usr/local/sbin:/usr/bin:/bin"
        self.assertEqual(seen[:7], ["1000", "/app", path, "yes", "libexec", "run", "tmpfs"])
        for name, node in self.nodes().items():
            self.assertEqual(node["address"], self.get(f"pod {name}")["status"]["podIP"] + ":7001")

    def test_commands_of_the_notes(self) -> None:
        self.apply()
        check, run, forward, run_here = commands_in(self.sh("helm get notes muster"))
        self.assertRegex(self.sh(check), r"muster-worker-1 +up")
        self.assertCountEqual(self.sh(run).split(), WORKERS * 4)
        self.background(f"{forward}\nexport -p >exported\nwait", "forward.log")
        wait_for("the port", lambda: "Forwarding from" in self.read("forward.log"))
        self.assertCountEqual(self.sh(f"source exported\n{run_here}").split(), WORKERS * 4)
        self.assert_allreduce(self.sh("source exported; muster run -n 8 ./app"), 8, 4)

    def test_slots_follow_the_worker_and_not_the_sidecar(self) -> None:
        limits = {"small": "500m", "fraction": "1500m", "large": "1000"}
        self.apply(
            "--set worker.slots=0,worker.replicas=1,agent.resources.limits.cpu=1 "
            + " ".join(f"--set pools.{n}.resources.limits.cpu={cpu}" for n, cpu in limits.items())
        )
        nodes = self.nodes()
        cores = nodes["muster-large-0"]["cores"]
        self.assertGreater(cores, 1, "this takes a machine with several cores")
        self.assertEqual(
            {name: node["slots"] for name, node in nodes.items()},
            {"muster-small-0": 1, "muster-fraction-0": 2, "muster-large-0": cores},
        )

    def test_ranks_may_have_another_user_than_their_agent(self) -> None:
        self.sh(f"kubectl label namespace {self.namespace} pod-security.kubernetes.io/enforce-")
        root = "pools.root.podSecurityContext"
        self.apply(
            f"--set worker.replicas=1,{root}.runAsUser=0,{root}.runAsNonRoot=false "
            "--set pools.own.securityContext.runAsUser=2000"
        )
        for pool, user in (("root", "0"), ("own", "2000")):
            self.assertEqual(self.muster(f"run -n 1 --require pool={pool} id -u").strip(), user)
            job = f"run -n 2 --require pool={pool} ./allreduce-mpich5"
            self.assert_allreduce(self.muster(job), 2, 2)

    def test_a_job_gets_the_gpus_of_its_pod_and_not_of_the_machine(self) -> None:
        machine = ROOT / "tests/data/four_gpus.xml"
        self.sh(f"kubectl create configmap machine --from-file={machine}")
        for node in ("node-1", "node-2"):
            capacity = '{"status": {"capacity": {"nvidia.com/gpu": "4"}}}'
            self.sh(f"kubectl patch node {node} --subresource status --patch '{capacity}'")
        agent = {
            "name": "agent",
            "env": [{"name": "HWLOC_XMLFILE", "value": f"/machine/{machine.name}"}],
            "volumeMounts": [{"name": "machine", "mountPath": "/machine"}],
        }
        volume = {"name": "machine", "configMap": {"name": "machine"}}
        values = {
            "worker": {"replicas": 1, "volumes": [volume], "podSpec": {"initContainers": [agent]}},
            "pools": {"cpu": {}, "gpu": {"resources": {"limits": {"nvidia.com/gpu": 2}}}},
        }
        (self.directory / "gpus.yaml").write_text(json.dumps(values))
        self.apply("-f gpus.yaml")
        job = "run -n 2 --gpus-per-rank 1 sh -c 'echo $(hostname) $CUDA_VISIBLE_DEVICES'"
        self.assertCountEqual(self.muster(job).splitlines(), ["muster-gpu-0 0", "muster-gpu-0 1"])

    def test_a_killed_job_leaves_nothing_in_shared_memory(self) -> None:
        self.apply()
        self.muster("run -n 1 sh -c 'echo >/dev/shm/left; kill -9 $$' || true")
        self.assertNotIn("left", self.muster("run -n 1 ls /dev/shm"))

    def test_daemon_set(self) -> None:
        self.apply("--set pools.everywhere.kind=DaemonSet,pools.worker.replicas=1")
        pods = self.get("pods --selector muster/pool=everywhere")["items"]
        self.assertCountEqual([pod["spec"]["nodeName"] for pod in pods], ["node-1", "node-2"])
        self.wait_for_nodes([*(pod["metadata"]["name"] for pod in pods), WORKERS[0]])
        for stack in STACKS:
            job = f"run --require pool=everywhere -N 2 ./allreduce-{stack}"
            self.assert_allreduce(self.muster(job), 4, 2)


class AutoscalingTest(ReleaseTest):
    def install(self, **autoscaling: object) -> None:
        worker = VALUES["worker"] | {"replicas": None, "autoscaling": autoscaling}
        (self.directory / "my-values.yaml").write_text(json.dumps({"worker": worker}))
        self.apply()
        self.reach_controller_from_here()

    def test_from_no_workers_and_back(self) -> None:
        define_scaled_objects(self)
        self.install(kind="KEDA", maxReplicas=3)

        def scale_to(replicas: int) -> None:
            self.assertEqual(scale_as_keda(self, "muster-worker"), replicas)

        scale_to(0)
        self.wait_for_nodes([])
        self.assertIn("only 12 on 3 nodes", self.attempt("muster submit -n 13 ./app").stderr)
        held = self.sh("muster submit --hold -n 12 ./app").strip()
        scale_to(0)

        # The queue outlives its controller, though there is no node for it.
        until = "sh -c 'until [ -e /tmp/stop ]; do sleep 0.1; done'"
        first = self.sh(f"muster submit -n 4 {until}").strip()
        second = self.sh(f"muster submit -n 2 {until}").strip()
        self.kill_container("muster-controller-0", "controller")
        self.assertIn("waits for a pool to grow", self.sh(f"muster ps {second}"))
        scale_to(2)
        self.wait_for_nodes(WORKERS)
        wait_for("both jobs", lambda: self.sh("muster ps").count("running") == 2)

        # The last pod has a job, and so stays, though the first has none.
        (last,) = (job for job in (first, second) if WORKERS[1] in self.sh(f"muster ps {job}"))
        self.sh(f"kubectl exec {WORKERS[0]} -- touch /tmp/stop")
        self.sh(f"muster wait {first if last == second else second}")
        scale_to(2)

        self.sh(f"muster release {held}")
        scale_to(3)
        self.wait_for_nodes([*WORKERS, "muster-worker-2"])
        self.sh(f"kubectl exec {WORKERS[1]} -- touch /tmp/stop; muster wait {last}")
        self.assert_allreduce(self.sh(f"muster attach {held}"), 12, 4)

        # An idle pod goes while another stays busy.
        busy = self.sh(f"muster submit -n 1 {until.replace('stop', 'later')}").strip()
        scale_to(1)
        self.wait_for_nodes(WORKERS[:1])
        self.sh(f"kubectl exec {WORKERS[0]} -- touch /tmp/later; muster wait {busy}")
        scale_to(0)
        self.wait_for_nodes([])

        self.sh("muster submit --array 1-100%5 -n 1 id")
        scale_to(2)
        wait_for("the array", lambda: scale_as_keda(self, "muster-worker") == 0)
        self.wait_for_nodes([])
        unsized = self.sh("muster submit hostname").strip()
        scale_to(1)
        self.assertEqual(self.sh(f"muster attach {unsized}").split(), [WORKERS[0]] * 4)

    def test_a_horizontal_pod_autoscaler_follows_the_queue(self) -> None:
        self.install(kind="HPA", minReplicas=1, maxReplicas=4, idleSeconds=0)
        serve_external_metrics(self, lambda: self.metrics("muster-controller-0"))
        self.assert_allreduce(self.sh("muster run -n 12 ./app"), 12, 4)
        self.wait_for_nodes(WORKERS[:1])
        self.sh("promtool check metrics", self.metrics("muster-controller-0"))


class ChangesTest(ReleaseTest):
    def start_steps(self, stack: str) -> "subprocess.Popen[bytes]":
        """A job with a rank on each worker, attached from this machine."""
        process = self.background(f"muster run -N 1 ./steps-{stack} /tmp/stop", stack)
        self.wait_for_progress(stack)
        return process

    def wait_for_progress(self, stack: str) -> None:
        def steps() -> list[int]:
            return [self.read(stack).count(f"rank {rank} step") for rank in range(2)]

        before = steps()
        wait_for(f"steps of {stack}", lambda: min(steps()) > max(before))

    def finish_steps(self, jobs: dict) -> None:
        self.sh(f"kubectl exec {WORKERS[0]} -- touch /tmp/stop")
        for stack, process in jobs.items():
            self.assertEqual(process.wait(DEADLINE_SECONDS), 0, self.read(stack)[-500:])
            self.assert_every_step_once(self.read(stack), 2)

    def test_jobs_outlive_an_agent_the_controller_and_an_upgrade(self) -> None:
        self.apply()
        self.reach_controller_from_here()
        workers = [self.uid(name) for name in WORKERS]
        jobs = {stack: self.start_steps(stack) for stack in ("openmpi4", "mpich5")}
        detached = self.sh("muster submit -N 1 ./steps-openmpi5 /tmp/stop").strip()
        wait_for("its output", lambda: "rank 1 step" in self.sh(f"muster logs {detached}"))

        def assert_unharmed() -> None:
            for stack in jobs:
                self.wait_for_progress(stack)
            self.wait_for_nodes(WORKERS)

        # The second time, the kubelet backs off before it restarts the container.
        for _ in range(2):
            self.kill_container(WORKERS[1], "agent")
            assert_unharmed()
        self.sh("kubectl delete pod muster-controller-0")
        assert_unharmed()
        controller = self.uid("muster-controller-0")
        self.sh(commands_of_manual("Upgrading"))
        assert_unharmed()
        self.assertNotEqual(self.uid("muster-controller-0"), controller)
        for line in self.sh("kubectl logs muster-controller-0").splitlines():
            self.assertIsInstance(json.loads(line), dict)

        self.finish_steps(jobs)
        self.assert_every_step_once(self.sh(f"muster attach {detached}"), 2)
        self.assertEqual([self.uid(name) for name in WORKERS], workers)
        self.assert_allreduce(self.sh("muster run -n 8 ./app"), 8, 4)

    def test_a_new_pod_joins_and_a_terminating_one_drains(self) -> None:
        self.apply()
        self.reach_controller_from_here()
        self.sh(commands_of_manual("Scaling and failures"))
        self.wait_for_nodes([*WORKERS, "muster-worker-2"])
        self.assert_allreduce(self.sh("muster run -N 1 ./allreduce-openmpi5"), 3, 1)
        self.sh("kubectl scale statefulset muster-worker --replicas=2")
        self.wait_for_nodes(WORKERS)

        jobs = {"openmpi4": self.start_steps("openmpi4")}
        self.apply("--set worker.replicas=1 --force-conflicts --wait=hookOnly")
        wait_for("the drain", lambda: self.nodes()[WORKERS[1]].get("drained"))
        self.wait_for_progress("openmpi4")
        self.assertEqual(self.sh("muster run -n 3 hostname").split(), [WORKERS[0]] * 3)
        self.finish_steps(jobs)
        self.wait_for_nodes(WORKERS[:1])
        self.sh(f"kubectl wait --for=delete pod/{WORKERS[1]} --timeout={DEADLINE_SECONDS}s")

        # The name comes back with a new pod, and is not drained any more.
        self.apply()
        self.assert_allreduce(self.sh("muster run -n 8 ./app"), 8, 4)

        # With no controller to take leave of, they must not sit out their grace.
        self.sh("helm uninstall muster")
        wait_for("the pods to go", lambda: not self.get("pods")["items"])

    def test_a_worker_container_that_dies_fails_its_job_and_comes_back(self) -> None:
        self.apply()
        self.reach_controller_from_here()
        job = self.background("muster run -N 1 sh -c 'echo started; sleep 1000'", "job")
        wait_for("the ranks", lambda: self.read("job").count("started") == 2)
        self.kill_container(WORKERS[1], "worker")
        self.assertEqual(job.wait(DEADLINE_SECONDS), 125)
        self.assertIn(WORKERS[1], self.read("job"))
        self.wait_for_nodes(WORKERS)
        self.assert_allreduce(self.sh("muster run -n 8 ./app"), 8, 4)

    def test_a_job_outlives_the_leader_of_several_controllers(self) -> None:
        address = self.get("node node-1")["status"]["addresses"][0]["address"]
        self.sh(f"""muster certs init etcd-ca
            muster certs issue --ca etcd-ca controller etcd-server --host {address}
            muster certs issue --ca etcd-ca user:muster etcd-client
            kubectl create secret generic etcd-client --from-file=etcd-client""")
        self.background(
            f"""etcd --data-dir etcd --listen-peer-urls http://127.0.0.1:2480 --client-cert-auth \
              --listen-client-urls https://{address}:2479 --trusted-ca-file etcd-server/ca.crt \
              --advertise-client-urls https://{address}:2479 \
              --cert-file etcd-server/tls.crt --key-file etcd-server/tls.key""",
            "etcd.log",
        )
        (self.directory / "etcd.yaml").write_text(values_of_manual()["etcd.yaml"])
        self.apply(f"-f etcd.yaml --set controller.etcd.url=etcd://{address}:2479")
        self.assertIn(WORKERS[1], self.sh("helm test muster --logs"))
        self.reach_controller_from_here()
        jobs = {"mpich5": self.start_steps("mpich5")}

        controllers = {"muster-controller-0", "muster-controller-1"}
        leads = "\nmuster_controller_leading 1\n"
        (leader,) = (name for name in controllers if leads in self.metrics(name))
        (standby,) = controllers - {leader}
        self.sh(f"kubectl delete pod {leader} --wait=false")
        wait_for("the standby to lead", lambda: leads in self.metrics(standby))
        self.wait_for_nodes(WORKERS)
        self.wait_for_progress("mpich5")
        self.finish_steps(jobs)
        self.assert_allreduce(self.sh("muster run -n 8 ./app"), 8, 4)


class OperationsTest(ReleaseTest):
    def test_issuing_revoking_and_renewing(self) -> None:
        with_alice = VALUES | {"agent": {"users": ["admin", "alice"]}}
        (self.directory / "my-values.yaml").write_text(json.dumps(with_alice))
        self.apply()
        self.reach_controller_from_here()
        pods = [self.uid(name) for name in ["muster-controller-0", *WORKERS]]
        as_alice = "muster run --certs alice-certs -n 8 ./app"
        self.sh(commands_of_manual("Certificates"))
        self.assert_allreduce(self.sh(as_alice), 8, 4)

        self.sh("muster certs issue --ca ca user:bob bob-certs")
        self.assertIn("'bob'", self.attempt("muster run --certs bob-certs -n 1 id").stderr)

        self.sh(commands_of_manual("Revoking"))
        wait_for("the revocation", lambda: "revoked" in self.attempt(as_alice).stderr)

        def reloads() -> int:
            return self.sh(f"kubectl logs {WORKERS[0]} --container agent").count("/tls again")

        wait_for("the agent to read the list", reloads)
        self.sh(commands_of_manual("Renewing"))
        wait_for("the agent to read its new certificate", lambda: reloads() > 1)
        self.assertIn("ca.crl", self.get("secret muster-controller-tls")["data"])
        self.assert_allreduce(self.sh("muster run -n 8 ./app"), 8, 4)
        self.assertEqual([self.uid(name) for name in ["muster-controller-0", *WORKERS]], pods)

    def test_secrets_of_ones_own(self) -> None:
        self.sh(commands_of_manual("Your own"))
        self.assertEqual(self.get("secrets --selector app.kubernetes.io/name")["items"], [])
        self.assert_allreduce(self.muster("run -n 8 ./app"), 8, 4)

    def test_backup_restore_and_reinstall(self) -> None:
        self.apply()
        self.muster("publish colour red")
        size = {"requests": {"storage": "1Gi"}}
        claim = {"accessModes": ["ReadWriteOnce"], "resources": size}
        self.create("PersistentVolumeClaim", {"name": "backup"}, spec=claim)
        (self.directory / "backup.yaml").write_text(values_of_manual()["backup.yaml"])
        self.sh(commands_of_manual("Backup"))
        self.wait_for_nodes(WORKERS)
        self.muster("unpublish colour")
        self.muster("publish colour blue")

        self.sh(commands_of_manual("Restoring"))
        self.wait_for_nodes(WORKERS)
        self.assertEqual(self.muster("lookup colour"), "red\n")
        self.assert_allreduce(self.muster("run -n 8 ./app"), 8, 4)

        self.sh("helm uninstall muster")
        wait_for("the pods to go", lambda: not self.get("pods")["items"])
        self.apply()
        self.assertEqual(self.muster("lookup colour"), "blue\n")

    def test_every_query_of_the_dashboard_finds_data(self) -> None:
        self.apply()
        for pod in ["muster-controller-0", *WORKERS]:
            self.sh("promtool check metrics", self.metrics(pod))
        self.start_prometheus()

        dashboard = json.loads(self.get("configmap muster-dashboard")["data"]["muster.json"])
        queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
        self.assertTrue(queries)
        for query in queries:
            text = query.replace("$namespace", self.namespace).replace("$__rate_interval", "10m")

            def has_numbers(text: str = text) -> bool:
                ask = f"promtool query instant http://127.0.0.1:9090 {shlex.quote(text)}"
                if re.search(r"=> \d", self.attempt(ask).stdout):
                    return True
                # A rate needs something to have happened between two scrapes.
                self.muster("run -N 1 ./app")
                return False

            wait_for(text, has_numbers)

    def start_prometheus(self) -> None:
        """It scrapes the pods whose annotations ask for it. Debian's cannot find them itself."""
        notes = {
            p["status"]["podIP"]: p["metadata"]["annotations"] for p in self.get("pods")["items"]
        }
        targets = [
            f"{address}:{note['prometheus.io/port']}"
            for address, note in notes.items()
            if note["prometheus.io/scrape"] == "true"
        ]
        pods = {"targets": targets, "labels": {"namespace": self.namespace}}
        job = {"job_name": "pods", "static_configs": [pods]}
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (self.directory / "prometheus.yml").write_text(json.dumps(settings))
        self.background(
            "prometheus --config.file prometheus.yml --storage.tsdb.path series"
            " --web.listen-address 127.0.0.1:9090",
            "prometheus.log",
        )


if __name__ == "__main__":
    unittest.main()
