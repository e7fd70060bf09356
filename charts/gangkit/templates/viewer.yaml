# What kubectl gang reads. It is bound to nobody, since it shows every pod of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ print .Release.Name "-viewer" | quote }}}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [nodes, events, resourcequotas, limitranges], verbs: [list]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get]}
  - apiGroups: [batch, apps, jobset.x-k8s.io, leaderworkerset.x-k8s.io]
    resources: [jobs, statefulsets, jobsets, leaderworkersets]
    verbs: [get, list]
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
  {{- with include "gangkit.apiGroup" . }}
  - {apiGroups: [{{ . }}], resources: [podgroups], verbs: [list, watch]}
  {{- end }}
  {{- if has .Values.backend (list "volcano" "kai") }}
  - {apiGroups: [{{ include "gangkit.apiGroup" . }}], resources: [queues], verbs: [get, list]}
  {{- end }}
  {{- if eq .Values.backend "volcano" }}
  - {apiGroups: [topology.volcano.sh], resources: [hypernodes], verbs: [list]}
  {{- end }}
