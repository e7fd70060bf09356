{{- $installed := dig "metadata" "annotations" "gangkit.github.io/backend" .Values.backend (lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name) }}
{{- if ne $installed .Values.backend }}
{{- fail (printf "backend: the release has %s, whose groups would keep their reservations; uninstall it first, which frees them and restarts no pod" $installed) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gangkit.labels" . | nindent 4 }}
  annotations: {gangkit.github.io/backend: {{ .Values.backend | quote }}}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels: {{- include "gangkit.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "gangkit.labels" . | nindent 8 }}
    spec:
      {{- include "gangkit.pod" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name | quote }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gangkit.labels" . | nindent 14 }}
      containers:
        - {{- include "gangkit.container" . | nindent 10 }}
            - --name={{ .Release.Name }}
            - --namespace={{ .Release.Namespace }}
            - --webhook-port={{ .Values.ports.webhooks }}
            - --metrics-address=:{{ .Values.ports.metrics }}
            - --probe-address=:{{ .Values.ports.probes }}
          ports:
            - {name: webhooks, containerPort: {{ .Values.ports.webhooks }}}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            - {name: probes, containerPort: {{ .Values.ports.probes }}}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            periodSeconds: 3
          lifecycle:
            # The API server goes on calling a pod for a moment after it is deleted.
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            - {name: certificates, mountPath: /certificates, readOnly: true}
      volumes:
        - name: certificates
          secret: {secretName: {{ .Release.Name | quote }}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "gangkit.labels" . | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "gangkit.labels" . | nindent 4 }}
spec:
  selector: {{- include "gangkit.labels" . | nindent 4 }}
  ports:
    - {name: webhooks, port: {{ .Values.ports.webhooks }}}
    - {name: metrics, port: {{ .Values.ports.metrics }}}
---
# The controller keeps its certificates here.
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name | quote }}
  namespace: {{ .Release.Namespace | quote }}
