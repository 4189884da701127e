"""The operator, with the chart's arguments and rights, against an API server with no node.

The tests play the kubelet and the Job controller.
"""

import base64
import copy
import functools
import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import kube
from api import Api, setting
from kube import CHART, ROOT, NamespaceTest

# A look costs little here, and there are many waits.
wait_for = functools.partial(kube.wait_for, interval=0.03)

HOME = Api("muster")
INSTALL = f"""helm upgrade --install muster {CHART} --namespace muster --create-namespace \
    --set operator.enabled=true,standingPool.enabled=false"""
LABEL = "training.kubeflow.org/"
CAUSE = "rank 1 on pi-worker-1 was killed by SIGKILL"

TEMPLATE: dict = {
    "spec": {
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [
            {
                "name": "main",
                "image": "app",
                "resources": {"requests": {"cpu": "250m"}, "limits": {"cpu": 1, "memory": "1Gi"}},
                "securityContext": {
                    "runAsUser": 1000,
                    "allowPrivilegeEscalation": False,
                    "capabilities": {"drop": ["ALL"]},
                },
            }
        ],
    }
}


def setUpModule() -> None:
    subprocess.run(INSTALL, shell=True, check=True, stdout=subprocess.DEVNULL)
    wait_for("the definition of MPIJob", lambda: HOME.get("mpijobs"))


def template(container: dict | None = None, **fields: object) -> dict:
    made = copy.deepcopy(TEMPLATE)
    made["spec"]["containers"][0] |= container or {}
    made["spec"] |= fields
    return made


def named(items: list[dict]) -> dict[str, dict]:
    return {item["name"]: item for item in items}


def variables(spec: dict) -> dict[str, str]:
    return {each["name"]: each.get("value", "") for each in spec["containers"][0]["env"]}


def ended(status: int, **details: str) -> dict:
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    return {"terminated": {"exitCode": status, "finishedAt": now, **details}}


