# The chart's settings, with their defaults. docs/kubernetes-pool.md is the manual.
# A key without a comment is the Kubernetes field of that name. A null takes a setting away, and
# one that the chart cannot do without then has its default.

# Muster's own image: see the Containerfile, or scripts/build-image.
image:
  repository: muster
  # Empty is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent

# For Muster's image and for yours.
imagePullSecrets: []

# Serves MPIJob (kubeflow.org/v2beta1) in place of Kubeflow's mpi-operator, which must not run too.
operator:
  enabled: false
  # One leads, and the others stand by. Running jobs need none of them.
  replicas: 1
  # The only namespace to serve, and to have rights in. Empty is all.
  namespace: ""
  # Brings the definition of MPIJob, unless the cluster has another. Helm never deletes it.
  installCRD: true
  # Gives each job a PodGroup: volcano, or the name of your scheduler from scheduler-plugins.
  gangScheduler: ""
  clusterDomain: cluster.local
  # Of each container that it adds to a job's pods. Kueue does not count them. A pod stays in the
  # class Guaranteed only if these have limits of cpu and memory, and equal requests.
  sidecarResources:
    requests:
      cpu: 10m
      memory: 32Mi
    limits:
      memory: 1Gi
  logLevel: info
  logFormat: text
  # The rest is for its own pods.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      memory: 1Gi
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}

# A controller and workers that are always there, which all the keys below describe. MPIJobs do not
# need them.
standingPool:
  enabled: true

# The pods in which ranks run.
worker:
  # Your image, with its MPI library and your programs. Empty is Muster's, which has neither.
  # A job stays on pods of one image. Batch scripts need `muster` in it to launch steps.
  image: ""
  imagePullPolicy: IfNotPresent
  # StatefulSet, or DaemonSet for one pod on each node, whatever `replicas` says.
  kind: StatefulSet
  replicas: 1
  # Lets the pool grow and shrink with its queue, in place of `replicas`.
  autoscaling:
    # KEDA for a ScaledObject, HPA for a HorizontalPodAutoscaler, or Own if you make the autoscaler.
    # Empty is off.
    kind: ""
    # HPA needs at least 1.
    minReplicas: 0
    maxReplicas: 10
    # How long pods that are not needed are kept; at most 3600.
    idleSeconds: 300
    # A Prometheus for KEDA to ask. Without one it asks the controller, of which there must be one.
    prometheusUrl: ""
  # Ranks that a pod runs at once. 0 is one for each core of its cpuset, up to its CPU limit.
  slots: 0
  # The memory limit covers /dev/shm too. It is also what a pod's jobs may ask for in all.
  resources:
    limits:
      cpu: 1
      memory: 2Gi
  # How long a pod that is being removed waits for its jobs to finish. This is a year, so that an
  # upgrade kills none.
  terminationGracePeriodSeconds: 31536000
  # Ranks run as this user, whatever the image says. So does the agent, unless that is root.
  podSecurityContext:
    runAsUser: 1000
    runAsGroup: 1000
  # Of your container. It is merged over what the restricted Pod Security profile asks for.
  securityContext: {}
  env: []
  volumes: []
  volumeMounts: []
  # With an account, the pod gets its token.
  serviceAccountName: ""
  runtimeClassName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # Any other fields of the pod's spec. Containers, volumes and variables are merged by name, and
  # your container is named "worker".
  podSpec: {}

# Several kinds of worker, by name. Each is merged over `worker`. Without any, there is one pool,
# named "worker". A job chooses one with `--require pool=NAME`.
#
#   pools:
#     cpu: {replicas: 8}
#     gpu:
#       kind: DaemonSet
#       nodeSelector: {accelerator: gpu}
#       tolerations: [{key: nvidia.com/gpu, operator: Exists}]
#       resources: {limits: {cpu: 32, memory: 256Gi, nvidia.com/gpu: 4}}
pools: {}

# The sidecar of every worker.
agent:
  # Whose jobs the release runs, by the names in their certificates. All ranks have the pod's one
  # uid, so several users, or "*" for all, can read and signal each other's processes and files.
  users: [admin]
  # debug, info, warning or error
  logLevel: info
  # text or json
  logFormat: text
  # More options for `muster agent`, such as --label=KEY=VALUE.
  extraArgs: []
  # There is no CPU limit, because a throttled agent holds up every rank of a fence.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
    limits:
      memory: 1Gi

# Nothing under this key restarts a worker.
controller:
  # More than one needs etcd.
  replicas: 1
  # The volume for jobs and their output, unless they are in etcd. The controller keeps as much
  # output as there is room for.
  storage:
    size: 10Gi
    # Empty is the cluster's default.
    className: ""
    # A PersistentVolumeClaim of yours, in place of the chart's.
    existingClaim: ""
    # The store's place on the volume.
    directory: state
  etcd:
    # etcd://HOST:PORT[,HOST:PORT...][/NAME]
    url: ""
    # A Secret with etcd's ca.crt, and a client's tls.crt and tls.key.
    existingSecret: ""
  # Silence after which a worker is lost, and its jobs fail. The kubelet restarts an agent that
  # keeps crashing after 10, 20, 40, 80 and 160 seconds, and this outlasts each of those.
  nodeTimeoutSeconds: 300
  logLevel: info
  logFormat: text
  # More options for `muster controller`, such as --policy=FILE for a file in one of its volumes.
  extraArgs: []
  resources:
    requests:
      cpu: 100m
      memory: 128Mi
    limits:
      memory: 2Gi
  podSecurityContext:
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
  volumes: []
  volumeMounts: []
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  affinity: {}
  podLabels: {}
  podAnnotations: {}
  # As for a worker. The container is named "controller".
  podSpec: {}

tls:
  # Secrets of yours, each with ca.crt, tls.crt and tls.key: all three, or none. Without them the
  # chart makes a CA and issues from it.
  existingSecrets:
    controller: ""
    agent: ""
    admin: ""
  # The ca.crl of the chart's own CA, as `muster certs revoke` writes it. Empty keeps the last one.
  revocationList: ""

# Workers may reach each other on any port. The lists say who else gets in, as NetworkPolicy peers.
networkPolicy:
  enabled: true
  # To the controller, where a certificate is needed too. By default, the release's namespace.
  clientsFrom:
    - podSelector: {}
  # To the metrics. By default, every namespace.
  metricsFrom:
    - namespaceSelector: {}

# Lets evictions take one controller, and one pod of each pool, at a time.
podDisruptionBudget:
  enabled: true

# A ConfigMap with a dashboard, labelled for Grafana's sidecar to find.
dashboard:
  enabled: true
