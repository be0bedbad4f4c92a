"""Makes docs/images/page.png. Given a folder, it puts desktop and phone pictures there instead.

Real Slurm and freshetd play a stockout against the fake EC2. Only the past is staged: the earlier
hours of the chart and the month's earlier spending are written into the database.
"""

import contextlib
import sqlite3
import subprocess
import sys
from datetime import datetime, timezone
from pathlib import Path

from harness.cluster import Cluster, nodeset, pool
from harness.isolation import isolate
from harness.paths import ROOT
from harness.queue import HELD
from harness.scenes import QUICK_PASSES, UNTIL_FINISHED, run_on, wait_for_event
from harness.topologies import card, topology
from harness.web import DESKTOP, PHONE, WEB, Browser

HOUR_MS = 3_600_000
LAUNCHED = [9, 14, 11, 6, 8, 4, 2, 0, 1, 0, 0, 2, 1, 0, 3, 7, 12, 18, 15, 10, 13, 8, 6]
REFUSED = {2: 4, 17: 3, 18: 8, 19: 6, 22: 4}
NODESETS = {
    "cpu": nodeset("cpu-[01-12]", pool("c6i.4xlarge", name="on-demand", price=0.68)),
    "a10": nodeset("a10-[1-8]", pool("g5.12xlarge", name="spot", market="spot", price=2.1),
                   pool("g5.12xlarge", "subnet-b", name="on-demand", price=5.67)),
    "a100": nodeset("a100-[1-4]", pool("p4d.24xlarge", name="on-demand", price=32.77)),
}


def stage_the_past(cluster: Cluster) -> None:
    now = datetime.now(timezone.utc)
    month = datetime(now.year, now.month, 1, tzinfo=timezone.utc)
    first_ms = int(now.timestamp() * 1000) - len(LAUNCHED) * HOUR_MS
    events = [(first_ms + hour * HOUR_MS, kind, f"a10/spot {verb} {count} instances", count)
              for hour, launched in enumerate(LAUNCHED)
              for kind, verb, count in (("launched", "gave", launched),
                                        ("refused", "refused", REFUSED.get(hour, 0))) if count]
    month_ms = int(month.timestamp() * 1000)
    days = [(f"i-{day}", month_ms + day * 24 * HOUR_MS, month_ms + (day * 24 + 10) * HOUR_MS,
             (9 if day % 7 > 4 else 22 + day * 7 % 17) * 1_000_000) for day in range(now.day - 1)]
    with contextlib.closing(sqlite3.connect(cluster.state_dir / "freshet.db")) as db, db:
        db.executemany("INSERT INTO events (time_ms, kind, summary, count) VALUES (?, ?, ?, ?)",
                       events)
        db.executemany("INSERT INTO instances (cloud, id, state, launched_ms, ended_ms, "
                       "price_micros) VALUES ('aws', ?, 4, ?, ?, ?)", days)
        db.executemany("REPLACE INTO settings VALUES (?, ?)", [
            ("month", month_ms), ("month_spent_by_ended", sum(10 * day[3] for day in days))])


def play(cluster: Cluster) -> None:
    cluster.ec2.set_capacity("g5.12xlarge", "subnet-a", 0)
    cluster.ec2.set_capacity("p4d.24xlarge", count=0)
    cards = [card(f"0{i + 1}", f"nvml{i}", model="L40S") for i in range(4)]
    (cluster.folder / "node.xml").write_text(topology(cards[:2], cards[2:], cores=16, host="head"))
    cluster.start(NODESETS, "FirstJobId=4810\n", cluster="lab", web=WEB, reconcile=QUICK_PASSES,
                  budget={"per_hour": 100, "per_month": 15000},
                  queue={"ranks": [{"topology": "node.xml"}]})
    cluster.stop_daemon()
    stage_the_past(cluster)
    cluster.start_daemon()
    first = run_on(cluster, "cpu-[01-05]", "--exclusive")
    run_on(cluster, "a10-[1-3]", "--exclusive")
    cluster.reload_daemon(nodesets={"cpu": {"pools": [
        pool("c7i.4xlarge", name="on-demand", price=0.714)]}})
    cluster.slurm.submit("--constraint=a100", "--nodes=2", "-Jpretrain", script=UNTIL_FINISHED)
    cluster.slurm.submit(f"--dependency=afterok:{first}", "--array=1-200", "-Jscore")
    (cluster.folder / "held").touch()
    for name, gpus in ("finetune", 2), ("evaluate", 1), ("sweep", 2):
        cluster.freshet("submit", f"--name={name}", f"--gpus={gpus}", f"--cpus={4 * gpus}",
                        "--time=2h", f"--chdir={cluster.folder}", "--", *HELD)
    wait_for_event(cluster, "parked")


def save(browser: Browser, path: Path, size: tuple[int, int]) -> None:
    browser.resize(size)
    height = browser.run("return Math.ceil(document.body.getBoundingClientRect().bottom)")
    browser.resize((size[0], height))
    path.write_bytes(subprocess.run(["pngquant", "--nofs", "128", "-"], stdout=subprocess.PIPE,
                                    input=browser.driver.get_screenshot_as_png(),
                                    check=True).stdout)


def main() -> None:
    isolate()
    with Cluster() as cluster, Browser() as browser:
        play(cluster)
        browser.open()
        browser.wait_for_text(".job", "no-capacity")
        browser.wait_for_text(".job", "dependency")
        browser.wait_for_text(".outdated")
        browser.click(".job summary")
        if len(sys.argv) == 1:
            save(browser, ROOT / "docs/images/page.png", DESKTOP)
            return
        for scheme in "light", "dark":
            browser.use_scheme(scheme)
            save(browser, Path(sys.argv[1], f"desktop-{scheme}.png"), DESKTOP)
            save(browser, Path(sys.argv[1], f"phone-{scheme}.png"), PHONE)


if __name__ == "__main__":
    main()
