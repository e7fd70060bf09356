objects:
- apiVersion: scheduling.k8s.io/v1beta1
  kind: PodGroup
  metadata:
    annotations:
      example.com/note: <1>
      gangkit.github.io/owned: '{"v":1,"fields":{"metadata":{"annotations":{"example.com/note":{}},"labels":{"team":{}}},"spec":{"priorityClassName":{},"schedulingConstraints":{"topology":{}},"schedulingPolicy":{"gang":{"minCount":{}}}}},"digest":"54aa3bccbdc231f4","required":["schedulingConstraints"]}'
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
    priorityClassName: high
    schedulingConstraints:
      topology:
      - key: zone
    schedulingPolicy:
      gang:
        minCount: 5
podMarks:
  Head:
    metadata: {}
    spec:
      containers: null
      priorityClassName: high
      schedulingGroup:
        podGroupName: job
  Worker:
    metadata: {}
    spec:
      containers: null
      priorityClassName: high
      schedulingGroup:
        podGroupName: job
  idle:
    metadata: {}
    spec:
      containers: null
      priorityClassName: high
      schedulingGroup:
        podGroupName: job
