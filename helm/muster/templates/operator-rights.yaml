{{- /* The operator's account. It may do what it does and no more: it cannot read a Secret or enter a pod. */ -}}
{{- include "muster.settleValues" . -}}
{{- $operator := .Values.operator }}
{{- if $operator.enabled }}
{{- $name := print .Release.Name "-operator" }}
{{- $subjects := list (dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "muster.metadata" (list . "operator") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "muster.metadata" (list . "operator") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, update], resourceNames: [{{ $name }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "muster.metadata" (list . "operator") | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: {{ toJson $subjects }}

{{- /* These two are outside the release's namespace, so their name has it. */}}
{{- $kind := ternary "ClusterRole" "Role" (empty $operator.namespace) }}
{{- $metadata := include "muster.metadata" (list . (print "operator-" .Release.Namespace)) | fromYaml }}
{{- $_ := unset $metadata "namespace" }}
{{- with $operator.namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [kubeflow.org], resources: [mpijobs], verbs: [list, watch]}
  {{- /* Some clusters ask for the second of whoever names an owner. */}}
  - {apiGroups: [kubeflow.org], resources: [mpijobs/status, mpijobs/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [services], verbs: [list, watch, create, delete]}
  {{- if .Values.imagePullSecrets }}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  {{- end }}
  - {apiGroups: [""], resources: [configmaps], verbs: [list, watch, create, patch]}
  - {apiGroups: [""], resources: [secrets, events], verbs: [create]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, create, patch, delete]}
  {{- with $operator.gangScheduler }}
  - apiGroups: [{{ eq . "volcano" | ternary "scheduling.volcano.sh" "scheduling.x-k8s.io" }}]
    resources: [podgroups]
    verbs: [list, watch, create, patch, delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $metadata.name }}}
subjects: {{ toJson $subjects }}
{{- end }}
