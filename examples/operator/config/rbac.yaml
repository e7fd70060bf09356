apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangkit-example
rules:
  # The operator's own work.
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs, mpijobs, paddlejobs, pytorchjobs, tfjobs, xgboostjobs]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs/status, mpijobs/status, paddlejobs/status, pytorchjobs/status, tfjobs/status, xgboostjobs/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  # For blockOwnerDeletion, where the OwnerReferencesPermissionEnforcement plugin is on.
  - apiGroups: [kubeflow.org]
    resources: [jaxjobs/finalizers, mpijobs/finalizers, paddlejobs/finalizers, pytorchjobs/finalizers, tfjobs/finalizers, xgboostjobs/finalizers]
    verbs: [update]
  # gangkit on every backend. Keep the API groups of those that you use.
  - apiGroups: [scheduling.volcano.sh, scheduling.x-k8s.io, scheduling.k8s.io, scheduling.run.ai]
    resources: [podgroups]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
  # The cause of a wait on Volcano.
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  # Options.Lookups.
  - apiGroups: [""]
    resources: [limitranges]
    verbs: [list, watch]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangkit-example
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangkit-example}
subjects:
  - {kind: ServiceAccount, namespace: gangkit-example, name: operator}
