"""/metrics and the example alert rules, as Debian's promtool and a scraper see them."""

import math
import re
import subprocess
import time

from fakes.ec2 import LAUNCH
from harness.cluster import nodeset, pool
from harness.paths import ROOT
from harness.scenes import FIRST, SECOND, instance_of, run_on
from harness.wait import wait_for
from harness.web import WEB, metrics, wait_for_metrics

RULES = ROOT / "examples/alerts.yml"
CPU, GPU = 'nodeset="cpu",pool="p"', 'nodeset="gpu",pool="q"'


def test_the_rules_pass_their_unit_tests():
    for words in ("check", "rules", RULES), ("test", "rules", ROOT / "tests/alerts_test.yml"):
        done = subprocess.run(["promtool", *words], capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stdout + done.stderr


def test_the_metrics_show_what_the_rules_look_for(cluster):
    cluster.start({"cpu": nodeset("cpu-[1-4]", pool(SECOND, name="p", price=1.25)),
                   "gpu": nodeset("gpu-[1-2]", pool(FIRST, name="q", price=4))},
                  web=WEB, budget={"per_hour": 10, "per_month": 8000},
                  reconcile={"interval": "1s", "orphan_age": "10m"},
                  notify=[{"command": "/bin/true"}])
    wait_for_metrics({f"pool_launched_instances_total{{{CPU}}}": 0, "stale": 0})
    job = run_on(cluster, "cpu-[1-2]")
    stuck = instance_of(cluster, "cpu-1")
    cluster.ec2.fail(LAUNCH, "UnauthorizedOperation", times=math.inf)
    cluster.slurm.submit("--constraint=gpu")
    seen = wait_for_metrics({
        'nodes{nodeset="cpu",state="busy"}': 2, 'nodes{nodeset="gpu",state="blocked"}': 2,
        'instances{cloud="aws",state="running"}': 2, "cost_per_hour": 2.5,
        "budget_per_hour": 10, "budget_committed_per_hour": 2.5, "budget_per_month": 8000,
        'slurm_jobs{state="pending"}': 1, 'slurm_jobs{state="running"}': 1,
        f'pool_state{{{GPU},state="held"}}': 1, f'pool_state{{{GPU},state="ok"}}': 0,
        f'pool_cause{{{GPU},cause="auth",code="UnauthorizedOperation"}}': 1,
        f"pool_launched_instances_total{{{CPU}}}": 2, f"pool_refused_instances_total{{{GPU}}}": 1,
        'incident{kind="pool-held",incident="pool-held/gpu/q"}': 1,
        'nodes_idle_too_long{nodeset="cpu"}': 0, 'nodes_floor{nodeset="cpu"}': 0,
        'instances{cloud="aws",state="kept"}': 0, 'outdated_instances{nodeset="cpu"}': 0,
        'notify_delivered_messages_total{item="1",receiver="/bin/true"}': 1,
        'longest_termination_seconds{cloud="aws"}': 0})
    assert {name.split('"')[3] for name in seen if name.startswith("nodes{")} == {
        "busy", "idle", "booting", "off", "blocked", "down", "unknown"}
    assert 0 < seen["budget_month_spent"] < seen["budget_month_forecast"]
    assert abs(seen["slurm_last_read_timestamp_seconds"] - time.time()) < 600

    served = {"freshet_" + name.partition("{")[0] for name in seen}
    assert set(re.findall(r"freshet_\w+", RULES.read_text())) <= served
    assert served <= set(re.findall(r"freshet_\w+", (ROOT / "docs/monitoring.md").read_text()))

    cluster.ec2.add_instance({**stuck.tags, "freshet-launch": "forgotten"})
    cluster.ec2.add_instance({**stuck.tags, "freshet-owner": "somebody"})
    wait_for_metrics({'stray_instances{cloud="aws",kind="orphan"}': 1,
                      'stray_instances{cloud="aws",kind="foreign"}': 1})
    cluster.reload_daemon(nodesets={"cpu": {"pools": [
        pool(SECOND, name="p", price=1.25, tags={"team": "new"})]}})
    wait_for_metrics({'outdated_instances{nodeset="cpu"}': 2,
                      'outdated_instances{nodeset="gpu"}': 0})
    in_a_week = int(time.time()) + 7 * 86400
    cluster.slurm.update("NodeName=cpu-2", "Comment=freshet-notice:maintenance:"
                         f"{in_a_week}:{instance_of(cluster, 'cpu-2').id}")
    wait_for_metrics({f"pool_notices_total{{{CPU}}}": 1})
    stuck.protected = True
    cluster.slurm.run("scancel", job)
    cluster.slurm.update("NodeName=cpu-1", "State=POWER_DOWN")
    wait_for(lambda: metrics()['longest_termination_seconds{cloud="aws"}'] >= 2, interval=0.5)

    # A reload keeps the counters. A restart begins them anew, which Prometheus expects.
    cluster.reload_daemon(budget=None)
    seen = metrics()
    assert seen[f"pool_launched_instances_total{{{CPU}}}"] == 2 and "budget_per_hour" not in seen
    cluster.restart_daemon()
    assert metrics()[f"pool_launched_instances_total{{{CPU}}}"] == 0
