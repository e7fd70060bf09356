apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gangkit-workloads
  annotations:
    cert-manager.io/inject-ca-from: gangkit-workloads/webhook
# The selectors keep an outage of the operator away from all that has not opted in.
webhooks:
  - name: workloads.gangkit.github.io
    clientConfig:
      service: {namespace: gangkit-workloads, name: webhook, path: /workloads}
    objectSelector:
      matchLabels: {gangkit.github.io/gang: "true"}
    rules:
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [statefulsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [jobset.x-k8s.io], apiVersions: [v1alpha2], resources: [jobsets], operations: [CREATE, UPDATE]}
      - {apiGroups: [leaderworkerset.x-k8s.io], apiVersions: [v1], resources: [leaderworkersets], operations: [CREATE, UPDATE]}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
  - name: pods.gangkit.github.io
    clientConfig:
      service: {namespace: gangkit-workloads, name: webhook, path: /pods}
    objectSelector:
      matchExpressions: [{key: gangkit.github.io/role, operator: Exists}]
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
