{{- $name := print .Release.Name "-uninstall" | quote }}
{{- $namespace := .Release.Namespace | quote }}
{{- $hook := toJson (dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded") }}
{{- $lastHook := toJson (set (fromJson $hook) "helm.sh/hook-weight" "1") }}
# This runs once the webhooks and the controller's own permissions are gone, so nothing undoes its work.
apiVersion: batch/v1
kind: Job
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, annotations: {{ $lastHook }}}
spec:
  template:
    spec:
      {{- include "gangkit.pod" . | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: OnFailure
      containers:
        - {{- include "gangkit.container" . | nindent 10 }}
            - --uninstall
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: {{ $namespace }}, annotations: {{ $hook }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $name }}, annotations: {{ $hook }}}
rules: {{- include "gangkit.rules" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $name }}, annotations: {{ $hook }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ $namespace }}}
