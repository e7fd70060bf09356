objects:
- apiVersion: scheduling.run.ai/v2alpha2
  kind: PodGroup
  metadata:
    annotations:
      example.com/note: <1>
      gangkit.github.io/owned: '{"v":1,"fields":{"metadata":{"annotations":{"example.com/note":{}},"labels":{"team":{}}},"spec":{"minMember":{},"priorityClassName":{},"subGroups":{},"topologyConstraint":{"requiredTopologyLevel":{},"topology":{}}}},"digest":"85b9983df4ec31a9","required":["topologyConstraint"]}'
    labels:
      team: a
    name: job
    namespace: ml
    ownerReferences:
    - apiVersion: example.com/v1
      blockOwnerDeletion: true
      controller: true
      kind: Job
      name: job
      uid: uid-job
  spec:
    minMember: 5
    priorityClassName: high
    queue: team-a
    subGroups:
    - minMember: 1
      name: head
    - minMember: 4
      name: worker
    - minMember: 0
      name: idle
    - minMember: 0
      name: launcher
    topologyConstraint:
      requiredTopologyLevel: zone
      topology: datacenter
podMarks:
  Head:
    metadata:
      annotations:
        kai.scheduler/skip-podgrouper: "true"
        pod-group-name: job
      labels:
        kai.scheduler/subgroup-name: head
    spec:
      containers: null
      schedulerName: kai-scheduler
  Worker:
    metadata:
      annotations:
        kai.scheduler/skip-podgrouper: "true"
        pod-group-name: job
      labels:
        kai.scheduler/subgroup-name: worker
    spec:
      containers: null
      schedulerName: kai-scheduler
  idle:
    metadata:
      annotations:
        kai.scheduler/skip-podgrouper: "true"
        pod-group-name: job
      labels:
        kai.scheduler/subgroup-name: idle
    spec:
      containers: null
      schedulerName: kai-scheduler
