{{- /*
What null means. It takes a setting away, as everywhere in Helm. A setting that the chart cannot do
without gets its default instead. A template cannot read values.yaml, so these repeat it.
*/ -}}
{{- define "muster.essentials" -}}
image: {repository: muster, pullPolicy: IfNotPresent}
operator: {replicas: 1, installCRD: true, clusterDomain: cluster.local, logLevel: info, logFormat: text}
standingPool: {enabled: true}
worker:
  imagePullPolicy: IfNotPresent
  kind: StatefulSet
  replicas: 1
  autoscaling: {minReplicas: 0, maxReplicas: 10, idleSeconds: 300}
  terminationGracePeriodSeconds: 31536000
agent: {users: [admin], logLevel: info, logFormat: text}
controller:
  replicas: 1
  storage: {size: 10Gi, directory: state}
  etcd: {}
  nodeTimeoutSeconds: 300
  logLevel: info
  logFormat: text
tls: {existingSecrets: {}}
networkPolicy: {enabled: true}
podDisruptionBudget: {enabled: true}
dashboard: {enabled: true}
{{- end }}

{{- /* Settles the nulls in .Values, but not yet those of the pools. Every template begins with it. */}}
{{- define "muster.settleValues" -}}
{{- $own := dict }}
{{- include "muster.overlay" (list $own (omit .Values "pools")) }}
{{- $settled := include "muster.essentials" . | fromYaml }}
{{- include "muster.overlay" (list $settled $own) }}
{{- range $key, $value := $settled }}{{ $_ := set $.Values $key $value }}{{ end }}
{{- end }}

{{- /*
(list BASE OVER [KEEPS_NULLS]): merges OVER into BASE, where a null removes its key. Those within a
`podSpec` are kept, for they are to remove fields of the pod.
*/}}
{{- define "muster.overlay" -}}
{{- $base := first . }}
{{- $keepsNulls := and (eq (len .) 3) (last .) }}
{{- range $key, $value := index . 1 }}
{{- if and (kindIs "invalid" $value) (not $keepsNulls) }}
{{- $_ := unset $base $key }}
{{- else if kindIs "map" $value }}
{{- if not (kindIs "map" (get $base $key)) }}{{ $_ := set $base $key dict }}{{ end }}
{{- include "muster.overlay" (list (get $base $key) $value (or $keepsNulls (eq $key "podSpec"))) }}
{{- else }}
{{- $_ := set $base $key $value }}
{{- end }}
{{- end }}
{{- end }}
