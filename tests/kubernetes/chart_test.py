"""The chart against an API server with no node: what it installs, keeps and refuses."""

import base64
import json
import re
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from autoscalers import define_scaled_objects
from kube import CHART, ROOT, NamespaceTest, values_of_manual

# With these a release needs no new keys, which take most of an install's time.
OWN_SECRETS = "--set " + ",".join(
    f"tls.existingSecrets.{holder}=own-{holder}" for holder in ("controller", "agent", "admin")
)

POD_SETTINGS = {
    "volumes": [{"name": "extra", "configMap": {"name": "extra"}}],
    "volumeMounts": [{"name": "extra", "mountPath": "/extra"}],
    "nodeSelector": {"disk": "fast"},
    "tolerations": [{"key": "reserved", "operator": "Exists"}],
    "affinity": {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "rack"}]}
    },
    "priorityClassName": "system-cluster-critical",
    "podLabels": {"team": "physics"},
    "podAnnotations": {"note": "true"},
    "podSecurityContext": {"runAsUser": 1000123456},
}

# Each setting, and the words that its error must have.
BAD_VALUES = {
    "workers.replicas=2": "'workers'",
    "worker.replica=2": "/worker.*'replica'",
    "worker.replicas=-1": "/worker/replicas",
    "worker.replicas=many": "/worker/replicas",
    "worker.kind=Deployment": "/worker/kind",
    "worker.slots=20000": "/worker/slots",
    "worker.resources.limit.cpu=2": "/worker/resources.*'limit'",
    "worker.resources.limits.memory=4GB": "/worker/resources/limits/memory",
    "worker.nodeSelector.gpu=true": "/worker/nodeSelector/gpu",
    "pools.gpu.imag=x": "/pools/gpu.*'imag'",
    "pools.Big_Pool.replicas=1": "/pools.*'Big_Pool'",
    "pools.controller.replicas=1": "pools.controller",
    f"pools.{'x' * 46}.replicas=1": "pools.xxx",
    "image.repository=": "/image/repository",
    "agent.users={a b}": "/agent/users/0",
    "agent.logLevel=loud": "/agent/logLevel",
    "controller.nodeTimeoutSeconds=601": "/controller/nodeTimeoutSeconds",
    "controller.storage.size=lots": "/controller/storage/size",
    "controller.replicas=3": "controller.replicas.*controller.etcd.url",
    "controller.etcd.url=https://etcd:2379": "/controller/etcd/url",
    "controller.etcd.url=etcd://etcd:2379": "controller.etcd.existingSecret",
    "tls.existingSecrets.agent=mine": "tls.existingSecrets.controller",
    "tls.revocationList=ca.crl": "/tls/revocationList",
    "networkPolicy.clientsFrom[0].pods=all": "/networkPolicy/clientsFrom/0.*'pods'",
    "worker.resources.requests.cpu=1500m": "worker.resources.requests.cpu.*limits.cpu",
    "agent.resources.requests.memory=2G": "agent.resources.requests.memory.*limits.memory",
    "pools.a.resources.requests.a/gpu=1": "pools.a.resources.requests.a/gpu.*equal",
    "controller.podSecurityContext.runAsUser=0": "controller.podSecurityContext.runAsNonRoot",
    "worker.securityContext.privileged=true": "worker.securityContext.privileged.*Escalation",
    "worker.volumeMounts[0].name=data": 'worker.volumeMounts names "data"',
    "controller.volumes[0].name=tls": 'controller.volumes.*"tls"',
    "worker.podSpec.terminationGracePeriodSeconds=1": "worker.podSpec.termination.*contradicts",
    "worker.podSpec.containers[0].name=worker,worker.podSpec.containers[0].image=a": "the image",
    "worker.autoscaling.kind=Own,worker.kind=DaemonSet": "worker.autoscaling.*worker.kind",
    "worker.autoscaling.kind=Own,worker.replicas=2": "worker.replicas.*worker.autoscaling",
    "worker.autoscaling.kind=Own,pools.a.autoscaling.minReplicas=11": "pools.a.*maxReplicas",
    "worker.autoscaling.kind=Own,worker.resources=null": "worker.autoscaling.*worker.slots",
    "worker.autoscaling.kind=HPA": "worker.autoscaling.minReplicas",
    "worker.autoscaling.maxReplicas=20": "worker.autoscaling.maxReplicas.*worker.autoscaling.kind",
    "pools.a.autoscaling.minReplicas=2": "pools.a.autoscaling.minReplicas.*autoscaling.kind",
    "worker.autoscaling.kind=Own,worker.autoscaling.prometheusUrl=http://a": "only for .* KEDA",
    "worker.autoscaling.kind=Own,agent.extraArgs={--slots=8}": "agent.extraArgs.*worker.slots",
    "worker.podSpec.hostNetwork=true": "worker.podSpec.hostNetwork.*networkPolicy.clientsFrom",
    "worker.podSecurityContext.runAsUser=7,worker.podSpec.securityContext.runAsUser=5": (
        "worker.podSpec.securityContext.runAsUser contradicts"
    ),
}


