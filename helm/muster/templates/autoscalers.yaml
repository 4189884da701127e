{{- /*
The autoscaler of each pool that asks for one. The controller's metric is the number of pods itself,
so the target is 1 for each pod.
*/ -}}
{{- include "muster.settleValues" . -}}
{{- range $name, $pool := include "muster.pools" . | fromYaml }}
{{- $group := printf "%s-%s" $.Release.Name $name }}
{{- $target := dict "apiVersion" "apps/v1" "kind" "StatefulSet" "name" $group }}
{{- with $pool.autoscaling }}
{{- if eq (toString .kind) "KEDA" }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata: {{- include "muster.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {{ toJson $target }}
  minReplicaCount: {{ int .minReplicas }}
  maxReplicaCount: {{ int .maxReplicas }}
  pollingInterval: 5
  cooldownPeriod: {{ int .idleSeconds }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior: {{- include "muster.scalingBehavior" . | nindent 8 }}
  triggers:
    {{- if .prometheusUrl }}
    - type: prometheus
      metricType: AverageValue
      metadata:
        serverAddress: {{ quote .prometheusUrl }}
        query: {{ printf "max(muster_pool_wanted_nodes{namespace=%q,group=%q})" $.Release.Namespace $group | quote }}
        threshold: "1"
        {{- /* While no controller answers, the pool keeps its size. */}}
        ignoreNullValues: "false"
    {{- else }}
    - type: metrics-api
      metricType: AverageValue
      metadata:
        {{- $host := printf "%s-controller-0.%s-pods.%s.svc" $.Release.Name $.Release.Name $.Release.Namespace }}
        url: http://{{ $host }}:{{ include "muster.metricsPort" $ }}/metrics
        format: prometheus
        valueLocation: {{ printf "muster_pool_wanted_nodes{group=%q}" $group | quote }}
        targetValue: "1"
    {{- end }}
{{- else if eq (toString .kind) "HPA" }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {{- include "muster.metadata" (list $ $name) | nindent 2 }}
spec:
  scaleTargetRef: {{ toJson $target }}
  minReplicas: {{ int .minReplicas }}
  maxReplicas: {{ int .maxReplicas }}
  behavior: {{- include "muster.scalingBehavior" . | nindent 4 }}
  metrics:
    - type: External
      external:
        metric:
          name: muster_pool_wanted_nodes
          selector:
            matchLabels: {group: {{ quote $group }}}
        target: {type: AverageValue, averageValue: "1"}
{{- end }}
{{- end }}
{{- end }}

{{- /* A job starts only when all its pods are there, so they are all added at once. */}}
{{- define "muster.scalingBehavior" -}}
scaleUp:
  policies: [{type: Pods, value: {{ int .maxReplicas }}, periodSeconds: 15}]
scaleDown:
  stabilizationWindowSeconds: {{ int .idleSeconds }}
{{- end }}

{{- /* (list $ NAME POOL): tells the controller what the pool's pods will have. */}}
{{- define "muster.poolArgument" -}}
{{- $name := index . 1 }}
{{- $pool := last . }}
{{- $ := first . }}
{{- $limits := ($pool.resources).limits | default dict }}
{{- $slots := $pool.slots | default (include "muster.number" ($limits.cpu | default 0) | ceil) | int }}
{{- if not $slots }}
{{- $key := include "muster.keyOfPool" (list $ $name) }}
{{- fail (printf "%s.autoscaling needs the size of a pod: set %s.slots or %s.resources.limits.cpu" $key $key $key) }}
{{- end }}
{{- $gpus := include "muster.gpusOfPool" $pool | int -}}
--pool=name={{ $name }},group={{ $.Release.Name }}-{{ $name }}
{{- printf ",max-nodes=%d,slots=%d" (int $pool.autoscaling.maxReplicas) $slots }}
{{- with $limits.memory }},memory={{ include "muster.number" . | float64 | int64 }}B{{ end }}
{{- with $gpus }},gpus={{ . }}{{ end -}}
,label=image={{ $pool.image | default (include "muster.image" $) }}
{{- range regexFindAll "--label[= ][^\\s,]+" (join " " $.Values.agent.extraArgs) -1 -}}
,label={{ substr 8 -1 . }}{{ end }}
{{- end }}

{{- /* (list $ NAME POOL) */}}
{{- define "muster.checkAutoscaling" -}}
{{- $name := index . 1 }}
{{- $pool := last . }}
{{- $ := first . }}
{{- $key := include "muster.keyOfPool" (list $ $name) }}
{{- $own := ternary $.Values.worker (get ($.Values.pools | default dict) $name) (eq $key "worker") }}
{{- with $pool.autoscaling }}
{{- if not .kind }}
{{- $usual := (include "muster.essentials" $ | fromYaml).worker.autoscaling }}
{{- range $field, $value := $own.autoscaling }}
{{- if and $value (ne (toString $value) (toString (get $usual $field))) }}
{{- fail (printf "%s.autoscaling.%s has no use without %s.autoscaling.kind" $key $field $key) }}
{{- end }}
{{- end }}
{{- else }}
{{- if and ($own.autoscaling).prometheusUrl (ne .kind "KEDA") }}
{{- fail (printf "%s.autoscaling.prometheusUrl is only for the kind KEDA" $key) }}
{{- end }}
{{- if regexMatch "(^| )--(slots|memory)\\b" (join " " $.Values.agent.extraArgs) }}
{{- fail (printf "agent.extraArgs must leave --slots and --memory to %s.slots and %s.resources, which autoscaling counts on" $key $key) }}
{{- end }}
{{- if ne $pool.kind "StatefulSet" }}
{{- fail (printf "%s.autoscaling cannot scale a %s: see %s.kind" $key $pool.kind $key) }}
{{- end }}
{{- /* The default of 1 cannot be told from a 1 that was given. */}}
{{- if gt (int $own.replicas) 1 }}
{{- fail (printf "%s.replicas contradicts %s.autoscaling: set its minReplicas instead" $key $key) }}
{{- end }}
{{- if gt (int .minReplicas) (int .maxReplicas) }}
{{- fail (printf "%s.autoscaling.minReplicas is above its maxReplicas, which is %d" $key (int .maxReplicas)) }}
{{- end }}
{{- if and (eq .kind "HPA") (eq (int .minReplicas) 0) }}
{{- fail (printf "%s.autoscaling.minReplicas must be at least 1 for the kind HPA; KEDA can go down to 0" $key) }}
{{- end }}
{{- if and (eq .kind "KEDA") (not .prometheusUrl) (gt (int $.Values.controller.replicas) 1) }}
{{- fail (printf "controller.replicas is above 1, which needs %s.autoscaling.prometheusUrl" $key) }}
{{- end }}
{{- if and (ne .kind "Own") $.Values.networkPolicy.enabled (not $.Values.networkPolicy.metricsFrom) }}
{{- fail (printf "%s.autoscaling needs the metrics, and networkPolicy.metricsFrom lets nobody read them" $key) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
