"""The site on which each released format's database was saved, and what is asked of it."""

from harness.cluster import nodeset, pool
from harness.paths import ROOT
from harness.scenes import FIRST, QUICK_PASSES, SECOND
from harness.topologies import card, topology

FIXTURES = ROOT / "tests/fixtures"


def configure(cluster):
    """Returns the nodesets."""
    (cluster.folder / "node.xml").write_text(topology([card("01", "nvml0")], [card("02", "nvml1")]))
    cluster.configure(reconcile=QUICK_PASSES, budget={"per_month": 1e6},
                      breaker={"cooldown": "1h"}, queue={"ranks": [{"topology": "node.xml"}]})
    return {"a": nodeset("a-[1-3]", pool(FIRST, price=3600)),
            "b": nodeset("b-1", pool(SECOND, price=1))}


def answers(cluster):
    """Without what depends on the time of asking, or on who asks."""
    def pick(items, *keys):
        return [[item[key] for key in keys] for item in items]

    status = cluster.json("status")
    costs = [row for row in cluster.json("cost", "--by=job", "--since=1d")["rows"]
             if row["name"] and row["key"].isdigit()]
    return {
        "paused": status["paused"],
        "pools": [pick(each["pools"], "name", "cause", "code", "attempts", "instances")
                  for each in status["nodesets"]],
        "instances": pick(cluster.instances(), "id", "node", "pool", "state", "address"),
        "costs": sorted(pick(costs, "key", "name", "account")),
        "ended": pick(cluster.json("jobs", "f1")["jobs"], "id", "name", "state", "exit_code",
                      "allocation"),
        "events": pick(cluster.events(), "kind", "summary"),
    }