def named(items: list[dict]) -> dict[str, dict]:
    return {item.get("metadata", item)["name"]: item for item in items}


def keys_of_values() -> Iterator[str]:
    """Every key of values.yaml, at any depth, as `--set` writes it."""
    path: list[str] = []
    for indent, key in re.findall(r"(?m)^( *)(\w+):", (CHART / "values.yaml").read_text()):
        path[len(indent) // 2 :] = [key]
        yield ".".join(path)


class ChartTest(NamespaceTest):
    def apply(self, options: str = "", values: dict | None = None) -> None:
        self.sh(
            f"helm upgrade --install muster helm/muster -f - {options}", json.dumps(values or {})
        )

    def all(self, kinds: str) -> dict[str, dict]:
        return named(self.get(kinds)["items"])

    def admitted_pods(self) -> dict[str, dict]:
        """The workloads' templates. Pod Security judges only pods, and nothing here makes any."""
        workloads = self.all("statefulsets,daemonsets")
        templates = {name: each["spec"]["template"] for name, each in workloads.items()}
        pods = [
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": each["spec"]}
            for name, each in templates.items()
        ]
        self.sh("kubectl create --dry-run=server --filename -", "".join(map(json.dumps, pods)))
        return templates

    def secrets(self) -> dict[str, dict]:
        found = self.all("secrets --selector app.kubernetes.io/name=muster")
        return {name: secret["data"] for name, secret in found.items()}

    def rendered(self, options: str = "") -> str:
        return self.sh(f"helm template muster helm/muster {OWN_SECRETS} {options}")

    def test_lint_and_version(self) -> None:
        self.sh("helm lint --strict helm/muster")
        (version,) = re.findall(r"Muster VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
        self.assertIn(f"appVersion: {version}\n", self.sh("helm show chart helm/muster"))

    def test_defaults(self) -> None:
        self.apply()
        pods = self.admitted_pods()
        self.assertEqual(set(pods), {"muster-controller", "muster-worker"})
        self.assertEqual(set(self.all("poddisruptionbudgets")), set(pods))
        self.sh("helm get hooks muster | kubectl create --dry-run=server --filename -")

        worker = pods["muster-worker"]["spec"]
        volumes = named(worker["volumes"])
        mounts = {
            m["mountPath"]: volumes[m["name"]] for m in worker["containers"][0]["volumeMounts"]
        }
        self.assertEqual(mounts["/dev/shm"]["emptyDir"], {"medium": "Memory"})
        self.assertEqual([volume for volume in mounts.values() if "secret" in volume], [])
        ports = [port for each in self.all("services").values() for port in each["spec"]["ports"]]
        self.assertEqual(
            {port["name"]: port["appProtocol"] for port in ports},
            {"tcp-muster": "tcp", "metrics": "tcp"},
        )
        dashboard = self.get("configmap muster-dashboard")
        self.assertEqual(dashboard["metadata"]["labels"]["grafana_dashboard"], "1")
        self.assertEqual(json.loads(dashboard["data"]["muster.json"])["title"], "Muster")

    def test_by_default_one_user_has_the_pods_and_an_upgrade_waits_for_any_job(self) -> None:
        self.apply(OWN_SECRETS)
        worker = self.admitted_pods()["muster-worker"]["spec"]
        self.assertIn("--users=admin", named(worker["initContainers"])["agent"]["args"])
        self.assertIn("--clear-shm", worker["containers"][0]["command"])
        self.assertGreaterEqual(worker["terminationGracePeriodSeconds"], 365 * 24 * 3600)
        self.assertTrue(self.get("service muster-controller")["spec"]["publishNotReadyAddresses"])
        self.assertIn("- --users=alice,bob\n", self.rendered("--set 'agent.users={alice,bob}'"))
        self.assertIn("- --users=*\n", self.rendered("--set 'agent.users={*}'"))

    def test_null_takes_the_user_away_for_the_platform_to_choose(self) -> None:
        none = {"podSecurityContext": None}
        pool = none | {"replicas": None, "resources": {"limits": {"cpu": None}}}
        pools = {"open": pool, "worker": {}, "gone": None}
        self.apply(OWN_SECRETS, {"controller": none, "worker": {"replicas": 3}, "pools": pools})
        pods = {name: pod["spec"] for name, pod in self.admitted_pods().items()}
        self.assertEqual(
            {name: spec["securityContext"].get("runAsUser") for name, spec in pods.items()},
            {"muster-controller": None, "muster-open": None, "muster-worker": 1000},
        )
        self.assertEqual(
            set(pods["muster-open"]["containers"][0]["resources"]["limits"]), {"memory"}
        )
        self.assertEqual(self.get("statefulset muster-open")["spec"]["replicas"], 3)

    def test_any_value_may_be_null(self) -> None:
        # Where null takes something away. Everywhere else it must change nothing.
        removes = (
            r"(worker|agent|controller|networkPolicy)$|.*\.(resources|podSecurityContext|\w+From)"
        )
        keys = [key for key in keys_of_values() if not re.match(r"tls($|\.existingSecrets)", key)]
        self.assertIn("controller.storage.size", keys)
        usual = self.rendered()
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(self.rendered, (f"--set {key}=null" for key in keys)))
        for key, text in zip(keys, results, strict=True):
            with self.subTest(key):
                self.assertNotRegex(text, "<no value>|<nil>|: null")
                if not re.match(removes, key):
                    self.assertEqual(text, usual)

        self.apply(" ".join(f"--set {key}=null" for key in keys_of_values() if "." not in key))
        self.assertEqual(set(self.admitted_pods()), {"muster-controller", "muster-worker"})

    def test_the_namespace_refuses_a_pod_that_is_not_restricted(self) -> None:
        self.apply(f"{OWN_SECRETS} --set worker.securityContext.capabilities.add={{IPC_LOCK}}")
        with self.assertRaisesRegex(AssertionError, "violates PodSecurity.*IPC_LOCK"):
            self.admitted_pods()

    def test_values_files_of_the_manual(self) -> None:
        files = values_of_manual()
        self.assertIn("pools.yaml", files)
        del files["autoscaling.yaml"]  # It is for a release without pools.
        for name, text in files.items():
            (self.directory / name).write_text(text)
        self.apply(" ".join([OWN_SECRETS, *(f"-f {name}" for name in files)]))

        self.assertEqual(
            set(self.admitted_pods()), {"muster-controller", "muster-cpu", "muster-gpu"}
        )
        self.assertEqual(set(self.all("daemonsets")), {"muster-gpu"})
        self.assertEqual(set(self.all("poddisruptionbudgets")), {"muster-controller", "muster-cpu"})
        self.assertEqual(self.all("persistentvolumeclaims"), {})
        self.assertEqual(self.secrets(), {})

    def test_pod_settings_reach_the_pods(self) -> None:
        variable = {"name": "A", "value": "b"}
        worker = POD_SETTINGS | {"env": [variable], "serviceAccountName": "ranks"}
        secrets = [{"name": "registry"}]
        values = {"controller": POD_SETTINGS, "worker": worker, "imagePullSecrets": secrets}
        self.apply(OWN_SECRETS, values)

        pods = self.admitted_pods()
        for name, pod in pods.items():
            spec = pod["spec"]
            for key in ("nodeSelector", "tolerations", "affinity", "priorityClassName"):
                self.assertEqual(spec[key], POD_SETTINGS[key])
            self.assertEqual(spec["imagePullSecrets"], secrets)
            self.assertEqual(spec["securityContext"]["runAsUser"], 1000123456)
            self.assertEqual(spec["automountServiceAccountToken"], name == "muster-worker")
            self.assertIn(POD_SETTINGS["volumeMounts"][0], spec["containers"][0]["volumeMounts"])
            self.assertEqual(pod["metadata"]["labels"]["team"], "physics")
            self.assertEqual(pod["metadata"]["annotations"]["note"], "true")
        self.assertEqual(pods["muster-worker"]["spec"]["containers"][0]["env"], [variable])

    def test_any_field_of_a_pod_can_be_set(self) -> None:
        source = [{"configMapRef": {"name": "settings"}}]
        mount = {"name": "muster-tmp", "mountPath": "/scratch"}
        spec = {
            "schedulerName": "other",
            "containers": [{"name": "worker", "envFrom": source, "volumeMounts": [mount]}],
            "initContainers": [
                {"name": "first", "image": "a"},
                {"name": "agent", "env": [{"name": "A", "value": "b"}]},
            ],
            "volumes": [{"name": "muster-shm", "emptyDir": {"sizeLimit": "1Gi"}}],
        }
        on_host = {"podSpec": {"hostNetwork": True}}
        self.apply(OWN_SECRETS, {"worker": {"podSpec": spec}, "controller": on_host})
        pods = {n: s["spec"]["template"]["spec"] for n, s in self.all("statefulsets").items()}
        self.assertEqual(pods["muster-controller"]["dnsPolicy"], "ClusterFirstWithHostNet")
        pod = pods["muster-worker"]
        (worker,) = pod["containers"]
        first = named(pod["initContainers"])
        self.assertEqual((pod["schedulerName"], worker["envFrom"]), ("other", source))
        self.assertEqual(worker["volumeMounts"][4:], [mount])
        self.assertEqual(list(first), ["install", "agent", "first"])
        self.assertLess({"A", "POD_IP"}, set(named(first["agent"]["env"])))
        self.assertEqual(
            named(pod["volumes"])["muster-shm"]["emptyDir"],
            {"medium": "Memory", "sizeLimit": "1Gi"},
        )
        with self.assertRaisesRegex(AssertionError, "hostNetwrok"):
            self.apply(f"{OWN_SECRETS} --set worker.podSpec.hostNetwrok=true")

    def test_the_charts_own_fields_can_be_replaced_and_taken_away(self) -> None:
        claim = {"name": "muster-tmp", "persistentVolumeClaim": {"claimName": "scratch"}}
        spec = {"volumes": [claim], "serviceAccountName": "ranks", "hostNetwork": True}
        values = {
            "worker": {"podSpec": spec | {"securityContext": {"seccompProfile": None}}},
            "networkPolicy": {"clientsFrom": [{"ipBlock": {"cidr": "10.0.0.0/16"}}]},
        }
        self.apply(OWN_SECRETS, values)
        pod = self.get("statefulset muster-worker")["spec"]["template"]["spec"]
        self.assertEqual(named(pod["volumes"])["muster-tmp"], claim)
        self.assertNotIn("seccompProfile", pod["securityContext"])
        self.assertTrue(pod["automountServiceAccountToken"])

    def test_a_pool_takes_back_the_fields_of_the_worker_but_not_the_charts(self) -> None:
        added = {
            "initContainers": [{"name": "fetch", "image": "a"}],
            "containers": [{"name": "proxy", "image": "a"}],
            "volumes": [{"name": "more", "emptyDir": {}}],
            "securityContext": {"fsGroup": 5},
        }
        values = {
            "worker": {"podSpec": added},
            "pools": {"plain": {"podSpec": dict.fromkeys(added)}},
            "controller": {"podSpec": {"securityContext": {"fsGroup": 2000}}},
        }
        self.apply(OWN_SECRETS, values)
        pod = self.admitted_pods()["muster-plain"]["spec"]
        names = named(pod["initContainers"] + pod["containers"])
        self.assertEqual(list(names), ["install", "agent", "worker"])
        self.assertNotIn("more", named(pod["volumes"]))

    def test_a_pod_offers_the_gpus_that_it_asks_for(self) -> None:
        (self.directory / "pools.yaml").write_text(values_of_manual()["pools.yaml"])
        pools = {
            "all": {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "all"}]},
            "void": {"env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}]},
            "renamed": {"resources": {"limits": {"nvidia.com/A100": 2}}},
            "gpu": {"podSpec": {"schedulingGates": [{"name": "nvidia.com/gpu.ready"}]}},
        }
        self.apply(f"{OWN_SECRETS} -f pools.yaml", {"pools": pools})
        pods = {name: pod["spec"] for name, pod in self.admitted_pods().items()}

        def offered(pool: str) -> str | None:
            agent = named(pods[f"muster-{pool}"]["initContainers"])["agent"]
            return named(agent["env"]).get("CUDA_VISIBLE_DEVICES", {}).get("value")

        expected = {"cpu": "-1", "void": "-1", "gpu": "0,1,2,3", "all": None, "renamed": None}
        self.assertEqual({pool: offered(pool) for pool in expected}, expected)
        self.assertEqual(
            pods["muster-gpu"]["containers"][0]["resources"]["limits"],
            {"cpu": "32", "memory": "256Gi", "nvidia.com/gpu": "4"},
        )

    def test_an_autoscaler_has_the_replicas_to_itself(self) -> None:
        define_scaled_objects(self)
        (self.directory / "a.yaml").write_text(values_of_manual()["autoscaling.yaml"])
        gpus = {"limits": {"cpu": "1500m", "memory": "1.5Gi", "example.com/gpu": 2}}
        pools = {
            "worker": {},
            "asked": {"autoscaling": {"prometheusUrl": "http://prometheus:9090"}},
            "gpu": {"autoscaling": {"kind": "HPA", "minReplicas": 1}, "resources": gpus},
            "fixed": {"autoscaling": None, "replicas": 2},
        }
        self.apply(f"{OWN_SECRETS} -f a.yaml", {"pools": pools})
        self.sh("kubectl scale statefulset muster-worker --replicas=5")
        self.apply(f"{OWN_SECRETS} -f a.yaml", {"pools": pools})
        self.assertEqual(self.get("statefulset muster-worker")["spec"]["replicas"], 5)
        self.assertEqual(self.get("statefulset muster-fixed")["spec"]["replicas"], 2)

        self.assertEqual(set(self.all("horizontalpodautoscalers")), {"muster-gpu"})
        self.assertEqual(
            {n: s["spec"]["triggers"][0]["type"] for n, s in self.all("scaledobjects").items()},
            {"muster-worker": "metrics-api", "muster-asked": "prometheus"},
        )
        self.assertIn(
            "--pool=name=gpu,group=muster-gpu,max-nodes=20,slots=2,memory=1610612736B,gpus=2,"
            "label=image=my-app:1.0",
            self.admitted_pods()["muster-controller"]["spec"]["containers"][0]["args"],
        )

    def test_a_pool_is_merged_over_the_worker(self) -> None:
        gpu = {"replicas": 0, "slots": 0, "resources": {"limits": {"example.com/gpu": 1}}}
        pools = {"gpu": gpu, "worker": {}}
        self.apply(OWN_SECRETS, {"worker": {"replicas": 3, "slots": 5}, "pools": pools})

        def summary(name: str) -> tuple:
            spec = self.get(f"statefulset muster-{name}")["spec"]
            pod = spec["template"]["spec"]
            has_slots = "--slots=5" in named(pod["initContainers"])["agent"]["args"]
            return spec["replicas"], has_slots, set(pod["containers"][0]["resources"]["limits"])

        self.assertEqual(summary("gpu"), (0, False, {"cpu", "memory", "example.com/gpu"}))
        self.assertEqual(summary("worker"), (3, True, {"cpu", "memory"}))

    def test_controller_settings_leave_the_workers_alone(self) -> None:
        self.apply(OWN_SECRETS)
        etcd = {"url": "etcd://etcd:2379", "existingSecret": "etcd"}
        changes = {"replicas": 3, "etcd": etcd, "nodeTimeoutSeconds": 30, "logLevel": "debug"}
        self.apply(OWN_SECRETS, {"controller": POD_SETTINGS | changes})
        generations = {n: s["metadata"]["generation"] for n, s in self.all("statefulsets").items()}
        self.assertEqual(generations, {"muster-controller": 2, "muster-worker": 1})
        self.assertIn("muster-state", self.all("persistentvolumeclaims"))

    def test_empty_lists_of_peers_admit_only_the_release(self) -> None:
        self.apply(OWN_SECRETS, {"networkPolicy": {"clientsFrom": [], "metricsFrom": []}})
        policies = self.all("networkpolicies")
        for policy in policies.values():
            (rule,) = policy["spec"]["ingress"]
            (peer,) = rule["from"]
            self.assertEqual(
                peer["podSelector"]["matchLabels"]["app.kubernetes.io/instance"], "muster"
            )
        self.assertNotIn("ports", policies["muster-workers"]["spec"]["ingress"][0])

    def test_optional_objects_can_be_left_out(self) -> None:
        off = {"enabled": False}
        values = {"networkPolicy": off, "podDisruptionBudget": off, "dashboard": off}
        self.apply(f"{OWN_SECRETS} --set controller.storage.existingClaim=mine", values)
        self.assertEqual(self.all("networkpolicies,poddisruptionbudgets,configmaps,pvc"), {})

    def test_secrets_survive_an_upgrade_and_a_missing_one_is_issued_again(self) -> None:
        self.apply()
        before = self.secrets()
        self.assertEqual(len(before), 4)
        self.apply("--set worker.replicas=2")
        self.assertEqual(self.secrets(), before)

        self.sh("kubectl delete secret muster-agent-tls")
        self.apply()
        after = self.secrets()
        self.assertEqual(
            [name for name in before if after[name] != before[name]], ["muster-agent-tls"]
        )
        (self.directory / "ca.crt").write_bytes(base64.b64decode(before["muster-ca"]["ca.crt"]))
        issued = base64.b64decode(after["muster-agent-tls"]["tls.crt"]).decode()
        self.sh("openssl verify -CAfile ca.crt -verify_hostname agent.muster", issued)

        self.sh("kubectl delete secret muster-ca")
        self.apply()
        (authority,) = {data["ca.crt"] for data in self.secrets().values()}
        self.assertNotEqual(authority, before["muster-ca"]["ca.crt"])

    def test_bad_values_fail_the_install_and_are_named(self) -> None:
        commands = [f"helm install muster helm/muster --set '{setting}'" for setting in BAD_VALUES]
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(self.attempt, commands))
        for (setting, words), result in zip(BAD_VALUES.items(), results, strict=True):
            with self.subTest(setting):
                self.assertNotEqual(result.returncode, 0)
                self.assertRegex(result.stderr, words)
        self.assertEqual(self.all("statefulsets,secrets"), {})


if __name__ == "__main__":
    unittest.main()
