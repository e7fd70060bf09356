objects:
- apiVersion: scheduling.x-k8s.io/v1alpha1
  kind: PodGroup
  metadata:
    annotations:
      example.com/note: <1>
      gangkit.github.io/owned: '{"v":1,"fields":{"metadata":{"annotations":{"example.com/note":{}},"labels":{"team":{}}},"spec":{"minMember":{},"minResources":{"cpu":{},"nvidia.com/gpu":{}},"scheduleTimeoutSeconds":{}}},"digest":"1d3b3161570b19e5"}'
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
    minResources:
      cpu: 9500m
      nvidia.com/gpu: "4"
    scheduleTimeoutSeconds: 90
podMarks:
  Head:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: job
    spec:
      containers: null
      schedulerName: scheduler-plugins-scheduler
  Worker:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: job
    spec:
      containers: null
      schedulerName: scheduler-plugins-scheduler
  idle:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: job
    spec:
      containers: null
      schedulerName: scheduler-plugins-scheduler
