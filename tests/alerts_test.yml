# For `promtool test rules`, which test_metrics.py runs.
rule_files: [../examples/alerts.yml]
evaluation_interval: 1m
tests:
  - name: a daemon that is away for longer than a restart
    interval: 1m
    input_series:
      - {series: 'up{job="freshet"}', values: 1 0 0 1 0x10}
      - {series: 'up{job="other"}', values: 0x14}
    alert_rule_test:
      - {eval_time: 8m, alertname: FreshetDown}
      - eval_time: 9m
        alertname: FreshetDown
        exp_alerts:
          - exp_labels: {severity: critical, job: freshet}
            exp_annotations:
              summary: freshetd is not answering, so nothing is launched or terminated.

  - name: strays that last, whatever their kind, unless they are another owner's
    interval: 1m
    input_series:
      - {series: 'freshet_stray_instances{cloud="aws",kind="orphan"}', values: 2x19 0x20}
      - {series: 'freshet_stray_instances{cloud="aws",kind="doubtful"}', values: 0x19 2x20}
      - {series: 'freshet_stray_instances{cloud="swept",kind="orphan"}', values: 5x4 0x35}
      - {series: 'freshet_stray_instances{cloud="shared",kind="foreign"}', values: 1x40}
    alert_rule_test:
      - {eval_time: 29m, alertname: FreshetStrayInstances}
      - eval_time: 30m
        alertname: FreshetStrayInstances
        exp_alerts:
          - exp_labels: {severity: critical, cloud: aws}
            exp_annotations:
              summary: aws is billing for 2 of our instances that serve no known node.

  - name: one termination that never ends, unlike many that do
    interval: 1m
    input_series:
      - {series: 'freshet_longest_termination_seconds{cloud="aws"}', values: 0+60x40}
      - {series: 'freshet_longest_termination_seconds{cloud="busy"}', values: 90x40}
    alert_rule_test:
      - {eval_time: 30m, alertname: FreshetTerminationStuck}
      - eval_time: 31m
        alertname: FreshetTerminationStuck
        exp_alerts:
          - exp_labels: {severity: critical, cloud: aws}
            exp_annotations:
              summary: aws has not terminated an instance after half an hour.

  - name: a pool that is held between its tries, unlike a paused or an empty one
    interval: 1m
    input_series:
      - series: 'freshet_pool_state{instance="a",nodeset="gpu",pool="x",state="held"}'
        values: 1x5 0 1x10
      - series: 'freshet_pool_state{instance="a",nodeset="gpu",pool="y",state="unavailable"}'
        values: 1x17
      - series: 'freshet_pool_state{instance="b",nodeset="gpu",pool="x",state="held"}'
        values: 1x17
      - {series: 'freshet_paused{instance="a"}', values: 0x17}
      - {series: 'freshet_paused{instance="b"}', values: 1x17}
    alert_rule_test:
      - {eval_time: 9m, alertname: FreshetPoolHeld}
      - eval_time: 10m
        alertname: FreshetPoolHeld
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, nodeset: gpu, pool: x, state: held}
            exp_annotations:
              summary: Pool gpu/x needs an administrator; see freshet status.

  - name: a view that stays stale, and a database that stays unwritable
    interval: 1m
    input_series:
      - {series: freshet_stale, values: 1 1 0 1x12}
      - {series: freshet_storage_failing, values: 1 0 1x5}
    alert_rule_test:
      - {eval_time: 12m, alertname: FreshetViewStale}
      - eval_time: 13m
        alertname: FreshetViewStale
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: freshetd cannot read Slurm or a cloud; see freshet status.
      - {eval_time: 3m, alertname: FreshetStorageFailing}
      - eval_time: 4m
        alertname: FreshetStorageFailing
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: freshetd cannot write its database, so nothing is launched or started.

  - name: a month that is nearly spent, unlike one with no cap
    interval: 1m
    input_series:
      - {series: 'freshet_budget_month_spent{instance="a"}', values: 7100 7200 0}
      - {series: 'freshet_budget_per_month{instance="a"}', values: 8000x2}
      - {series: 'freshet_budget_month_spent{instance="b"}', values: 9000x2}
    alert_rule_test:
      - {eval_time: 0m, alertname: FreshetBudgetNearlySpent}
      - eval_time: 1m
        alertname: FreshetBudgetNearlySpent
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: 90% of this month's budget is spent.
      - {eval_time: 2m, alertname: FreshetBudgetNearlySpent}

  - name: each incident fires its own alert, until it is over
    interval: 1m
    input_series:
      - {series: 'freshet_incident{kind="boot-failing",incident="boot-failing/a/p"}', values: 1x4 stale}
      - {series: 'freshet_incident{kind="stockout",incident="stockout/b/q"}', values: 1x9}
      - {series: 'freshet_incident{kind="reclaiming",incident="reclaiming/b/s"}', values: 1x9}
      - {series: 'freshet_incident{kind="groups-stuck",incident="groups-stuck/aws"}', values: 1x9}
    alert_rule_test:
      - eval_time: 4m
        alertname: FreshetPoolReclaiming
        exp_alerts:
          - exp_labels: {severity: warning, kind: reclaiming, incident: reclaiming/b/s}
            exp_annotations:
              summary: The cloud keeps taking instances back (reclaiming/b/s); see freshet status.
      - eval_time: 4m
        alertname: FreshetGroupsStuck
        exp_alerts:
          - exp_labels: {severity: warning, kind: groups-stuck, incident: groups-stuck/aws}
            exp_annotations:
              summary: Empty placement groups are not deleted (groups-stuck/aws); see freshet events.
      - eval_time: 4m
        alertname: FreshetBootsFailing
        exp_alerts:
          - exp_labels: {severity: warning, kind: boot-failing, incident: boot-failing/a/p}
            exp_annotations:
              summary: Instances fail to boot (boot-failing/a/p); see freshet status.
      - {eval_time: 5m, alertname: FreshetBootsFailing}
      - eval_time: 4m
        alertname: FreshetLongStockout
        exp_alerts:
          - exp_labels: {severity: warning, kind: stockout, incident: stockout/b/q}
            exp_annotations:
              summary: A pool has been refusing for long (stockout/b/q); see freshet status.

  - name: nodes that stay idle, unlike one that Slurm was slow to power down
    interval: 1m
    input_series:
      - {series: 'freshet_nodes_idle_too_long{nodeset="gpu"}', values: 3x5}
      - {series: 'freshet_nodes_idle_too_long{nodeset="cpu"}', values: 1 1 0x3}
    alert_rule_test:
      - eval_time: 2m
        alertname: FreshetIdleNodes
        exp_alerts:
          - exp_labels: {severity: warning, nodeset: gpu}
            exp_annotations:
              summary: 3 of gpu's nodes are still up after twice their idle time.

  - name: a budget that runs out
    interval: 1m
    input_series:
      - {series: freshet_budget_month_spent, values: 99 100}
      - {series: freshet_budget_per_month, values: 100 100}
    alert_rule_test:
      - {eval_time: 0m, alertname: FreshetBudgetSpent}
      - eval_time: 1m
        alertname: FreshetBudgetSpent
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: This month's budget is spent, so nothing is launched.

  - name: a receiver that is down for longer than a hiccup
    interval: 1m
    input_series:
      - {series: 'freshet_notify_failing{receiver="/etc/chat"}', values: 1x20}
      - {series: 'freshet_notify_failing{receiver="/bin/tell"}', values: 1x5 0x14}
    alert_rule_test:
      - {eval_time: 14m, alertname: FreshetNotifyFailing}
      - eval_time: 15m
        alertname: FreshetNotifyFailing
        exp_alerts:
          - exp_labels: {severity: warning, receiver: /etc/chat}
            exp_annotations:
              summary: freshetd cannot tell /etc/chat; see freshet status.
