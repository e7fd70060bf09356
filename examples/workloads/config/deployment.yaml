apiVersion: v1
kind: Namespace
metadata:
  name: gangkit-workloads
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: gangkit-workloads
  name: operator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: gangkit-workloads
  name: operator
spec:
  # The example does not elect a leader, so two must never run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: gangkit-workloads}
  template:
    metadata:
      labels: {app: gangkit-workloads}
    spec:
      serviceAccountName: operator
      containers:
        - name: operator
          # No image is published: build one whose entry point is ./examples/workloads.
          image: gangkit-workloads:dev
          args: [-backend=auto]
          ports:
            - {name: webhook, containerPort: 9443}
          volumeMounts:
            - {name: certs, mountPath: /certs, readOnly: true}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: certs, secret: {secretName: webhook-tls}}
---
apiVersion: v1
kind: Service
metadata:
  namespace: gangkit-workloads
  name: webhook
spec:
  selector: {app: gangkit-workloads}
  ports:
    - {port: 443, targetPort: webhook}
