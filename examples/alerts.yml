# Alerts on freshetd's /metrics, for a scrape job named freshet. See docs/monitoring.md.
groups:
  - name: freshet
    rules:
      - alert: FreshetDown
        expr: up{job="freshet"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: freshetd is not answering, so nothing is launched or terminated.

      - alert: FreshetStrayInstances
        expr: sum without (kind) (freshet_stray_instances{kind!="foreign"}) > 0
        for: 30m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cloud }} is billing for {{ $value }} of our instances that serve no known node."

      - alert: FreshetTerminationStuck
        expr: freshet_longest_termination_seconds > 30 * 60
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.cloud }} has not terminated an instance after half an hour."

      - alert: FreshetPoolHeld
        # A held pool is tried now and then, and a pause holds every pool on purpose.
        expr: >-
          max_over_time(freshet_pool_state{state="held"}[5m]) == 1
          unless on (job, instance) max_over_time(freshet_paused[5m]) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Pool {{ $labels.nodeset }}/{{ $labels.pool }} needs an administrator; see freshet status."

      - alert: FreshetBootsFailing
        expr: freshet_incident{kind="boot-failing"} == 1
        labels: {severity: warning}
        annotations:
          summary: "Instances fail to boot ({{ $labels.incident }}); see freshet status."

      - alert: FreshetLongStockout
        expr: freshet_incident{kind="stockout"} == 1
        labels: {severity: warning}
        annotations:
          summary: "A pool has been refusing for long ({{ $labels.incident }}); see freshet status."

      - alert: FreshetPoolReclaiming
        expr: freshet_incident{kind="reclaiming"} == 1
        labels: {severity: warning}
        annotations:
          summary: "The cloud keeps taking instances back ({{ $labels.incident }}); see freshet status."

      - alert: FreshetGroupsStuck
        expr: freshet_incident{kind="groups-stuck"} == 1
        labels: {severity: warning}
        annotations:
          summary: "Empty placement groups are not deleted ({{ $labels.incident }}); see freshet events."

      - alert: FreshetIdleNodes
        expr: freshet_nodes_idle_too_long > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of {{ $labels.nodeset }}'s nodes are still up after twice their idle time."

      - alert: FreshetViewStale
        expr: freshet_stale == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: freshetd cannot read Slurm or a cloud; see freshet status.

      - alert: FreshetStorageFailing
        expr: freshet_storage_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: freshetd cannot write its database, so nothing is launched or started.

      - alert: FreshetBudgetNearlySpent
        expr: freshet_budget_month_spent / freshet_budget_per_month >= 0.9
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of this month's budget is spent."

      - alert: FreshetBudgetSpent
        expr: freshet_budget_month_spent >= freshet_budget_per_month
        labels: {severity: critical}
        annotations:
          summary: This month's budget is spent, so nothing is launched.

      - alert: FreshetNotifyFailing
        expr: freshet_notify_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "freshetd cannot tell {{ $labels.receiver }}; see freshet status."
