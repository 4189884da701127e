{{- /*
The pools. In each pod the user's image runs the keeper, and so the ranks, and the agent is beside it.

A StatefulSet suits them: jobs fill nodes in the order of their names, and it removes the last.
*/ -}}
{{- include "muster.settleValues" . -}}
{{- range $name, $pool := include "muster.pools" . | fromYaml }}
{{- $selector := include "muster.poolSelector" (list $ $name) }}
---
apiVersion: apps/v1
kind: {{ $pool.kind }}
metadata: {{- include "muster.metadata" (list $ $name) | nindent 2 }}
spec:
  {{- if eq $pool.kind "StatefulSet" }}
  {{- if not $pool.autoscaling.kind }}
  replicas: {{ int $pool.replicas }}
  {{- end }}
  serviceName: {{ $.Release.Name }}-pods
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels: {{- $selector | nindent 6 }}
  template:
    metadata: {{- include "muster.podMetadata" (list $pool $selector "worker") | nindent 6 }}
    spec:
      {{- $spec := include "muster.workerPod" (list $ $name $pool) }}
      {{- include "muster.finishPod" (list $spec $pool (include "muster.keyOfPool" (list $ $name))) | nindent 6 }}
{{- end }}

{{- /* (list $ NAME POOL) */}}
{{- define "muster.workerPod" }}
{{- $name := index . 1 }}
{{- $pool := last . }}
{{- $ := first . }}
{{- $keeperDirectory := include "muster.keeperDirectory" $ }}
{{ include "muster.podSpec" (list $ $pool) }}
terminationGracePeriodSeconds: {{ int $pool.terminationGracePeriodSeconds }}
initContainers:
  - name: install
    {{- include "muster.ownContainer" $ | nindent 4 }}
    command: [/usr/libexec/muster/muster-keeper, --install, {{ $keeperDirectory }}]
    resources: {{- $.Values.agent.resources | default dict | toYaml | nindent 6 }}
    volumeMounts:
      - {name: muster-libexec, mountPath: {{ $keeperDirectory }}}
  {{- /*
  As a sidecar it is stopped only after the keeper, which needs it to drain. It must have no
  startup probe: the keeper's container would wait for that, and the agent for the keeper.
  */}}
  - name: agent
    restartPolicy: Always
    {{- include "muster.ownContainer" $ | nindent 4 }}
    args:
      - agent
      - --sidecar
      - --controller={{ include "muster.controllerAddress" $ }}
      - --listen=[$(POD_IP)]:{{ include "muster.agentPort" $ }}
      - --name=$(POD_NAME)
      - --run-dir=/.muster/run
      - --memory=$(WORKER_MEMORY)B
      - --label=pool={{ $name }}
      - {{ $pool.image | default (include "muster.image" $) | print "--label=image=" | quote }}
      - {{ join "," $.Values.agent.users | print "--users=" | quote }}
      {{- with $pool.slots }}
      - --slots={{ int . }}
      {{- end }}
      {{- include "muster.daemonArguments" $.Values.agent | nindent 6 }}
    env:
      - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
      - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
      - name: WORKER_MEMORY
        valueFrom: {resourceFieldRef: {containerName: worker, resource: limits.memory}}
      {{- include "muster.gpusOfAgent" $pool | nindent 6 }}
    ports:
      - {name: tcp-muster, containerPort: {{ include "muster.agentPort" $ }}}
      - {name: metrics, containerPort: {{ include "muster.metricsPort" $ }}}
    {{- include "muster.probes" $ | nindent 4 }}
    resources: {{- $.Values.agent.resources | default dict | toYaml | nindent 6 }}
    volumeMounts:
      - {name: muster-run, mountPath: /.muster/run}
      - {name: muster-tls, mountPath: /.muster/tls, readOnly: true}
containers:
  - name: worker
    image: {{ $pool.image | default (include "muster.image" $) | quote }}
    imagePullPolicy: {{ $pool.imagePullPolicy }}
    {{- include "muster.securityContext" $pool.securityContext | nindent 4 }}
    command:
      - {{ $keeperDirectory }}/muster-keeper
      - --stay
      - --clear-shm
      - --listen
      - /.muster/run/keeper.sock
      {{- /* More than controller.nodeTimeoutSeconds may be, so that it alone decides. */}}
      - --grace-ms
      - "630000"
    {{- with $pool.env }}
    env: {{- toYaml . | nindent 6 }}
    {{- end }}
    resources: {{- $pool.resources | default dict | toYaml | nindent 6 }}
    volumeMounts:
      - {name: muster-libexec, mountPath: {{ $keeperDirectory }}, readOnly: true}
      - {name: muster-run, mountPath: /.muster/run}
      - {name: muster-shm, mountPath: /dev/shm}
      - {name: muster-tmp, mountPath: /tmp}
      {{- with $pool.volumeMounts }}{{ toYaml . | nindent 6 }}{{ end }}
volumes:
  - {name: muster-libexec, emptyDir: {}}
  - {name: muster-run, emptyDir: {}}
  - {name: muster-shm, emptyDir: {medium: Memory}}
  - {name: muster-tmp, emptyDir: {}}
  - name: muster-tls
    secret: {secretName: {{ include "muster.secretName" (list $ "agent") | quote }}}
  {{- with $pool.volumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{- /*
The agent finds all GPUs of the machine, and must offer only as many as the user's container has.
Nothing is said where that gets them in another way than by a limit on whole ones.
*/}}
{{- define "muster.gpusOfAgent" -}}
{{- $limits := (.resources).limits | default dict | toJson }}
{{- $hasLimit := ne (include "muster.gpusOfPool" .) "0" }}
{{- $fields := pick . "env" "podSpec" "securityContext" | toJson }}
{{- $fields = regexReplaceAll `VISIBLE_DEVICES","value":"(void|none)?"` $fields "" }}
{{- if not (or
  (regexMatch `VISIBLE_DEVICES|ZE_AFFINITY_MASK|resourceClaims|"privileged":true` $fields)
  (and (not $hasLimit) (or .runtimeClassName (regexMatch "(nvidia|amd|intel)[.]com/" $limits)))) }}
{{- $numbers := include "muster.gpusOfPool" . | int | until | join "," | default "-1" }}
{{- range list "CUDA_VISIBLE_DEVICES" "ROCR_VISIBLE_DEVICES" "ZE_AFFINITY_MASK" }}
- {name: {{ . }}, value: {{ quote $numbers }}}
{{- end }}
{{- end }}
{{- end }}

{{- define "muster.gpusOfPool" -}}
{{- $gpus := 0 }}
{{- range $resource, $count := (.resources).limits }}
{{- if hasSuffix "/gpu" $resource }}{{ $gpus = add $gpus $count }}{{ end }}
{{- end }}
{{- $gpus }}
{{- end }}
