apiVersion: v1
kind: Namespace
metadata:
  name: gangkit-example
---
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: gangkit-example
  name: operator
---
apiVersion: apps/v1
kind: Deployment
metadata:
  namespace: gangkit-example
  name: operator
spec:
  # The example does not elect a leader, so two must never run at once.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: gangkit-example}
  template:
    metadata:
      labels: {app: gangkit-example}
    spec:
      serviceAccountName: operator
      containers:
        - name: operator
          # No image is published: build one whose entry point is ./examples/operator.
          image: gangkit-example-operator:dev
          args: [-backend=auto, "-metrics-bind-address=:8080"]
          ports:
            - {name: metrics, containerPort: 8080}
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
