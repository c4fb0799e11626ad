# The alerts of examples/deploy/monitoring, which a test keeps equal to these.
rules:
  - alert: KubeschedDown
    expr: absent(up{job="kubesched"} == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica of kubesched can be scraped.
  - alert: KubeschedNoLeader
    expr: max by (name) (leader_election_master_status{job="kubesched"}) == 0
    for: 2m
    labels: {severity: critical}
    annotations:
      summary: No replica holds the Lease {{ $labels.name }}, so no pod is being scheduled.
  - alert: KubeschedNoStandby
    expr: count by (name) (leader_election_master_status{job="kubesched"}) == 1
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: Only one replica competes for the Lease {{ $labels.name }}.
  - alert: KubeschedSchedulingErrors
    expr: |
      sum by (profile) (rate(scheduler_schedule_attempts_total{job="kubesched", result="error"}[5m]))
        / sum by (profile) (rate(scheduler_schedule_attempts_total{job="kubesched"}[5m])) > 0.05
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the attempts of {{ $labels.profile }} end in an error."
  # A standby's queue holds every pending pod as active, so these two ask the leader alone.
  - alert: KubeschedBacklog
    expr: |
      scheduler_pending_pods{job="kubesched", queue="active"} > 100
        and on (job, instance) leader_election_master_status == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value }} pods are waiting for their turn."
  - alert: KubeschedPodsUnschedulable
    expr: |
      max_over_time(scheduler_pending_pods{job="kubesched", queue="unschedulable"}[2m]) > 0
        and on (job, instance) leader_election_master_status == 1
    for: 30m
    labels: {severity: info}
    annotations:
      summary: "{{ $value }} pods fit no node."
  - alert: KubeschedApiErrors
    expr: |
      sum by (instance) (rate(rest_client_requests_total{job="kubesched", code=~"401|403|429|5..|<error>"}[5m]))
        / sum by (instance) (rate(rest_client_requests_total{job="kubesched"}[5m])) > 0.05
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $value | humanizePercentage }} of the API requests of {{ $labels.instance }} fail."
  - alert: KubeschedConfigRefused
    expr: scheduler_config_last_reload_successful{job="kubesched"} == 0
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.instance }} refused its changed configuration, and would not start with it."
  - alert: KubeschedEventLoopBlocked
    expr: rate(kubesched_event_loop_lag_seconds_sum{job="kubesched"}[5m]) > 0.5
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: The event loop of {{ $labels.instance }} is blocked {{ $value | humanizePercentage }} of the time.
