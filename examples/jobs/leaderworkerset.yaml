# Two replicas of a model server, each on three hosts.
apiVersion: leaderworkerset.x-k8s.io/v1
kind: LeaderWorkerSet
metadata:
  name: serve
  labels:
    gangkit.github.io/gang: "true"
spec:
  replicas: 2
  leaderWorkerTemplate:
    size: 3
    leaderTemplate:
      spec:
        containers:
          - name: router
            image: example.com/serve:1
            resources:
              requests: {cpu: 1, memory: 2Gi}
    workerTemplate:
      spec:
        containers:
          - name: shard
            image: example.com/serve:1
            resources:
              limits: {nvidia.com/gpu: 1}
