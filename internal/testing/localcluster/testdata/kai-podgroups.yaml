# Stands in for KAI's PodGroup CRD when KAI_CRDS is not set. It lists only the fields
# that the backend writes, so a misspelt one is pruned and the tests notice.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.run.ai
spec:
  group: scheduling.run.ai
  scope: Namespaced
  names: {kind: PodGroup, plural: podgroups}
  versions:
    - name: v2alpha2
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema:
          type: object
          properties:
            status: {type: object, x-kubernetes-preserve-unknown-fields: true}
            spec:
              type: object
              properties:
                minMember: {type: integer, minimum: 0}
                queue: {type: string}
                priorityClassName: {type: string}
                preemptibility: {type: string, enum: [preemptible, non-preemptible]}
                stalenessGracePeriod: {type: string}
                preemptionDelay: {type: string}
                topologyConstraint: &topology
                  type: object
                  properties:
                    topology: {type: string}
                    requiredTopologyLevel: {type: string}
                    preferredTopologyLevel: {type: string}
                subGroups:
                  type: array
                  items:
                    type: object
                    required: [name]
                    properties:
                      name: {type: string}
                      parent: {type: string}
                      minSubGroup: {type: integer, minimum: 0}
                      topologyConstraint: *topology
                      minMember: {type: integer, minimum: 0}