class OperatorCase(NamespaceTest):
    """The means to run operators, and to take one job, named pi, through its life."""

    def setUp(self) -> None:
        super().setUp()
        self.api = Api(self.namespace)
        self.account = self.directory / "account"
        self.account.mkdir()
        shutil.copy(setting("certificate-authority"), self.account / "ca.crt")
        (self.account / "namespace").write_text("muster")
        self.give_token("muster-operator")
        self.log = Path(os.environ["MUSTER_TESTBED_DIR"], "logs", f"{self._testMethodName}.log")
        self.addCleanup(lambda: self.api.call("DELETE", "mpijobs"))

    def give_token(self, account: str) -> None:
        token = HOME.call("POST", f"serviceaccounts/{account}/token", {})["status"]["token"]
        with tempfile.NamedTemporaryFile("w", dir=self.account, delete=False) as file:
            file.write(token)
        Path(file.name).replace(self.account / "token")

    def start(self, *options: str, pod: str = "first") -> "subprocess.Popen[bytes]":
        spec = HOME.get("deployments/muster-operator")["spec"]["template"]["spec"]
        words = [word.replace("$(POD_NAME)", pod) for word in spec["containers"][0]["args"]]
        words = [word for word in words if not word.startswith("--metrics")]
        words += [f"--server={setting('server')}", f"--service-account={self.account}", *options]
        with self.log.open("a") as log:
            process = subprocess.Popen([ROOT / "build/bin/muster", *words], stderr=log)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process

    def submit(
        self, launcher: dict | None = None, worker: dict | None = None, **spec: object
    ) -> None:
        replicas = {
            "Launcher": {"template": launcher or template({"command": ["mpirun", "pi"]})},
            "Worker": {"replicas": 2, "template": worker or template()},
        }
        job = {"apiVersion": "kubeflow.org/v2beta1", "kind": "MPIJob", "metadata": {"name": "pi"}}
        self.api.call("POST", "mpijobs", job | {"spec": {"mpiReplicaSpecs": replicas} | spec})

    def change(self, **spec: object) -> None:
        self.api.patch("mpijobs/pi", spec=spec)

    def status(self) -> dict:
        return self.api.get("mpijobs/pi").get("status", {})

    def condition(self, kind: str, value: str = "True") -> dict:
        def find() -> list[dict]:
            conditions = self.status().get("conditions", [])
            return [each for each in conditions if (each["type"], each["status"]) == (kind, value)]

        return wait_for(f"{kind} to be {value}", find)[0]

    def event(self, reason: str) -> str:
        def find() -> list[str]:
            return [e["message"] for e in self.api.all("events").values() if e["reason"] == reason]

        return wait_for(f"the event {reason}", find)[0]

    def made(self, path: str) -> dict:
        return wait_for(path, lambda: self.api.get(path))

    def spec_of(self, path: str) -> dict:
        return self.made(path)["spec"]

    def gone(self, path: str) -> None:
        wait_for(f"the end of {path}", lambda: not self.api.get(path))

    def wait_for_active(self, launchers: int, workers: int) -> None:
        def counts() -> list[int]:
            replicas = self.status().get("replicaStatuses", {})
            return [replicas.get(kind, {}).get("active", 0) for kind in ("Launcher", "Worker")]

        wait_for(f"{launchers} and {workers} active", lambda: counts() == [launchers, workers])

    def set_pod(self, name: str, phase: str, ready: bool = False, **container: dict) -> None:
        self.made(f"pods/pi-{name}")
        main = {"name": "main", "image": "app", "state": {"running": {}}, "lastState": {}}
        status = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [main | container],
        }
        self.api.patch(f"pods/pi-{name}/status", status=status)

    def make_launcher_pod(self) -> dict:
        job = self.made("jobs/pi-launcher")
        pod = job["spec"]["template"]
        owner = {"apiVersion": "batch/v1", "kind": "Job", "name": "pi-launcher"}
        owner["uid"] = job["metadata"]["uid"]
        pod["metadata"] |= {"name": "pi-launcher-x", "ownerReferences": [owner]}
        return self.api.call("POST", "pods", pod)

    def run_pods(self) -> None:
        self.make_launcher_pod()
        for name in ("launcher-x", "worker-0", "worker-1"):
            self.set_pod(name, "Running", ready=True)
        self.condition("Running")

    def end_launcher(self, failure: str = "") -> None:
        now = ended(0)["terminated"]["finishedAt"]
        kinds = ("FailureTarget", "Failed") if failure else ("SuccessCriteriaMet", "Complete")
        conditions = [{"type": kind, "status": "True", "reason": failure} for kind in kinds]
        status = {"startTime": now, "completionTime": None if failure else now}
        self.api.patch("jobs/pi-launcher/status", status=status | {"conditions": conditions})

    def uids(self) -> dict[str, str]:
        kinds = ("pods", "jobs", "secrets", "services", "configmaps")
        return {
            f"{kind}/{name}": each["metadata"]["uid"]
            for kind in kinds
            for name, each in self.api.all(kind).items()
        }


