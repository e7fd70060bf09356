objects:
- apiVersion: scheduling.volcano.sh/v1beta1
  kind: PodGroup
  metadata:
    annotations:
      example.com/note: <1>
      gangkit.github.io/owned: '{"v":1,"fields":{"metadata":{"annotations":{"example.com/note":{}},"labels":{"team":{}}},"spec":{"minMember":{},"minResources":{"count/pods":{},"cpu":{},"nvidia.com/gpu":{},"pods":{},"requests.cpu":{},"requests.nvidia.com/gpu":{}},"minTaskMember":{"head":{},"worker":{}},"networkTopology":{"highestTierName":{},"mode":{}},"priorityClassName":{},"subGroupPolicy":{}}},"digest":"0069416a89bb0866","required":["networkTopology"]}'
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
      count/pods: "6"
      cpu: 9500m
      nvidia.com/gpu: "4"
      pods: "6"
      requests.cpu: 9500m
      requests.nvidia.com/gpu: "4"
    minTaskMember:
      head: 1
      worker: 4
    networkTopology:
      highestTierName: zone
      mode: hard
    priorityClassName: high
    queue: team-a
    subGroupPolicy:
    - labelSelector:
        matchLabels:
          volcano.sh/task-spec: worker
      matchLabelKeys:
      - replica
      minSubGroups: 2
      name: worker
      networkTopology:
        highestTierAllowed: 1
        mode: soft
      subGroupSize: 2
podMarks:
  Head:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: job
        volcano.sh/task-spec: head
    spec:
      containers: null
      schedulerName: volcano
  Worker:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: job
        volcano.sh/task-spec: worker
      labels:
        volcano.sh/task-spec: worker
    spec:
      containers: null
      schedulerName: volcano
  idle:
    metadata:
      annotations:
        scheduling.k8s.io/group-name: job
        volcano.sh/task-spec: idle
    spec:
      containers: null
      schedulerName: volcano
