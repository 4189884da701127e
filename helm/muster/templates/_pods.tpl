{{- /* The last steps for a pod's spec: the user's `podSpec` goes over it, and the whole is checked. */ -}}

{{- /* (list $ NAME): where the values have that pool, for messages. */}}
{{- define "muster.keyOfPool" -}}
{{ ternary (print "pools." (last .)) "worker" (kindIs "map" (get ((first .).Values.pools | default dict) (last .))) }}
{{- end }}

{{- /* A quantity such as 500m or 2Gi, as a plain number. */}}
{{- define "muster.number" -}}
{{- $units := dict "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "E" 1e18
  "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 "Ei" 0x1p60 }}
{{- $unit := regexFind "[A-Za-z]+$" (toString .) }}
{{- mulf (toString . | trimSuffix $unit) (get $units $unit | default 1) | printf "%.3f" }}
{{- end }}

{{- /* (list SPEC SETTINGS KEY): SPEC is YAML, and KEY is where the values have the SETTINGS. */}}
{{- define "muster.finishPod" -}}
{{- $spec := first . | fromYaml }}
{{- with $spec.Error }}{{ fail . }}{{ end }}
{{- $settings := index . 1 }}
{{- $over := $settings.podSpec | default dict }}
{{- include "muster.checkPodSpec" (list $spec $settings (last .)) }}
{{- /* Otherwise the pod could not look up the controller's Service. */}}
{{- if $over.hostNetwork }}{{ $_ := set $spec "dnsPolicy" "ClusterFirstWithHostNet" }}{{ end }}
{{- if $over.serviceAccountName }}{{ $_ := set $spec "automountServiceAccountToken" true }}{{ end }}
{{- include "muster.mergePod" (list $spec $over) }}
{{- include "muster.checkPod" (list $spec (last .)) }}
{{- range $spec.initContainers }}
{{- if eq .name "agent" }}{{ include "muster.introduceAgent" (list $spec .) }}{{ end }}
{{- end }}
{{- toYaml $spec }}
{{- end }}

{{- /*
(list SPEC AGENT): tells the keeper who its agent is, since ranks may have another user. The agent
needs no root, and then has the user of Muster's image.
*/}}
{{- define "muster.introduceAgent" -}}
{{- $spec := first . }}
{{- $context := (last .).securityContext }}
{{- $imagesUser := 65532 }}
{{- $user := dig "runAsUser" (dig "securityContext" "runAsUser" $imagesUser $spec) $context | int }}
{{- if eq $user 0 }}
{{- $user = $imagesUser }}
{{- $_ := set $context "runAsUser" $user }}
{{- end }}
{{- $worker := first $spec.containers }}
{{- $_ := set $worker "command" (concat $worker.command (list "--agent-user" (toString $user))) }}
{{- end }}

{{- /* (list BASE OVER): merges OVER into BASE, without losing the items of the chart's own lists. */}}
{{- define "muster.mergePod" -}}
{{- $base := first . }}
{{- range $key, $value := last . }}
{{- $old := get $base $key }}
{{- if kindIs "invalid" $value }}
{{- /* A pool takes back what it has from `worker` in this way, and these have the chart's own parts. */}}
{{- if not (eq $key "containers" "initContainers" "volumes" "securityContext" "imagePullSecrets") }}
{{- $_ := unset $base $key }}
{{- end }}
{{- else if and (kindIs "map" $value) (kindIs "map" $old) }}
{{- include "muster.mergePod" (list $old $value) }}
{{- else if and $old (eq $key "containers" "initContainers" "volumes" "env") }}
{{- $byName := dict }}
{{- range $old }}{{ $_ := set $byName .name . }}{{ end }}
{{- range $value }}
{{- if hasKey $byName .name }}
{{- $item := get $byName .name }}
{{- /* A volume has only one source. */}}
{{- if eq $key "volumes" }}
{{- $given := . }}
{{- range keys $item }}{{ if not (hasKey $given .) }}{{ $_ := unset $item . }}{{ end }}{{ end }}
{{- end }}
{{- include "muster.mergePod" (list $item .) }}
{{- else }}
{{- $_ := set $base $key (append (get $base $key) .) }}
{{- end }}
{{- end }}
{{- else if and $old (eq $key "volumeMounts" "ports" "imagePullSecrets") }}
{{- $_ := set $base $key (concat $old $value) }}
{{- else }}
{{- $_ := set $base $key $value }}
{{- end }}
{{- end }}
{{- end }}

{{- /* (list SPEC SETTINGS KEY): `podSpec` must not undo another value, or what Muster relies on. */}}
{{- define "muster.checkPodSpec" -}}
{{- $spec := first . }}
{{- $settings := index . 1 }}
{{- $key := last . }}
{{- $over := $settings.podSpec | default dict }}
{{- range list "serviceAccountName" "runtimeClassName" "priorityClassName" "nodeSelector" "tolerations"
  "affinity" "terminationGracePeriodSeconds" }}
{{- if and (hasKey $over .) (get $settings .) }}
{{- fail (printf "%s.podSpec.%s contradicts %s.%s: set only the latter" $key . $key .) }}
{{- end }}
{{- end }}
{{- range $field, $value := $over.securityContext }}
{{- /* A default cannot be told from the same number given. */}}
{{- $other := get ($settings.podSecurityContext | default dict) $field | toString }}
{{- if not (has $other (list "" "1000" "65532" (toString $value))) }}
{{- fail (printf "%s.podSpec.securityContext.%s contradicts %s.podSecurityContext: set only the latter" $key $field $key) }}
{{- end }}
{{- end }}
{{- range $list := list "containers" "initContainers" }}
{{- range $own := get $spec $list | default list }}
{{- range $given := get $over $list | default list }}
{{- range list "image" "command" "args" "resources" "restartPolicy" }}
{{- if and (eq $given.name $own.name) (hasKey $given .) }}
{{- fail (printf "%s.podSpec.%s: the chart sets the %s of %q, from its other values" $key $list . $own.name) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{- /*
(list SPEC KEY): what keeps a pod from ever starting. Kubernetes would accept a StatefulSet with most
of these, and say why it has no pods only in an event.
*/}}
{{- define "muster.checkPod" -}}
{{- $spec := first . }}
{{- $key := last . }}
{{- $volumes := dict }}
{{- range $spec.volumes }}
{{- if hasKey $volumes .name }}{{ fail (printf "%s.volumes: the name %q is taken" $key .name) }}{{ end }}
{{- $_ := set $volumes .name true }}
{{- end }}
{{- range concat ($spec.initContainers | default list) $spec.containers }}
{{- $where := printf "%s.podSpec, container %q: " $key .name }}
{{- if eq .name "worker" "controller" }}{{ $where = print $key "." }}{{ end }}
{{- include "muster.checkResources" (list .resources (ternary "agent." $where (eq .name "install" "agent"))) }}

{{- $paths := dict }}
{{- range .volumeMounts }}
{{- if not (hasKey $volumes .name) }}
{{- fail (printf "%svolumeMounts names %q, which is not in %s.volumes" $where .name $key) }}
{{- end }}
{{- if hasKey $paths (toString .mountPath) }}
{{- fail (printf "%svolumeMounts: %s has a volume already" $where .mountPath) }}
{{- end }}
{{- $_ := set $paths (toString .mountPath) true }}
{{- end }}

{{- $context := deepCopy $spec.securityContext }}
{{- range $field, $value := .securityContext }}{{ $_ := set $context $field $value }}{{ end }}
{{- if and $context.runAsNonRoot (eq (toString $context.runAsUser) "0") }}
{{- fail (printf "%s: runAsUser 0 needs %s.podSecurityContext.runAsNonRoot=false" $key $key) }}
{{- end }}
{{- if and $context.privileged (eq (toString $context.allowPrivilegeEscalation) "false") }}
{{- fail (printf "%ssecurityContext.privileged needs allowPrivilegeEscalation=true beside it" $where) }}
{{- end }}
{{- end }}
{{- end }}

{{- /* (list RESOURCES WHERE) */}}
{{- define "muster.checkResources" -}}
{{- $resources := first . | default dict }}
{{- $where := last . }}
{{- range $name, $request := $resources.requests }}
{{- $limit := get ($resources.limits | default dict) $name | toString }}
{{- $asked := include "muster.number" $request | float64 }}
{{- $allowed := include "muster.number" ($limit | default 0) | float64 }}
{{- if and $limit (gt $asked $allowed) }}
{{- fail (printf "%sresources.requests.%s is %v, above resources.limits.%s, which is %s"
  $where $name $request $name $limit) }}
{{- end }}
{{- if and (regexMatch "/|^hugepages-" $name) (ne $asked $allowed) }}
{{- fail (printf "%sresources.requests.%s needs an equal resources.limits.%s" $where $name $name) }}
{{- end }}
{{- end }}
{{- end }}
