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
