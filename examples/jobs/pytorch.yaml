# One master and two workers, which are of no use apart.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: train
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sleep, "60"]
              resources:
                requests: {cpu: 500m, memory: 1Gi}
    Worker:
      replicas: 2
      restartPolicy: OnFailure
      template:
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              command: [sleep, "60"]
              resources:
                requests: {cpu: 2, memory: 4Gi}
                limits: {nvidia.com/gpu: 1}
