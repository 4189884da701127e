{{- /*
The definition of MPIJob, for a cluster that has none. One from elsewhere is left as it is, and ours
is never deleted, because every job would go with it. Pod templates are judged when pods are made.
*/ -}}
{{- include "muster.settleValues" . -}}
{{- $record := print .Release.Name "-operator-crd" }}
{{- $hasBrought := lookup "v1" "ConfigMap" .Release.Namespace $record }}
{{- $brings := and .Values.operator.enabled .Values.operator.installCRD }}
{{- if or $brings $hasBrought }}
{{- $existing := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "mpijobs.kubeflow.org" }}
{{- $marks := dig "metadata" "annotations" dict $existing }}
{{- $isOurs := and (eq (get $marks "meta.helm.sh/release-name") .Release.Name)
  (eq (get $marks "meta.helm.sh/release-namespace") .Release.Namespace) }}
{{- $brings = and $brings (or $isOurs (not $existing)) }}
{{- /* An upgrade deletes what has left the release, unless the object in the cluster says to keep it. */}}
{{- if and $hasBrought $existing (not $brings) (ne (get $marks "helm.sh/resource-policy") "keep") }}
{{- fail "The definition of MPIJob has been replaced, and this upgrade would delete it with every MPIJob. First run: kubectl annotate crd mpijobs.kubeflow.org helm.sh/resource-policy=keep" }}
{{- end }}
{{- if $brings }}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "muster.metadata" (list . "operator-crd") | nindent 2 }}
data:
  purpose: Records that this release has brought the definition of MPIJob.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: mpijobs.kubeflow.org
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: kubeflow.org
  scope: Namespaced
  names: {kind: MPIJob, plural: mpijobs, singular: mpijob}
  versions:
    - name: v2beta1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: State, type: string, jsonPath: ".status.conditions[-1:].type"}
        - {name: Workers, type: integer, jsonPath: .spec.mpiReplicaSpecs.Worker.replicas}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
        - {name: Message, type: string, jsonPath: ".status.conditions[-1:].message", priority: 1}
      schema:
        openAPIV3Schema:
          description: A launcher that calls mpirun, and the workers on which its ranks run.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [mpiReplicaSpecs]
              properties:
                mpiReplicaSpecs:
                  description: The pods, under the keys Launcher and Worker.
                  type: object
                  additionalProperties:
                    type: object
                    properties:
                      replicas: {type: integer, format: int32, minimum: 0}
                      restartPolicy:
                        description: Never by default, with which a launcher is tried again in a new pod.
                        type: string
                      template: {type: object, x-kubernetes-preserve-unknown-fields: true}
                slotsPerWorker:
                  description: Ranks that one worker holds.
                  type: integer
                  format: int32
                  default: 1
                runLauncherAsWorker:
                  description: Whether the launcher's pod holds ranks too.
                  type: boolean
                  default: false
                launcherCreationPolicy:
                  type: string
                  enum: [AtStartup, WaitForWorkersReady]
                  default: AtStartup
                mpiImplementation:
                  description: Chooses the format of /etc/mpi/hostfile.
                  type: string
                  enum: [OpenMPI, Intel, MPICH]
                  default: OpenMPI
                sshAuthMountPath:
                  description: Where stand-ins for the keys of ssh are mounted. /root/.ssh by default.
                  type: string
                runPolicy:
                  type: object
                  properties:
                    suspend:
                      description: While this is true, the job has no pods.
                      type: boolean
                      default: false
                    cleanPodPolicy:
                      description: The workers to delete when the job ends. None by default.
                      type: string
                      enum: [None, Running, All]
                    ttlSecondsAfterFinished:
                      description: So long after its end, all the job's pods are deleted.
                      type: integer
                      format: int32
                    activeDeadlineSeconds:
                      description: So long after its start or resumption, the job fails.
                      type: integer
                      format: int64
                    backoffLimit:
                      description: How often a launcher that fails is tried again. 6 by default.
                      type: integer
                      format: int32
                    managedBy:
                      description: Muster leaves a job alone if this is not kubeflow.org/mpi-operator.
                      type: string
                    schedulingPolicy:
                      description: For the job's PodGroup, if the operator has a gang scheduler.
                      type: object
                      properties:
                        minAvailable: {type: integer, format: int32}
                        minResources:
                          type: object
                          additionalProperties: {x-kubernetes-int-or-string: true}
                        priorityClass: {type: string}
                        queue: {type: string}
                        scheduleTimeoutSeconds: {type: integer, format: int32}
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
{{- end }}