class JobTest(OperatorCase):
    def setUp(self) -> None:
        super().setUp()
        self.start()

    def tearDown(self) -> None:
        self.assertNotRegex(self.log.read_text(), "is forbidden: User|json.exception")

    def test_a_job_from_start_to_success(self) -> None:
        self.submit(slotsPerWorker=4, runPolicy={"cleanPodPolicy": "Running", "backoffLimit": 2})
        self.run_pods()
        self.wait_for_active(1, 2)
        hosts = [f"pi-worker-{index}.pi.{self.namespace}.svc" for index in (0, 1)]
        config = self.api.get("configmaps/pi-config")["data"]
        self.assertEqual(config["hostfile"].splitlines(), [f"{host} slots=4" for host in hosts])
        self.assertEqual(self.sh("sh", config["discover_hosts.sh"]).split(), hosts)

        launcher = self.api.get("jobs/pi-launcher")["spec"]
        self.assertEqual(launcher["backoffLimit"], 2)
        spec = launcher["template"]["spec"]
        self.assertEqual(spec["containers"][0]["command"][1:], ["mpirun", "pi"])
        self.assertEqual(variables(spec)["NVIDIA_VISIBLE_DEVICES"], "")
        worker = self.api.get("pods/pi-worker-1")
        labels = {"job-name": "pi", "job-role": "worker", "replica-index": "1"}
        for key, value in (labels | {"operator-name": "mpi-operator"}).items():
            self.assertEqual(worker["metadata"]["labels"][LABEL + key], value)
        address = self.api.get("services/pi-muster")["spec"]["clusterIP"]
        self.assertEqual(variables(worker["spec"])["MUSTER_CONTROLLER"], f"{address}:27710")
        uid = self.api.get("mpijobs/pi")["metadata"]["uid"]
        for path in self.uids().keys() - {"pods/pi-launcher-x"}:
            self.assertEqual(self.api.get(path)["metadata"]["ownerReferences"][0]["uid"], uid)

        self.set_pod("worker-0", "Succeeded", state=ended(0))
        self.set_pod("launcher-x", "Succeeded", state=ended(0))
        self.wait_for_active(0, 1)
        self.end_launcher()
        self.condition("Succeeded")
        self.condition("Running", "False")
        self.gone("services/pi-muster")
        self.wait_for_active(0, 0)
        self.assertEqual(set(self.api.all("pods")), {"pi-launcher-x", "pi-worker-0"})
        self.assertRegex(self.sh("kubectl get mpijobs"), r"pi +Succeeded +2")
        self.assertLessEqual({"startTime", "completionTime"}, set(self.status()))

    def test_a_new_job_of_the_same_name_shares_nothing(self) -> None:
        self.submit()
        self.made("pods/pi-worker-1")
        old = self.uids()
        (secret,) = self.api.all("secrets").values()
        self.assertNotIn("ca.key", secret["data"])
        certificate = base64.b64decode(secret["data"]["admin.crt"]).decode()
        self.assertIn("admin:mpi", self.sh("openssl x509 -noout -subject", certificate))
        self.api.call("DELETE", "mpijobs/pi")
        self.submit()
        self.assertIn("already exists", self.event("RequestFailed"))
        for path in old:
            self.api.call("DELETE", f"{path}?propagationPolicy=Background")
        self.run_pods()
        (new,) = self.api.all("secrets").values()
        self.assertNotEqual(new["data"]["ca.crt"], secret["data"]["ca.crt"])

    def test_every_field_of_a_template_is_kept(self) -> None:
        fields: dict = {
            "hostAliases": [{"ip": "127.0.0.9", "hostnames": ["licence"]}],
            "schedulingGates": [{"name": "example.com/gate"}],
            "shareProcessNamespace": True,
            "terminationGracePeriodSeconds": 7,
        }
        main = {
            "args": ["/usr/sbin/sshd", "-De"],
            "readinessProbe": {"tcpSocket": {"port": 2222}},
            "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
        }
        worker = template(main, volumes=[{"name": "shm", "emptyDir": {}}], **fields)
        worker["spec"]["initContainers"] = [TEMPLATE["spec"]["containers"][0] | {"name": "fetch"}]
        worker["metadata"] = {"labels": {"team": "a"}, "annotations": {"note": "b"}}
        self.submit(worker=worker)
        pod = self.made("pods/pi-worker-0")
        self.assertEqual({key: pod["spec"][key] for key in fields}, fields)
        self.assertEqual(pod["metadata"]["labels"]["team"], "a")
        self.assertEqual(pod["metadata"]["annotations"], {"note": "b"})
        (container,) = pod["spec"]["containers"]
        self.assertEqual((container.get("command"), container["args"]), (None, main["args"]))
        self.assertEqual(container["volumeMounts"][0]["mountPath"], "/dev/shm")
        added = named(pod["spec"]["initContainers"])
        self.assertEqual(list(added), ["muster-agent", "fetch"])
        self.assertNotIn("volumeMounts", added["fetch"])
        agent = added["muster-agent"]
        self.assertEqual(agent["securityContext"]["runAsUser"], 1000)
        port = container["readinessProbe"]["tcpSocket"]["port"]
        self.assertEqual(port, agent["ports"][0]["containerPort"])

    def test_a_templates_own_keys_for_ssh_stay_where_it_has_put_them(self) -> None:
        mounts = [{"name": "ssh-auth", "mountPath": "/keys"}]
        clone = TEMPLATE["spec"]["containers"][0] | {"name": "clone", "volumeMounts": mounts}
        volume = {"name": "ssh-auth", "secret": {"secretName": "deploy-key"}}
        self.submit(worker=template(initContainers=[clone], volumes=[volume]))
        spec = self.spec_of("pods/pi-worker-0")
        self.assertEqual(named(spec["initContainers"])["clone"]["volumeMounts"], mounts)
        self.assertNotIn("ssh-auth", named(spec["containers"][0]["volumeMounts"]))

    def test_the_jobs_own_deadline_leaves_the_launcher_time_to_stop(self) -> None:
        launcher = template(terminationGracePeriodSeconds=120)
        self.submit(launcher, runPolicy={"activeDeadlineSeconds": 1000})
        self.assertGreater(self.spec_of("jobs/pi-launcher")["activeDeadlineSeconds"], 1120)

    def test_a_launcher_that_is_a_worker_and_waits_for_the_others(self) -> None:
        self.submit(
            template({"args": ["mpiexec", "pi"]}),
            runLauncherAsWorker=True,
            launcherCreationPolicy="WaitForWorkersReady",
            mpiImplementation="MPICH",
        )
        self.set_pod("worker-0", "Running", ready=True)
        self.set_pod("worker-1", "Running")
        wait_for(
            "both",
            lambda: "worker-1" in self.made("configmaps/pi-config")["data"]["discover_hosts.sh"],
        )
        self.assertEqual(self.api.all("jobs"), {})
        self.set_pod("worker-1", "Running", ready=True)
        spec = self.make_launcher_pod()["spec"]
        self.assertEqual(spec["containers"][0]["args"][1:], ["--worker", "mpiexec", "pi"])
        self.assertIn("--name=pi-launcher", named(spec["initContainers"])["muster-agent"]["args"])
        self.assertEqual(variables(spec)["HYDRA_HOST_FILE"], "/etc/mpi/hostfile")
        self.assertNotIn("NVIDIA_VISIBLE_DEVICES", variables(spec))
        pods = self.api.all("pods").values()
        indices = [pod["metadata"]["labels"][LABEL + "replica-index"] for pod in pods]
        self.assertEqual(indices, ["0", "1", "2"])
        hosts = self.api.get("configmaps/pi-config")["data"]["hostfile"]
        self.assertEqual(hosts.split()[0], f"pi-launcher.pi.{self.namespace}.svc:1")

    def admit(self, flavor: str) -> None:
        """As Kueue does: in one change, the templates get their flavor and the job is resumed."""
        spec = {"nodeSelector": {"flavor": flavor}, "tolerations": [{"key": flavor}]}
        change = {"template": {"metadata": {"labels": {"flavor": flavor}}, "spec": spec}}
        replicas = {"Launcher": change, "Worker": change}
        self.change(runPolicy={"suspend": False}, mpiReplicaSpecs=replicas)

    def assert_flavor(self, flavor: str) -> None:
        for pod in self.api.all("pods").values():
            self.assertEqual(pod["spec"]["nodeSelector"], {"flavor": flavor})
            self.assertEqual(pod["spec"]["tolerations"][0]["key"], flavor)
            self.assertEqual(pod["metadata"]["labels"]["flavor"], flavor)

    def test_kueue_admits_preempts_and_admits_again(self) -> None:
        self.submit(runPolicy={"suspend": True})
        self.condition("Suspended")
        self.assertEqual((self.uids(), self.status().get("startTime")), ({}, None))
        self.admit("spot")
        self.condition("Suspended", "False")
        self.run_pods()
        self.assert_flavor("spot")

        # A pod that is slow to stop keeps the job active, and so keeps its quota.
        self.api.patch("pods/pi-worker-0", metadata={"finalizers": ["example.com/slow"]})
        self.change(runPolicy={"suspend": True})
        self.condition("Running", "False")
        self.gone("jobs/pi-launcher")
        self.set_pod("launcher-x", "Failed", state=ended(143))
        self.wait_for_active(0, 1)
        self.api.call("DELETE", "pods/pi-launcher-x")
        self.admit("reserved")
        self.made("pods/pi-worker-1")
        self.assertEqual(self.api.all("jobs"), {})
        self.api.patch("pods/pi-worker-0", metadata={"finalizers": None})
        self.run_pods()
        self.assert_flavor("reserved")
        kinds = [each["type"] for each in self.status()["conditions"]]
        self.assertEqual(kinds, ["Suspended", "Created", "Running"])

    def test_a_job_of_another_manager_is_left_alone(self) -> None:
        self.submit(runPolicy={"managedBy": "kueue.x-k8s.io/multikueue"})
        other = self.api.get("mpijobs/pi") | {"metadata": {"name": "later"}}
        other["spec"]["runPolicy"] = {"managedBy": "kubeflow.org/mpi-operator"}
        self.api.call("POST", "mpijobs", other)
        self.made("pods/later-worker-1")
        self.assertEqual((self.status(), [path for path in self.uids() if "/pi" in path]), ({}, []))

    def test_the_count_of_workers_changes_and_a_bad_edit_does_no_harm(self) -> None:
        self.submit()
        self.run_pods()
        before = self.uids()
        for count in (120, 2):
            self.change(mpiReplicaSpecs={"Worker": {"replicas": count}})
            self.wait_for_active(1, count)
            hosts = self.api.get("configmaps/pi-config")["data"]["hostfile"]
            self.assertEqual(len(hosts.splitlines()), count)
        self.change(slotsPerWorker=-1)
        self.assertIn("spec.slotsPerWorker", self.event("ValidationError"))
        self.assertEqual(self.uids(), before)
        self.assertEqual(self.status()["conditions"][-1]["type"], "Running")

    def test_the_cause_of_a_failure_outlasts_the_launchers_pod(self) -> None:
        self.submit(runPolicy={"cleanPodPolicy": "All"})
        self.run_pods()
        self.set_pod("launcher-x", "Running", state={}, lastState=ended(137, message=CAUSE))
        self.assertIn(CAUSE, self.condition("Restarting")["message"])
        self.api.patch("pods/pi-launcher-x", metadata={"finalizers": ["example.com/slow"]})
        self.api.call("DELETE", "pods/pi-launcher-x")
        self.set_pod("launcher-x", "Failed", state=ended(143))
        self.wait_for_active(0, 2)
        self.api.patch("pods/pi-launcher-x", metadata={"finalizers": None})
        self.end_launcher("BackoffLimitExceeded")
        self.assertIn(CAUSE, self.condition("Failed")["message"])
        self.assertIn(CAUSE, self.event("BackoffLimitExceeded"))
        self.gone("pods/pi-worker-1")

    def test_a_worker_that_runs_out_of_memory_fails_the_job(self) -> None:
        self.submit()
        self.run_pods()
        self.set_pod("worker-1", "Failed", state=ended(137, reason="OOMKilled"))
        self.set_pod("launcher-x", "Running", lastState=ended(137, message=CAUSE))
        self.event("WorkerFailed")
        self.assertRegex(
            self.sh("kubectl describe mpijob pi"),
            f"Warning +WorkerFailed .*{CAUSE}.*pod pi-worker-1 ran out of memory",
        )
        # Its kubelet stops the pod. Only then is the Job stopped, which would delete it.
        spec = functools.partial(self.spec_of, "pods/pi-launcher-x")
        wait_for("the pod's deadline", lambda: spec().get("activeDeadlineSeconds"))
        self.assertFalse(self.spec_of("jobs/pi-launcher")["suspend"])
        self.set_pod("launcher-x", "Failed", state=ended(143))
        wait_for("the launcher's stop", lambda: self.spec_of("jobs/pi-launcher")["suspend"])
        self.assertEqual(self.status()["replicaStatuses"]["Worker"]["failed"], 1)

    def test_a_worker_has_ended_although_another_container_keeps_its_pod_running(self) -> None:
        self.submit()
        self.run_pods()
        self.set_pod("worker-1", "Running", state=ended(137, reason="OOMKilled"))
        self.set_pod("launcher-x", "Failed", state=ended(125))
        self.assertIn("pi-worker-1 ran out of memory", self.condition("Failed")["message"])

    def test_a_launcher_that_waits_for_a_replaced_worker_says_why(self) -> None:
        self.submit()
        self.run_pods()
        self.set_pod("launcher-x", "Running", state={}, lastState=ended(125))
        self.condition("Restarting")
        self.api.call("DELETE", "pods/pi-worker-1")
        waiting = {"reason": "ErrImagePull", "message": "no such image"}
        self.set_pod("worker-1", "Pending", state={"waiting": waiting})
        self.assertIn("no such image", self.condition("Running", "False")["message"])

    def test_a_preemption_is_named_although_its_pod_has_been_replaced(self) -> None:
        self.submit()
        self.run_pods()
        cause = {"reason": "PreemptionByScheduler", "message": "for a pod of higher priority"}
        target = cause | {"type": "DisruptionTarget", "status": "True"}
        self.api.patch("pods/pi-worker-1/status", status={"conditions": [target]})
        self.api.patch("pods/pi-worker-1", metadata={"finalizers": ["example.com/slow"]})
        self.api.call("DELETE", "pods/pi-worker-1")
        words = "pod pi-worker-1 was removed (PreemptionByScheduler): for a pod of higher priority"
        self.assertEqual(self.event("PodDisrupted"), words)
        self.api.patch("pods/pi-worker-1", metadata={"finalizers": None})
        wait_for("a new pod", lambda: self.made("pods/pi-worker-1")["status"]["phase"] == "Pending")
        self.end_launcher("BackoffLimitExceeded")
        self.assertIn(words, self.condition("Failed")["message"])

    def test_a_status_that_conflicts_with_an_edit_is_made_anew(self) -> None:
        self.submit()
        for count in range(3, 40):
            self.change(mpiReplicaSpecs={"Worker": {"replicas": count}})
        self.wait_for_active(0, 39)
        self.assertEqual(self.spec_of("mpijobs/pi")["mpiReplicaSpecs"]["Worker"]["replicas"], 39)
        self.assertNotIn("the object has been modified", self.log.read_text())

    def test_a_worker_that_has_ended_cleanly_is_missing_all_the_same(self) -> None:
        self.submit()
        self.run_pods()
        self.set_pod("worker-1", "Succeeded", state=ended(0))
        self.set_pod("launcher-x", "Running", lastState=ended(137, message=CAUSE))
        self.assertIn("pi-worker-1 has ended", self.condition("Failed")["message"])

    def test_a_worker_that_fails_after_the_launchers_success_does_not_matter(self) -> None:
        self.submit()
        self.run_pods()
        self.set_pod("launcher-x", "Succeeded", state=ended(0))
        self.set_pod("worker-1", "Failed", state=ended(255))
        self.wait_for_active(0, 1)
        self.end_launcher()
        self.condition("Succeeded")

    def test_the_deadline_and_the_time_to_live(self) -> None:
        self.submit(launcherCreationPolicy="WaitForWorkersReady")
        waiting = {"reason": "ErrImagePull", "message": "no such image"}
        self.set_pod("worker-0", "Pending", state={"waiting": waiting})
        self.assertRegex(self.event("PodPending"), "pi-worker-0.*no such image")
        self.change(runPolicy={"activeDeadlineSeconds": 2})
        self.assertEqual(self.condition("Failed")["reason"], "DeadlineExceeded")
        self.assertEqual(len(self.api.all("pods")), 2)
        self.change(runPolicy={"ttlSecondsAfterFinished": 2})
        self.wait_for_active(0, 0)
        self.assertEqual(self.api.all("pods"), {})

    def test_invalid_manifests_fail_by_name(self) -> None:
        good = {"template": template()}
        cases: dict[str, dict] = {
            "must have a Launcher": {"Worker": good},
            "not 'worker'": {"Launcher": good, "worker": good},
            "Launcher.replicas must be 1": {"Launcher": good | {"replicas": 2}},
            "Launcher.restartPolicy": {"Launcher": good | {"restartPolicy": "Always"}},
            "Launcher.template.spec.containers": {"Launcher": {"template": {"spec": 1}}},
            "containers[0].command": {"Launcher": {"template": template({"command": "mpirun"})}},
            "serviceAccountName": {"Launcher": {"template": template(serviceAccountName="../a")}},
            "nodeSelektor": {"Launcher": {"template": template(nodeSelektor={"a": "b"})}},
            "containers[0].image": {
                "Launcher": good,
                "Worker": {"replicas": 1, "template": template({"image": ""})},
            },
        }
        for words, replicas in cases.items():
            with self.subTest(words):
                self.submit(mpiReplicaSpecs=replicas)
                self.assertIn(words, self.condition("Failed")["message"])
                self.gone("jobs/pi-launcher")
                self.api.call("DELETE", "mpijobs/pi")
                for path in self.uids():
                    self.api.call("DELETE", f"{path}?propagationPolicy=Background")

    def test_a_pod_that_the_namespace_forbids_is_tried_again(self) -> None:
        self.submit(worker=template({"securityContext": {"runAsUser": 0}}, securityContext={}))
        self.assertRegex(self.event("RequestFailed"), 'pi-worker-0.*PodSecurity.*"main"')
        self.assertNotIn("muster-", self.event("RequestFailed"))
        self.sh(f"kubectl label namespace {self.namespace} pod-security.kubernetes.io/enforce-")
        agent = named(self.made("pods/pi-worker-1")["spec"]["initContainers"])["muster-agent"]
        self.assertEqual(agent["securityContext"]["runAsUser"], 65532)

    def test_a_watch_that_cannot_be_resumed_begins_again(self) -> None:
        self.submit()
        self.wait_for_active(0, 2)
        self.api.call("DELETE", "pods/pi-worker-1")
        self.made("pods/pi-worker-1")
        # With a changed definition, the API server forgets the history of its objects.
        self.sh("""kubectl patch crd mpijobs.kubeflow.org --type merge \
            --patch '{"spec": {"names": {"shortNames": ["mj"]}}}'""")
        wait_for("a new list", lambda: "listing mpijobs again" in self.log.read_text())
        self.change(runPolicy={"suspend": True})
        self.condition("Suspended")


