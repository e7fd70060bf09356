objects: null
podMarks:
  Head:
    metadata:
      annotations:
        yunikorn.apache.org/schedulingPolicyParameters: gangSchedulingStyle=Hard placeholderTimeoutInSeconds=90
        yunikorn.apache.org/task-group-name: head
        yunikorn.apache.org/task-groups: '[{"name":"head","minMember":1,"minResource":{"cpu":"1"}},{"name":"worker","minMember":4,"minResource":{"cpu":"2","nvidia.com/gpu":"1"}},{"name":"launcher","minMember":1,"minResource":{"cpu":"500m"}}]'
      labels:
        yunikorn.apache.org/app-id: uid-job
        yunikorn.apache.org/queue: team-a
    spec:
      containers: null
      schedulerName: yunikorn
  Worker:
    metadata:
      annotations:
        yunikorn.apache.org/schedulingPolicyParameters: gangSchedulingStyle=Hard placeholderTimeoutInSeconds=90
        yunikorn.apache.org/task-group-name: worker
        yunikorn.apache.org/task-groups: '[{"name":"head","minMember":1,"minResource":{"cpu":"1"}},{"name":"worker","minMember":4,"minResource":{"cpu":"2","nvidia.com/gpu":"1"}},{"name":"launcher","minMember":1,"minResource":{"cpu":"500m"}}]'
      labels:
        yunikorn.apache.org/app-id: uid-job
        yunikorn.apache.org/queue: team-a
    spec:
      containers: null
      schedulerName: yunikorn
  idle:
    metadata:
      annotations:
        yunikorn.apache.org/schedulingPolicyParameters: gangSchedulingStyle=Hard placeholderTimeoutInSeconds=90
        yunikorn.apache.org/task-groups: '[{"name":"head","minMember":1,"minResource":{"cpu":"1"}},{"name":"worker","minMember":4,"minResource":{"cpu":"2","nvidia.com/gpu":"1"}},{"name":"launcher","minMember":1,"minResource":{"cpu":"500m"}}]'
      labels:
        yunikorn.apache.org/app-id: uid-job
        yunikorn.apache.org/queue: team-a
    spec:
      containers: null
      schedulerName: yunikorn
