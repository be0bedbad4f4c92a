"""What the tests of failover, reconciling and crashes set up and wait for."""

from harness.cluster import nodeset, pool
from harness.wait import wait_for

FIRST, SECOND = "p4d.24xlarge", "c5.4xlarge"
NO_CAPACITY = "(Code:InsufficientInstanceCapacity)freshet: "
QUICK_PASSES = {"interval": "1s", "orphan_age": "2s"}
QUICK_BREAKER = {"cooldown": "3s", "max_cooldown": "3s"}
UNTIL_FINISHED = "until [ -e finish ]; do sleep 0.5; done"
# The scheduler that lets no job pass another, so that a job in the way stays in the way.
NO_BACKFILL = "SchedulerType=sched/builtin\n"


def start(cluster, a="a-[1-4]", b=None, settings=None, **sections):
    """Nodeset a gets FIRST, and Slurm prefers it to b, which gets SECOND."""
    nodesets = {"a": nodeset(a, pool(FIRST), weight=1, **(settings or {}))}
    if b:
        nodesets["b"] = nodeset(b, pool(SECOND), weight=2)
    cluster.start(nodesets, **{"reconcile": QUICK_PASSES, **sections})
    return cluster.slurm, cluster.ec2


def run_on(cluster, nodes, *options):
    """A job that is running, and goes on until finish()."""
    job = cluster.slurm.submit(f"--nodelist={nodes}", *options, script=UNTIL_FINISHED)
    cluster.slurm.wait_for_job(job, "RUNNING")
    return job


def finish(cluster, *jobs):
    """Lets the jobs complete, and returns how often each was requeued."""
    (cluster.folder / "finish").touch()
    return [cluster.slurm.wait_for_job(job, "COMPLETED").restarts for job in jobs]


def instance_of(cluster, node):
    def find():
        address = cluster.slurm.node(node).address
        return next((each for each in cluster.ec2.live() if each.address == address), None)

    return wait_for(find, f"{node} to have a live instance's address")


def wait_until_available(cluster, *nodes):
    wait_for(lambda: (seen := cluster.slurm.nodes()) and all(seen[n].is_available for n in nodes),
             f"{nodes} to be available")


def wait_for_event(cluster, kind, text=""):
    return wait_for(lambda: [each for each in cluster.events(kind) if text in each["summary"]],
                    f"a {kind} event that says {text!r}", interval=0.3)[0]


def let_passes_go_by(cluster, count=3):
    """Gives the daemon the chance to do what it must not."""
    def listings():
        return sum("Filters" in call.params for call in cluster.ec2.calls_to("DescribeInstances"))

    goal = listings() + count + 1
    wait_for(lambda: listings() >= goal)


def drained(cluster):
    return {name for name, node in cluster.slurm.nodes().items() if "DRAIN" in node.state}


def pool_status(cluster, name="a"):
    [found] = [each for each in cluster.json("status")["nodesets"] if each["name"] == name]
    return found["pools"][0]
