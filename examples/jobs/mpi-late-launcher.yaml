# The launcher is created once the workers are ready: the gang is the two workers,
# and its total includes the launcher.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: simulate
spec:
  launcherCreationPolicy: WaitForWorkersReady
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      template:
        spec:
          containers:
            - name: launcher
              image: busybox:1.37
              command: [sleep, "60"]
              resources:
                limits: {cpu: 1}
    Worker:
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: busybox:1.37
              command: [sleep, "600"]
              resources:
                limits: {cpu: 4}
