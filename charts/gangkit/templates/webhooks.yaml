{{- define "gangkit.webhook" -}}
clientConfig:
  service: {name: {{ .Release.Name | quote }}, namespace: {{ .Release.Namespace | quote }}, port: {{ .Values.ports.webhooks }}, path: {{ .path }}}
namespaceSelector:
  matchExpressions:
    - {key: kubernetes.io/metadata.name, operator: NotIn, values: [{{ .Release.Namespace | quote }}]}
    {{- with .Values.namespaces }}
    - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
    {{- end }}
timeoutSeconds: 10
sideEffects: None
admissionReviewVersions: [v1]
{{- end }}

{{- define "gangkit.workloadRules" -}}
- {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
- {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}
- {apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE, UPDATE]}
- {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE]}
{{- end }}

{{- $label := "metadata.?labels[?'gangkit.github.io/gang'].orValue('')" }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: {{ .Release.Name | quote }}}
webhooks:
  # It sees only what could change a gang. So in an outage a workload can still be scaled, suspended, unlabelled and deleted.
  - name: workloads.gangkit.github.io
    {{- include "gangkit.webhook" (merge (dict "path" "/workloads") .) | nindent 4 }}
    failurePolicy: Fail
    rules: {{- include "gangkit.workloadRules" . | nindent 6 }}
    objectSelector:
      matchLabels: {gangkit.github.io/gang: "true"}
    matchConditions:
      - name: opts-in
        expression: object.{{ $label }} == 'true' && !has(object.metadata.deletionTimestamp)
      - name: is-no-part-of-another
        expression: >-
          !(object.kind == 'Job' && 'jobset.sigs.k8s.io/jobset-name' in object.metadata.?labels.orValue({})) &&
          !(object.kind == 'StatefulSet' && 'leaderworkerset.sigs.k8s.io/name' in object.metadata.?labels.orValue({}))
      - name: changes-its-gang
        expression: >-
          oldObject == null || oldObject.{{ $label }} != 'true' ||
          ['template', 'replicatedJobs', 'leaderWorkerTemplate'].exists(field, object.spec[?field] != oldObject.spec[?field]) ||
          object.metadata.?annotations.orValue({}).exists(key, key.startsWith('gangkit.github.io/') && key != 'gangkit.github.io/giving-way' &&
          object.metadata.annotations[?key] != oldObject.metadata.?annotations[?key])

  # It warns of a label that does nothing, sees a workload opt out, and sees a StatefulSet ask for another queue.
  - name: labels.gangkit.github.io
    {{- include "gangkit.webhook" (merge (dict "path" "/workloads") .) | nindent 4 }}
    failurePolicy: Ignore
    rules:
      {{- include "gangkit.workloadRules" . | nindent 6 }}
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, daemonsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [batch], apiVersions: [v1], resources: [cronjobs], operations: [CREATE, UPDATE]}
    objectSelector:
      matchExpressions: [{key: gangkit.github.io/gang, operator: Exists}]
    matchConditions:
      - name: is-news
        expression: >-
          object.{{ $label }} != 'true' || object.kind in ['Deployment', 'DaemonSet', 'CronJob']
          ? oldObject == null || oldObject.{{ $label }} != object.{{ $label }} || oldObject.spec != object.spec
          : object.kind == 'StatefulSet' && oldObject != null &&
          ['labels', 'annotations'].exists(field, object.metadata[?field] != oldObject.metadata[?field])

  - name: pods.gangkit.github.io
    {{- include "gangkit.webhook" (merge (dict "path" "/pods") .) | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchLabels: {gangkit.github.io/gang: "true"}

  # The templates of a decorated LeaderWorkerSet cannot name each replica's group.
  - name: decorated-pods.gangkit.github.io
    {{- include "gangkit.webhook" (merge (dict "path" "/decorated-pods") .) | nindent 4 }}
    failurePolicy: Fail
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    objectSelector:
      matchExpressions:
        - {key: gangkit.github.io/role, operator: Exists}
        - {key: gangkit.github.io/gang, operator: DoesNotExist}
