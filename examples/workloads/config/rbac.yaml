apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gangkit-workloads
rules:
  # Patching a Job resumes it once its gang is admitted.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch, patch]
  - apiGroups: [apps, jobset.x-k8s.io, leaderworkerset.x-k8s.io]
    resources: [statefulsets, jobsets, leaderworkersets]
    verbs: [list, watch]
  - apiGroups: [batch, apps, jobset.x-k8s.io, leaderworkerset.x-k8s.io]
    resources: [jobs/status, statefulsets/status, jobsets/status, leaderworkersets/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  # For blockOwnerDeletion, where the OwnerReferencesPermissionEnforcement plugin is on.
  - apiGroups: [batch, apps, jobset.x-k8s.io, leaderworkerset.x-k8s.io]
    resources: [jobs/finalizers, statefulsets/finalizers, jobsets/finalizers, leaderworkersets/finalizers]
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
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gangkit-workloads
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gangkit-workloads}
subjects:
  - {kind: ServiceAccount, namespace: gangkit-workloads, name: operator}
