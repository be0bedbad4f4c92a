"""The queue on Slurm, as its user types at it: the `gate` fixture."""

from harness.paths import BUILD
from harness.queue import Queue
from harness.wait import wait_for


class Gate(Queue):
    def __init__(self, cluster):
        self.cluster, self.slurm, self.folder = cluster, cluster.slurm, cluster.folder
        self.programs, self.env = BUILD, cluster.env

    def start_on(self, nodes, partitions=None, slurm_conf="", daemon=True, **queue):
        """A cluster with no clouds. `nodes` has the rest of each node's line in slurm.conf."""
        lines = [f"NodeName={name} NodeAddr=127.0.0.1 {rest}" for name, rest in nodes.items()]
        partitions = partitions or {"main": f"{','.join(nodes)} Default=YES"}
        lines += [f"PartitionName={name} Nodes={rest}" for name, rest in partitions.items()]
        self.cluster.configure(clouds=None, boot=None, queue={"run_on": "slurm", **queue})
        self.slurm.write_conf("\n".join(lines), slurm_conf)
        self.slurm.start()
        for name in nodes:
            self.cluster.machines.power_on(name, "127.0.0.1", f"exec slurmd -D -N {name}")
        wait_for(lambda: all(node.state == {"IDLE"} for node in self.slurm.nodes().values()))
        if daemon:
            self.cluster.start_daemon()

    def refusal(self, *options):
        done = self.freshet("submit", *options, "--", "true", check=False)
        assert done.returncode == 1, done.stdout
        return done.stderr

    def wait_for_state(self, name, state):
        return wait_for(lambda: (job := self.job(name))["state"] == state and job,
                        f"{name} to be {state}", interval=0.3)

    def nodes_of(self, name):
        return [share["node"] for share in self.job(name)["allocation"]]

    def output(self, name):
        return self.freshet("logs", name).stdout

    def why(self, name):
        return self.json("why", name)

    def wait_for_cause(self, name, cause):
        return wait_for(lambda: (why := self.why(name))["cause"] == cause and why,
                        f"{name} to wait for {cause}", interval=0.3)
