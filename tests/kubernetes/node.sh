# shellcheck shell=bash
# For the test bed: one node that runs real pods, with Services and DNS. Nothing enforces a
# NetworkPolicy there.

node_address=10.78.0.1

# Gives the daemons empty directories, and keeps them from changing what the machine shares.
shield_machine() {
  local scratch=$1 directory setting
  hostname node
  mount -t sysfs sysfs /sys
  mount_cgroups
  for directory in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$directory"; done
  # The kubelet insists on these values, so it is shown files that have them.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    echo "${setting#*=}" >"$scratch/${setting//\//.}"
    mount --bind "$scratch/${setting//\//.}" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
}

# Pods are routed and not bridged, so that the answers of a Service pass its address translation.
prepare_network() {
  local scratch=$1
  ip address add "$node_address/32" dev lo
  # For the tests' own calls to a Service, which are translated only once they have a route.
  ip route add 10.79.0.0/24 dev lo src "$node_address"
  echo 1 >/proc/sys/net/ipv4/ip_forward
  mkdir "$scratch/cni"
  cat >"$scratch/cni/pods.conflist" <<JSON
{"cniVersion": "0.4.0", "name": "pods", "plugins": [{"type": "ptp",
  "ipam": {"type": "host-local", "subnet": "10.78.1.0/24", "routes": [{"dst": "0.0.0.0/0"}]}}]}
JSON
}

start_runtime() {
  local scratch=$1 debian=$2 image
  # Lowering an OOM score takes a capability that root may lack in a container.
  cat >"$scratch/containerd.toml" <<TOML
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:test"
restrict_oom_score_adj = true
cni = {bin_dir = "$debian/usr/lib/cni", conf_dir = "$scratch/cni"}
TOML
  start containerd --config "$scratch/containerd.toml"
  "$(dirname "${BASH_SOURCE[0]}")/make-images" "$scratch/images"
  await ctr version
  for image in "$scratch"/images/*.tar; do ctr --namespace k8s.io images import "$image" >/dev/null; done
  rm -r "$scratch/images"
}

start_kubelet() {
  local scratch=$1
  cat >"$scratch/kubelet.yaml" <<YAML
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
protectKernelDefaults: true
oomScoreAdj: 0
failSwapOn: false
syncFrequency: 10s
makeIPTablesUtilChains: false
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
volumePluginDir: $scratch/volume-plugins
resolvConf: ""
clusterDNS: [$node_address]
clusterDomain: cluster.local
YAML
  start kubelet --config "$scratch/kubelet.yaml" --kubeconfig "$KUBECONFIG" --node-ip "$node_address"
}

start_services() {
  local scratch=$1
  # The zeros leave the limits of connection tracking alone, which are the whole machine's.
  start kube-proxy --kubeconfig "$KUBECONFIG" --proxy-mode nftables --oom-score-adj 0 \
    --conntrack-max-per-core 0 --conntrack-tcp-timeout-established 0 \
    --conntrack-tcp-timeout-close-wait 0
  cat >"$scratch/Corefile" <<COREFILE
. {
  bind $node_address
  kubernetes cluster.local in-addr.arpa {
    kubeconfig $KUBECONFIG testbed
  }
}
COREFILE
  start coredns -conf "$scratch/Corefile"
}

# There is no provisioner, so claims are served from a stock.
add_volumes() {
  local number
  for number in {1..16}; do
    mkdir -p "/var/lib/volumes/$number"
    cat <<YAML
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: volume-$number}
spec:
  accessModes: [ReadWriteOnce]
  capacity: {storage: 10Gi}
  local: {path: /var/lib/volumes/$number}
  nodeAffinity:
    required:
      nodeSelectorTerms: [{matchFields: [{key: metadata.name, operator: In, values: [node]}]}]
YAML
  done | kubectl create --filename - >/dev/null
}

# start_node SCRATCH DEBIAN
start_node() {
  local scratch=$1 alone=(--kubeconfig "$KUBECONFIG" --leader-elect=false --secure-port=0)
  shield_machine "$scratch"
  prepare_network "$scratch"
  start kube-controller-manager "${alone[@]}" --flex-volume-plugin-dir "$scratch/volume-plugins"
  start kube-scheduler "${alone[@]}"
  add_volumes
  start_runtime "$scratch" "$2"
  start_kubelet "$scratch"
  await kubectl wait --for=condition=Ready node/node
  start_services "$scratch"
}
