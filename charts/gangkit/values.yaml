# One of volcano, scheduler-plugins, native, kai and yunikorn. Its scheduler must be installed.
backend: ""
# The pods' schedulerName, if it is not the backend's default.
schedulerName: ""
# Refuse a workload with a setting that the backend lacks, in place of a warning.
strict: false
# Resources that pods request and no node advertises, such as the memory of a shared GPU.
ignoredResources: []
# The namespaces to serve. None means all but the controller's own.
namespaces: []

kai:
  # The queue of a gang that names none, if that is not default-queue.
  defaultQueue: ""
  # The only Topology object that gangs may use. Without it, each names one in KAI's own annotations.
  topology: ""

# The default is gangkit-controller, with the chart's appVersion as its tag.
image: ""
imagePullSecrets: []
replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
priorityClassName: ""
nodeSelector: {}
tolerations: []
ports:
  webhooks: 9443
  metrics: 8080
  probes: 8081
