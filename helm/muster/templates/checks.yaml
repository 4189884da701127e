{{- /* The rules that join several values, which values.schema.json could only word badly. */ -}}
{{- include "muster.settleValues" . -}}

{{- if not (or .Values.operator.enabled .Values.standingPool.enabled) }}
{{- fail "standingPool.enabled=false leaves nothing to install without operator.enabled=true" }}
{{- end }}

{{- with .Values.controller }}
{{- if and (gt (int .replicas) 1) (not .etcd.url) }}
{{- fail "controller.replicas is above 1, which needs controller.etcd.url" }}
{{- end }}
{{- if ne (empty .etcd.url) (empty .etcd.existingSecret) }}
{{- fail "controller.etcd.url and controller.etcd.existingSecret need each other" }}
{{- end }}
{{- if and .etcd.url .storage.existingClaim }}
{{- fail "controller.storage.existingClaim has no use with controller.etcd.url" }}
{{- end }}
{{- end }}

{{- with .Values.tls }}
{{- if values .existingSecrets | compact }}
{{- range $holder := list "controller" "agent" "admin" }}
{{- if not (get $.Values.tls.existingSecrets $holder) }}
{{- fail (printf "tls.existingSecrets.%s is missing: name all three Secrets, or none" $holder) }}
{{- end }}
{{- end }}
{{- if .revocationList }}
{{- fail "tls.revocationList is for the chart's own CA: put ca.crl into your Secrets" }}
{{- end }}
{{- end }}
{{- end }}

{{- /* A StatefulSet with a longer name is accepted, and then cannot label its pods. */}}
{{- $longestName := 52 }}
{{- if gt (printf "%s-controller" .Release.Name | len) $longestName }}
{{- fail (printf "the release's name may have %d characters" (sub $longestName (len "-controller"))) }}
{{- end }}
{{- range $name, $pool := include "muster.pools" . | fromYaml }}
{{- if eq $name "controller" }}
{{- fail "pools.controller: that name is taken" }}
{{- end }}
{{- if gt (printf "%s-%s" $.Release.Name $name | len) $longestName }}
{{- fail (printf "pools.%s: with the release's, a name may have %d characters" $name $longestName) }}
{{- end }}
{{- include "muster.checkAutoscaling" (list $ $name $pool) }}
{{- /* Most network plugins take the traffic of such a pod for its machine's, which no label selects. */}}
{{- with $.Values.networkPolicy }}
{{- if and ($pool.podSpec).hostNetwork .enabled (toJson .clientsFrom | contains "ipBlock" | not) }}
{{- fail (printf "%s.podSpec.hostNetwork needs the machines' addresses as an ipBlock in networkPolicy.clientsFrom"
  (include "muster.keyOfPool" (list $ $name))) }}
{{- end }}
{{- end }}
{{- end }}
