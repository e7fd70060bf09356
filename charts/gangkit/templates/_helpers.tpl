{{- define "gangkit.labels" -}}
app.kubernetes.io/name: gangkit
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* The pod of the controller, and of the Job that uninstalls it. */}}
{{- define "gangkit.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
priorityClassName: {{ .Values.priorityClassName | quote }}
imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{/* It ends with the arguments, so that more can follow. */}}
{{- define "gangkit.container" -}}
name: controller
image: {{ .Values.image | default (print "gangkit-controller:" .Chart.AppVersion) | quote }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
args:
  - --backend={{ .Values.backend }}
  - --strict={{ .Values.strict }}
  - {{ print "--scheduler-name=" .Values.schedulerName | quote }}
  - {{ print "--kai-default-queue=" .Values.kai.defaultQueue | quote }}
  - {{ print "--kai-topology=" .Values.kai.topology | quote }}
  {{- range .Values.ignoredResources }}
  - {{ print "--ignored-resource=" . | quote }}
  {{- end }}
  {{- range .Values.namespaces }}
  - {{ print "--watch-namespace=" . | quote }}
  {{- end }}
{{- end }}

{{/* The API group of the backend's PodGroups. YuniKorn has none. */}}
{{- define "gangkit.apiGroup" -}}
{{ get (dict "volcano" "scheduling.volcano.sh" "scheduler-plugins" "scheduling.x-k8s.io" "native" "scheduling.k8s.io" "kai" "scheduling.run.ai") .Values.backend }}
{{- end }}

{{- define "gangkit.rules" -}}
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch, delete]
- apiGroups: [batch, apps, jobset.x-k8s.io, leaderworkerset.x-k8s.io]
  resources: [jobs, statefulsets, jobsets, leaderworkersets]
  verbs: [get, list, watch]
- apiGroups: [batch, apps, jobset.x-k8s.io, leaderworkerset.x-k8s.io]
  resources: [jobs/status, statefulsets/status, jobsets/status, leaderworkersets/status]
  verbs: [patch]
# To suspend one while it gives way, and to resume a decorated Job that has the annotation gangkit.github.io/delayed.
- apiGroups: [batch, jobset.x-k8s.io]
  resources: [jobs, jobsets]
  verbs: [patch]
# For blockOwnerDeletion, where the OwnerReferencesPermissionEnforcement plugin is on.
- apiGroups: ["*"]
  resources: ["*/finalizers"]
  verbs: [update]
- apiGroups: [""]
  resources: [limitranges]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [get, list, watch]
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create, patch]
{{- with include "gangkit.apiGroup" . }}
- apiGroups: [{{ . }}]
  resources: [podgroups]
  verbs: [list, watch, create, patch, delete]
{{- end }}
{{- if eq .Values.backend "volcano" }}
# For the cause of a wait.
- apiGroups: [scheduling.volcano.sh]
  resources: [queues]
  verbs: [get, list]
{{- end }}
{{- if eq .Values.backend "scheduler-plugins" }}
# To tell the scheduler of new capacity.
- apiGroups: [""]
  resources: [nodes]
  verbs: [watch]
{{- end }}
{{- if has .Values.backend (list "volcano" "kai") }}
# For what the scheduler says only in an event.
- apiGroups: [""]
  resources: [events]
  verbs: [list]
{{- end }}
{{- end }}