class ServiceTest(OperatorCase):
    def leader(self) -> str:
        return HOME.get("leases/muster-operator").get("spec", {}).get("holderIdentity", "")

    def test_another_takes_over_from_a_killed_leader(self) -> None:
        first = self.start("--lease-duration=5")
        self.submit()
        self.run_pods()
        before = self.uids()
        second = self.start(pod="second")
        wait_for("a standby", lambda: "first has it" in self.log.read_text())
        first.kill()
        self.change(mpiReplicaSpecs={"Worker": {"replicas": 3}})
        self.wait_for_active(1, 3)
        self.assertEqual(self.leader(), "second")
        self.assertLess(before.items(), self.uids().items())
        second.terminate()
        self.assertEqual((second.wait(), self.leader()), (0, ""))

    def test_a_leader_that_has_lost_the_lease_exits(self) -> None:
        operator = self.start()
        wait_for("a leader", lambda: "leading" in self.log.read_text())
        HOME.patch("leases/muster-operator", spec={"holderIdentity": "another"})
        self.addCleanup(HOME.call, "DELETE", "leases/muster-operator")
        self.assertNotEqual(operator.wait(), 0)
        self.assertIn("another has it", self.log.read_text())

    def test_its_memory_does_not_grow_with_the_templates_of_pods(self) -> None:
        worker = template({"env": [{"name": "LARGE", "value": "x" * 100_000}]})
        worker["metadata"] = {"annotations": {"large": "x" * 200_000}}
        first = self.start()
        self.submit(worker=worker)
        self.change(mpiReplicaSpecs={"Worker": {"replicas": 200}})
        self.addCleanup(self.api.call, "DELETE", "pods")
        self.wait_for_active(0, 200)
        status = Path(f"/proc/{first.pid}/status").read_text()
        peak_kibibytes = int(status.split("VmHWM:")[1].split()[0])
        self.assertLess(peak_kibibytes, 50 << 10)  # The pods have 57 MiB.

    def test_a_new_token_is_used(self) -> None:
        # The API server remembers a revoked token for a while, but not rights that are withdrawn.
        self.sh("""kubectl -n muster create serviceaccount old
            kubectl create clusterrolebinding old --clusterrole cluster-admin \
                --serviceaccount muster:old""")
        self.give_token("old")
        self.start()
        self.submit(runPolicy={"suspend": True})
        self.condition("Suspended")
        self.give_token("muster-operator")
        self.sh("kubectl delete clusterrolebinding old")
        self.change(runPolicy={"suspend": False})
        self.run_pods()

    def test_pods_have_the_pull_secrets_of_their_account_and_of_muster(self) -> None:
        self.create("ServiceAccount", {"name": "team"}, imagePullSecrets=[{"name": "teams"}])
        self.sh(f"{INSTALL} --set 'imagePullSecrets[0].name=musters'")
        self.addCleanup(self.sh, INSTALL)
        self.start()
        self.submit(
            template(serviceAccountName="team"),
            template(serviceAccountName="team", imagePullSecrets=[{"name": "own"}]),
        )
        launcher, worker = self.make_launcher_pod()["spec"], self.spec_of("pods/pi-worker-0")
        self.assertEqual(list(named(launcher["imagePullSecrets"])), ["teams", "musters"])
        self.assertEqual(list(named(worker["imagePullSecrets"])), ["own", "musters"])

    def gang(self, scheduler: str, group: str, version: str) -> None:
        """Defines its PodGroup, and starts an operator that has rights only in this namespace."""
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        served = {"name": version, "served": True, "storage": True}
        self.create(
            "CustomResourceDefinition",
            {
                "name": f"podgroups.{group}",
                "annotations": {"api-approved.kubernetes.io": "unapproved"},
            },
            apiVersion="apiextensions.k8s.io/v1",
            spec={
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": "PodGroup", "plural": "podgroups"},
                "versions": [served | {"schema": {"openAPIV3Schema": schema}}],
            },
        )
        self.sh(f"{INSTALL},operator.gangScheduler={scheduler},operator.namespace={self.namespace}")
        self.addCleanup(self.sh, INSTALL)
        self.start()

    def test_volcano(self) -> None:
        self.gang("volcano", "scheduling.volcano.sh", "v1beta1")
        self.submit(runPolicy={"schedulingPolicy": {"queue": "night", "priorityClass": "low"}})
        pod = self.made("pods/pi-worker-1")
        self.assertEqual(pod["spec"]["schedulerName"], "volcano")
        self.assertEqual(pod["metadata"]["annotations"], {"scheduling.k8s.io/group-name": "pi"})
        resources = {"cpu": "750m", "memory": str(3 << 30)}
        self.assertEqual(
            self.get("podgroups.scheduling.volcano.sh pi")["spec"],
            {
                "minMember": 3,
                "minResources": resources,
                "queue": "night",
                "priorityClassName": "low",
            },
        )
        self.change(mpiReplicaSpecs={"Worker": {"replicas": 3}})
        self.made("pods/pi-worker-2")
        self.assertEqual(self.get("podgroups.scheduling.volcano.sh pi")["spec"]["minMember"], 4)
        self.change(runPolicy={"suspend": True})
        self.condition("Suspended")
        self.assertEqual(self.get("podgroups.scheduling.volcano.sh")["items"], [])

    def test_scheduler_plugins(self) -> None:
        self.gang("coscheduler", "scheduling.x-k8s.io", "v1alpha1")
        policy = {"minResources": {"cpu": 9}, "scheduleTimeoutSeconds": 60}
        self.submit(runPolicy={"schedulingPolicy": policy | {"minAvailable": 2}})
        pod = self.make_launcher_pod()
        self.assertEqual(pod["spec"]["schedulerName"], "coscheduler")
        self.assertEqual(pod["metadata"]["labels"]["scheduling.x-k8s.io/pod-group"], "pi")
        group = self.get("podgroups.scheduling.x-k8s.io pi")
        self.assertEqual(group["spec"], policy | {"minMember": 2})

    def test_an_upgrade_does_not_delete_a_definition_that_was_replaced(self) -> None:
        crd = "crd mpijobs.kubeflow.org"
        before = self.get(crd)["metadata"]
        self.sh(f"kubectl annotate {crd} {' '.join(f'{key}-' for key in before['annotations'])}")
        self.assertIn("would delete it with every MPIJob", self.attempt(INSTALL).stderr)
        self.sh(f"kubectl annotate {crd} helm.sh/resource-policy=keep && {INSTALL}")
        self.assertEqual(self.get(crd)["metadata"]["uid"], before["uid"])
        marks = " ".join(f"{key}={value}" for key, value in before["annotations"].items())
        self.sh(f"kubectl annotate --overwrite {crd} {marks} && {INSTALL}")

    def test_the_chart(self) -> None:
        kinds = "statefulsets,services,secrets,persistentvolumeclaims,networkpolicies"
        self.assertEqual(self.get(f"{kinds} -n muster -l app.kubernetes.io/name")["items"], [])
        spec = HOME.get("deployments/muster-operator")["spec"]["template"]["spec"]
        self.create("Pod", {"name": "restricted"}, spec=spec)
        for wish in ("get secrets", "create pods --subresource exec", "delete mpijobs"):
            question = (
                f"kubectl auth can-i {wish} --as system:serviceaccount:muster:muster-operator"
            )
            self.assertEqual(self.attempt(question).stdout, "no\n")

        # Another release leaves the definition alone, and this one leaves it behind.
        values = json.dumps({"operator": {"enabled": True}, "standingPool": {"enabled": False}})
        other = self.sh("helm install other helm/muster --dry-run=server -f -", values)
        self.assertNotIn("CustomResourceDefinition", other)
        self.sh("helm uninstall muster --namespace muster && kubectl get crd mpijobs.kubeflow.org")
        self.assertIn(
            "CustomResourceDefinition", self.sh(f"{INSTALL} && helm get manifest muster -n muster")
        )


if __name__ == "__main__":
    unittest.main()
