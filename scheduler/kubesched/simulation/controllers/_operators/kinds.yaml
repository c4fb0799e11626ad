# Where operators' objects keep their pod templates, counts and gangs.
# docs/reference/simulated-cluster.md describes the format.
kinds:
  - group: argoproj.io
    kind: Rollout
    scale: spec.replicas
    selector: spec.selector
    pods:
      - template: spec.template
        templateFrom: spec.workloadRef
        count: spec.replicas | 1
    rollout:
      - {when: [spec.strategy.blueGreen], sideBySide: true}
      # With traffic routing, the stable pods stay until the end.
      - when: [spec.strategy.canary.trafficRouting, "!spec.strategy.canary.dynamicStableScale"]
        sideBySide: true
      - maxSurge: spec.strategy.canary.maxSurge | 25%
        maxUnavailable: spec.strategy.canary.maxUnavailable | 25%
    notSimulated:
      - spec.strategy.canary.steps.*.experiment
      - spec.strategy.canary.steps.*.setCanaryScale
      - spec.strategy.*.antiAffinity.requiredDuringSchedulingIgnoredDuringExecution

  - group: kubeflow.org
    kind: PyTorchJob
    scale: spec.pytorchReplicaSpecs.Worker.replicas
    idle: [spec.runPolicy.suspend, status.completionTime]
    labels: {training.kubeflow.org/job-name: "{name}"}
    pods:
      - each: spec.pytorchReplicaSpecs.*
        template: template
        count: replicas | 1
        labels: {training.kubeflow.org/replica-type: "{role}"}
    gang:
      minMember: spec.runPolicy.schedulingPolicy.minAvailable
      queue: spec.runPolicy.schedulingPolicy.queue
    notSimulated: [spec.elasticPolicy.metrics]

  - group: jobset.x-k8s.io
    kind: JobSet
    idle: [spec.suspend, status.terminalState]
    labels: {jobset.sigs.k8s.io/jobset-name: "{name}"}
    pods:
      - each: spec.replicatedJobs.*
        role: name
        template: template.spec.template
        count: template.spec.parallelism | 1
        atMost: template.spec.completions
        times: replicas | 1
        labels: {jobset.sigs.k8s.io/replicatedjob-name: "{role}"}
    gang: {}
    notSimulated:
      - metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology]
      - spec.replicatedJobs.*.template.metadata.annotations[alpha.jobset.sigs.k8s.io/exclusive-topology]
      - spec.volumeClaimPolicies

  - group: ray.io
    kind: RayCluster
    idle: [spec.suspend]
    labels: {ray.io/cluster: "{name}"}
    pods:
      - each: spec.headGroupSpec
        name: head
        template: template
        labels: &head {ray.io/node-type: head, ray.io/group: headgroup}
      - &workers
        each: spec.workerGroupSpecs.*
        when: ["!suspend"]
        role: groupName
        template: template
        count: replicas | 0
        atLeast: minReplicas
        atMost: maxReplicas
        times: numOfHosts | 1
        autoscaled: $.spec.enableInTreeAutoscaling | $.spec.rayClusterSpec.enableInTreeAutoscaling
        labels: {ray.io/node-type: worker, ray.io/group: "{role}"}
    gang: {queue: "metadata.labels[volcano.sh/queue-name]"}
    notSimulated: [spec.enableInTreeAutoscaling]  # It adds a container to the head.

  - group: ray.io
    kind: RayJob
    idle: [spec.suspend, status.endTime]
    labels: {ray.io/cluster: "{name}"}
    pods:
      - {each: spec.rayClusterSpec.headGroupSpec, name: head, template: template, labels: *head}
      - {<<: *workers, each: spec.rayClusterSpec.workerGroupSpecs.*}
      - name: submitter
        when: [spec.submissionMode=K8sJobMode | !spec.submissionMode]
        template: spec.submitterPodTemplate
        default:
          spec:
            containers:
              - name: ray-job-submitter
                resources: {requests: {cpu: 500m, memory: 200Mi}, limits: {cpu: "1", memory: 1Gi}}
        inGang: false
    gang: {queue: "metadata.labels[volcano.sh/queue-name]"}
    notSimulated: [spec.rayClusterSpec.enableInTreeAutoscaling, spec.submissionMode=SidecarMode]

  - group: leaderworkerset.x-k8s.io
    kind: LeaderWorkerSet
    scale: spec.replicas
    groups: spec.replicas | 1
    labels: {leaderworkerset.sigs.k8s.io/name: "{name}"}
    pods:
      - name: leader
        template: spec.leaderWorkerTemplate.leaderTemplate | spec.leaderWorkerTemplate.workerTemplate
        labels: {leaderworkerset.sigs.k8s.io/group-index: "{group}", leaderworkerset.sigs.k8s.io/worker-index: "0"}
      - name: worker
        template: spec.leaderWorkerTemplate.workerTemplate
        count: spec.leaderWorkerTemplate.size | 1
        less: 1
        labels: {leaderworkerset.sigs.k8s.io/group-index: "{group}"}
    gang: {}
    notSimulated:
      - metadata.annotations[leaderworkerset.sigs.k8s.io/exclusive-topology]
      - metadata.annotations[leaderworkerset.sigs.k8s.io/subgroup-exclusive-topology]
      - spec.leaderWorkerTemplate.volumeClaimTemplates
      - spec.rolloutStrategy.rollingUpdateConfiguration.maxSurge

  - group: batch.volcano.sh
    kind: Job
    idle:
      - status.state.phase=Completed | status.state.phase=Failed
      - status.state.phase=Aborted | status.state.phase=Terminated
    labels: {volcano.sh/job-name: "{name}"}
    podSpec: {schedulerName: spec.schedulerName, priorityClassName: spec.priorityClassName}
    pods:
      - each: spec.tasks.*
        role: name
        template: template
        count: replicas | 0
        labels: {volcano.sh/task-spec: "{role}"}
    gang: {always: true, minMember: spec.minAvailable, queue: spec.queue}
    notSimulated: [spec.networkTopology, spec.volumes, spec.tasks.*.partitionPolicy]
