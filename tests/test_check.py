"""`freshet check`, with no daemon and no controller."""

import json
import math
import os
import shutil
import subprocess

import pytest

from fakes import gce as fake_gce, oci as fake_oci
from harness.ec2_provider import ec2_fixture  # noqa: F401
from harness.gce_provider import gce_fixture  # noqa: F401
from harness.oci_provider import oci_fixture  # noqa: F401
from harness.paths import BUILD, FRESHET
from harness.rack import Rack

CONFIG = """\
cluster: lab
state_dir: state
slurm: {conf: slurm.conf}
clouds:
  aws: {provider: ec2, region: us-east-1}
nodesets:
  gpu:
    nodes: gpu-[1-4]
    cpus: 8
    memory: 16G
    gpus: 2
    gpu_type: a10
    static: 1
    boot_timeout: 5m
    pools:
      - {name: a, cloud: aws, template: node, type: g5.xlarge, subnet: subnet-a}
"""
HEAD = "ClusterName=lab\nSlurmctldHost=head\n"
SLURM_CONF = HEAD + f"""\
ResumeProgram={BUILD}/freshet-resume
SuspendProgram={BUILD}/freshet-suspend
ResumeFailProgram={BUILD}/freshet-resume-fail
ResumeRate=0
ResumeTimeout=600
PrivateData=jobs,cloud
SuspendExcNodes=gpu-1
GresTypes=gpu
NodeName=DEFAULT RealMemory=16384 State=CLOUD
NodeName=gpu-[1-4] CPUs=8 Gres=gpu:a10:2
PartitionName=p Nodes=gpu-[1-4] SuspendTime=600
"""


class Site:
    def __init__(self, folder):
        self.folder, self.env = folder, dict(os.environ)
        self.config, self.conf = folder / "freshet.yaml", folder / "slurm.conf"
        self.config.write_text(CONFIG)
        self.conf.write_text(SLURM_CONF)

    def edit(self, old, new):
        [path] = [path for path in (self.config, self.conf) if old in path.read_text()]
        path.write_text(path.read_text().replace(old, new, 1))

    def add_prolog(self):
        self.conf.write_text(f"{self.conf.read_text()}PrologSlurmctld={BUILD}/freshet-prolog\n")

    def run(self, *words):
        return subprocess.run([FRESHET, "--config", self.config, *words], env=self.env, text=True,
                              capture_output=True, timeout=120)

    def expect(self, *expected, cloud=False):
        """Each is "SEVERITY FILE:LINE words of the message"."""
        done = self.run("check", "--json", *["--cloud"] * cloud)
        found = json.loads(done.stdout)["problems"]
        assert len(found) == len(expected), found
        for problem, (severity, place, words) in zip(found, (e.split(" ", 2) for e in expected)):
            assert (problem["severity"], f"{problem['file']}:{problem['line']}") == (
                severity, f"{self.folder}/{place}"), problem
            assert words in problem["message"]
        assert done.returncode == any(each["severity"] == "error" for each in found)
        assert not (self.folder / "state").exists()


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


def test_a_last_line_that_may_be_cut_off_is_not_passed_over(site):
    site.config.write_text(CONFIG + "reconcile:\n  interval: 1m")
    site.expect("warning freshet.yaml:None cut off")


@pytest.mark.parametrize("options", [[], ["--hooks"]])
def test_what_slurm_conf_prints_is_clean(site, options):
    site.edit("nodesets:\n", "nodesets:\n  cpu: {nodes: 'c[01-20]', cpus: 6, threads_per_core: 2, "
              "memory: 1G, partition: b, static: c07, boot_timeout: 1h, pools: [{cloud: aws, "
              "template: t}], idle: 90s}\n")
    site.conf.write_text(HEAD + "Include freshet.conf\n")
    printed = site.run("slurm-conf")
    assert "may leave out settings of yours" in printed.stderr
    lines = printed.stdout
    if options:
        own = [line for line in lines.splitlines(True) if line.startswith(("Node", "Part", "Gres"))]
        lines = site.run("slurm-conf", *options).stdout + "".join(own)
    (site.folder / "freshet.conf").write_text(lines)
    done = site.run("check")
    assert (done.returncode, done.stdout) == (0, "No problems found.\n")


@pytest.mark.parametrize("old, new", [
    ("CPUs=8", "Sockets=2 CoresPerSocket=2 ThreadsPerCore=2"),
    ("CPUs=8", "Boards=2 SocketsPerBoard=2 CoresPerSocket=2"),
    ("CPUs=8", "cpus=8 Sockets=1 CoresPerSocket=8 ThreadsPerCore=2"),
    ("gpu:a10:2", "gpu:a10:1,mps:200,gpu:a10:1"),
    ("PartitionName=p Nodes=gpu-[1-4]",
     "NodeName=old[1-9] State=UNKNOWN\nSuspendExcNodes=gpu-1,old[1-9]\nPartitionName=p Nodes=ALL"),
    ("PartitionName=p Nodes=gpu-[1-4]", "NodeSet=s Nodes=gpu-[1-4]\nPartitionName=p Nodes=s"),
    ("\nPartitionName=p Nodes=gpu-[1-4]",
     " Feature=x,y\nNodeSet=s Feature=y\nPartitionName=p Nodes=s"),
    ("SuspendExcNodes=gpu-1", "SuspendExcParts=q\nPartitionName=q Nodes=gpu-1"),
    ("ResumeTimeout=600", "ResumeTimeout=9\nPartitionName=DEFAULT ResumeTimeout=600")])
def test_other_ways_to_say_the_same_are_clean(site, old, new):
    site.edit(old, new)
    site.expect()


@pytest.mark.parametrize("old, new, expected", [
    ("ClusterName=lab", "", "error slurm.conf:None ClusterName is not set"),
    ("=head", "=head\nSlurmctldHost=spare", "warning slurm.conf:3 second SlurmctldHost"),
    ("ResumeProgram=", "#", "error slurm.conf:None ResumeProgram is not set"),
    ("ResumeFailProgram=", "#", "warning slurm.conf:None ResumeFailProgram is not set"),
    ("freshet-suspend", "freshet-resume", "error slurm.conf:4 not freshet-suspend"),
    ("/freshet-suspend", "/gone/freshet-suspend", "warning slurm.conf:4 cannot be run"),
    ("ResumeRate=0", "ResumeRate=300", "error slurm.conf:6 set ResumeRate=0"),
    ("ResumeRate=0", "", "error slurm.conf:None set ResumeRate=0"),
    ("ResumeRate=0", "nonsense", "error slurm.conf:6 expected Key=Value"),
    ("ResumeRate=0", "Include gone", "error slurm.conf:6 cannot include"),
    ("ResumeTimeout=600", "ResumeTimeout=200", "error slurm.conf:7 shorter than the boot timeout"),
    ("GresTypes=gpu", "", "error slurm.conf:12 add gpu to GresTypes"),
    ("Types=gpu", "Types=gpu\nSlurmctldParameters=a,idle_on_node_suspend",
     "warning slurm.conf:11 drains"),
    ("ExcNodes=gpu-1", "ExcNodes=gpu-[1-4]:1", "error slurm.conf:9 gpu-1: static"),
    ("ExcNodes=gpu-1", "ExcNodes=gpu-[1-3]", "warning slurm.conf:9 gpu-[2-3]: never suspended"),
    (" SuspendTime=600", "", "error slurm.conf:12 gpu-[2-4]: no SuspendTime"),
    ("nodes: gpu-[1-4]", "nodes: gpu-[1-6]", "error freshet.yaml:7 gpu-[5-6]: not in"),
    ("Nodes=gpu-[1-4]", "Nodes=gpu-[1-5]", "error slurm.conf:13 gpu-5, which is no node"),
    ("Nodes=gpu-[1-4]", "Nodes=ALL,gpu-[1-4]", "error slurm.conf:13 ALL, which is no node"),
    ("Time=600", "Time=600\nNodeSet=s Nodes=x\nPartitionName=q Nodes=s",
     "error slurm.conf:15 x, which is no node"),
    ("Time=600", "Time=600\nPartitionName=p", "error slurm.conf:14 p is defined twice"),
    ("p Nodes=gpu-[1-4] SuspendTime=600", "DEFAULT SuspendTime=600\nPartitionName=p Nodes=ALL",
     "error slurm.conf:12 no SuspendTime"),
    ("gpu-[1-4] SuspendTime=600", "ALL SuspendTime=600\nNodeName=old[1-9] State=IDLE",
     "error slurm.conf:9 old[1-9]: in no nodeset, yet Slurm would power them down"),
    ("=head", "=head\nJobRequeue=0", "warning slurm.conf:3 turns off failover"),
    ("=head", "=head\nInclude *.conf", "error slurm.conf:3 expands no patterns"),
    ("=head", "=head\nKillWait=5\nKillWait=soon", "error slurm.conf:4 not a valid number"),
    ("=head", "=head\nSelectTypeParameters=CR_Nothing", "error slurm.conf:None CR_Nothing"),
    ("Time=600", "Time=600 MaxTime=5\nPartitionName=q MaxTime=soon", "error slurm.conf:14 soon"),
    ("=head", "=head\nNodeName=x[1-3] NodeAddr=a,b", "error slurm.conf:None NodeAddr count"),
    ("=head", "=head\nNodeName=x State=ODD", "error slurm.conf:3 invalid state ODD"),
    ("=head", "=head\nSelectType=select/cons_tres\nMaxNodeCount=3",
     "error slurm.conf:4 MaxNodeCount is less than the 4 nodes"),
    ("CPUs=8", "CPUs=8 Wieght=1", "error slurm.conf:12 unrecognized key: Wieght"),
    ("Name=gpu-[1-4]", "Name=gpu-[1-6]", "error slurm.conf:12 gpu-[5-6]: cloud nodes in no"),
    ("Name=gpu-[1-4]", "Name=gpu-[1-4,2]", "error slurm.conf:12 gpu-2 is defined twice"),
    (" State=CLOUD", "", "error slurm.conf:12 set State=CLOUD"),
    ("CPUs=8", "CPUs=4", "error slurm.conf:12 comes to 4, but nodeset gpu (line 7) has cpus 8"),
    ("CPUs=8", "CPUs=8 Sockets=2 CoresPerSocket=3", "error slurm.conf:12 CPUs comes to 6"),
    ("CPUs=8", "CPUs=8 CoresPerSocket=3", "error slurm.conf:12 CPUs comes to 3"),
    ("=16384", "=16000", "error slurm.conf:11 RealMemory comes to 16000"),
    ("gpu:a10:2", "gpu:a10:4", "error slurm.conf:12 Gres comes to 4"),
    ("gpu:a10:2", "gpu:t4:2", "error slurm.conf:12 set Gres=gpu:a10:2"),
    ("cpus: 8", "cpus: 8\n    idle: 5m", "warning slurm.conf:12 gpu-[2-4]: SuspendTime is not"),
    ("cpus: 8", "cpus: 8\n    idle: 1h", "warning slurm.conf:12 gpu-[2-4]: SuspendTime is not"),
    ("cpus: 8", "cpus: many", "error freshet.yaml:9 cpus"),
    ("subnet-a}", "subnet-a, user_data: gone}", "error freshet.yaml:16 user_data: cannot read"),
    ("template: node", "image: ami-1", "error freshet.yaml:16 set boot.listen"),
    ("clouds:", "boot: {setup: .}\nclouds:", "error freshet.yaml:4 is a folder"),
    ("clouds:", "clouds:\n  own: {provider: script, program: slurm.conf}",
     "error freshet.yaml:5 program: cannot run"),
    ("conf: slurm.conf", "conf: gone", "warning gone:None not there")])
def test_each_mistake_is_reported_once(site, old, new, expected):
    site.edit(old, new)
    site.expect(expected)


def test_slurm_itself_judges_the_included_files(site):
    (site.folder / "power.conf").write_text("\nSuspendTimout=5\n")
    site.edit("=head", "=head\nInclude power.conf")
    site.expect("error power.conf:2 unrecognized key: SuspendTimout")
    site.edit("{conf:", "{bin_dir: ., conf:")
    site.expect("warning slurm.conf:None parser could not be asked")


def test_an_included_file_must_be_as_readable_as_slurm_conf(site):
    (site.folder / "own.conf").touch(0o600)
    site.edit("=head", "=head\nInclude own.conf")
    site.expect("error own.conf:None chmod a+r")


def test_what_stops_slurmctld_is_found_without_nodesets(site):
    site.config.write_text("slurm: {conf: slurm.conf}\nqueue: {run_on: slurm}\n")
    site.edit("Time=600", "Time=600\nPartitionName=p")
    site.expect("error slurm.conf:14 p is defined twice")


@pytest.mark.parametrize("lines, expected", [
    ("SlurmUser=daemon", []), ("SlurmUser=1", []), ("", ["error slurm.conf:None not SlurmUser"]),
    ("SlurmUser=bin\nAccountingStorageType=accounting_storage/slurmdbd",
     ["warning slurm.conf:3 Operator"])])
def test_a_shared_queue_must_be_allowed_to_change_others_jobs(site, lines, expected):
    site.edit("clouds:", "user: daemon\nqueue: {run_on: slurm, multi_user: true}\nclouds:")
    site.edit("=head", f"=head\n{lines}")
    site.expect(*expected)


def test_a_missing_price_hides_no_other_mistake_of_its_pool(site):
    site.edit("subnet-a}", "subnet-a, max_price: 1}")
    site.config.write_text(site.config.read_text() + "budget: {per_hour: 5}\n")
    site.expect("error freshet.yaml:16 only limits spot", "error freshet.yaml:16 needs a price")


def test_mistakes_in_all_files_come_at_once(site):
    site.edit("boot_timeout", "boot_timeot")
    site.edit("subnet-a}\n", "subnet-a}\n  b: {nodes: gpu-4, cpus: 1, memory: 1G, pools: 3}\n")
    site.edit("ResumeRate=0", "ResumeRate=5")
    site.edit("NodeName=gpu-[1-4] CPUs=8 Gres=gpu:a10:2", "Include nodes.conf")
    (site.folder / "nodes.conf").write_text("\nNodeName=gpu-[1-4] Gres=gpu:a10:2\n")
    site.expect("error freshet.yaml:14 did you mean boot_timeout?",
                "error freshet.yaml:17 overlaps",
                "error freshet.yaml:17 pools must be", "error nodes.conf:2 CPUs comes to 1",
                "error slurm.conf:6 ResumeRate")
    lines = site.run("check").stdout.splitlines()
    assert lines[4].startswith(f"{site.conf}:6: error: ") and lines[5] == "5 errors, 0 warnings."


def test_wrappers_and_other_nodes_are_accepted(site):
    wrapper = site.folder / "wrapper"
    wrapper.write_text('#!/bin/sh\nexec /opt/freshet-resume "$@"\n')
    wrapper.chmod(0o755)
    site.edit(f"{BUILD}/freshet-resume\n", f"{wrapper}\n")
    site.edit("{conf:", "{other_nodes: {resume: wrapper}, conf:")
    site.edit("Name=gpu-[1-4]", "Name=gpu-[1-6]")
    site.expect()


@pytest.mark.parametrize("release, expected", [
    ("22.05.8", ["error slurm.conf:8 PrivateData=cloud"]), ("24.11.5", []),
    ("unknown", ["warning slurm.conf:8 PrivateData=cloud"])])
def test_private_data_depends_on_the_release(site, release, expected):
    sinfo = site.folder / "sinfo"
    sinfo.write_text(f"#!/bin/sh\necho slurm {release}\n")
    sinfo.chmod(0o755)
    (site.folder / "scontrol").symlink_to(shutil.which("scontrol"))
    site.edit("{conf:", "{bin_dir: ., conf:")
    site.edit("jobs,cloud", "jobs")
    site.expect(*expected)


def test_several_places_need_the_prolog(site):
    site.edit("subnet-a}", "[subnet-a, subnet-b]}")
    site.expect("warning slurm.conf:None not held to single_pool")
    site.add_prolog()
    site.expect()


def test_a_missing_configuration_is_an_error(site):
    site.config.unlink()
    site.expect("error freshet.yaml:None cannot be read")


@pytest.fixture
def account(site, ec2):
    site.edit("us-east-1}", f"us-east-1, endpoint: '{ec2.url}', dynamodb_table: nodes, "
              "hosted_zone: Z1, dns_domain: Lab.Example}")
    site.add_prolog()
    site.env.update(ec2.env())
    ec2.add_table("nodes")
    ec2.add_zone("Z1", "example")
    ec2.subnets = {"subnet-a": "1a", "subnet-a2": "1a"}
    ec2.images = set()
    ec2.set_type("g5.xlarge", vcpus=8, memory_mib=18000, gpus=2, gpu_name="A10")
    yield ec2
    assert not ec2.live()


def test_a_good_cloud_is_only_read_and_dry_run(site, account):
    site.edit("subnet-a}", "subnet-a, extra: {DryRun: false}}\n      - {cloud: here}")
    site.edit("clouds:", "clouds:\n  here: {provider: local}")
    site.expect()
    assert not account.calls
    site.expect(cloud=True)
    assert [call.params["DryRun"] for call in account.launch_calls()] == [True, True]
    assert {"Key": "freshet-cluster", "Value": "lab"} in (
        account.launch_calls()[0].params["TagSpecifications"][0]["Tags"])
    assert not account.instances and not account.tables["nodes"].items


@pytest.mark.parametrize("old, new, expected", [
    ("template: node", "template: gone", "16 InvalidLaunchTemplateName"),
    ("subnet-a", "subnet-z", "16 InvalidSubnetID.NotFound"),
    ("subnet-a", "[subnet-a, subnet-a2]", "16 two are in 1a"),
    ("g5.xlarge", "g5.tiny, image: ami-0", "16 (InvalidAMIID.NotFound); type: "),
    ("subnet-a", "subnet-a, extra: {Nonsense: 1}", "16 UnknownParameter"),
    ("table: nodes", "table: gone", "5 ResourceNotFoundException"),
    ("zone: Z1", "zone: Z2", "5 NoSuchHostedZone"),
    ("zone: Z1", "zone: lab.example", "5 the zone's id"),
    ("Lab.Example", "counterexample", "5 dns_domain lies outside")])
def test_what_the_cloud_lacks_is_found(site, account, old, new, expected):
    site.edit(old, new)
    site.expect(f"error freshet.yaml:{expected}", cloud=True)


def test_table_and_pool_mistakes_come_together(site, account):
    account.add_table("nodes", key="Name")
    account.fail("RunInstances", "UnauthorizedOperation", message="No iam:PassRole.")
    site.expect("error freshet.yaml:5 key must be Id", "error freshet.yaml:16 iam:PassRole",
                cloud=True)


def test_wrong_credentials_are_reported_once(site, account):
    site.env["AWS_SECRET_ACCESS_KEY"] = "wrong"
    site.expect("error freshet.yaml:5 AuthFailure", cloud=True)
    assert len(account.calls) == 1


def test_what_could_not_be_seen_is_a_warning(site, account):
    account.fail("DescribeTable", "AccessDeniedException")
    account.fail("CreateFleet", "RequestLimitExceeded", times=math.inf)
    site.expect("warning freshet.yaml:5 dynamodb:DescribeTable",
                "warning freshet.yaml:16 try again later", cloud=True)


def test_an_endpoint_that_ignores_dry_runs_leaks_nothing(site, account):
    account.honours_dry_run = False
    site.expect("error freshet.yaml:16 now terminated", cloud=True)
    assert len(account.instances) == 1


def test_clouds_wait_for_a_sound_configuration(site, account):
    site.edit("cpus: 8", "cpus: many")
    site.expect("warning freshet.yaml:None not tried", "error freshet.yaml:9 cpus", cloud=True)


@pytest.fixture
def other_clouds(site, gce, oci):
    """GCE, OCI and a script on lines 6 to 8, with two pools each from line 19 on."""
    rack = Rack(site.folder)
    gce.set_type(fake_gce.TYPE, vcpus=8, memory_mib=18000, gpus=2, gpu_name="nvidia-a10")
    oci.set_type(fake_oci.SHAPE, ocpus=4, memory_gb=18, gpus=2, gpu_name="NVIDIA A10")
    clouds = {"google": {"provider": "gce", "project": gce.project, "endpoint": gce.url},
              "oracle": oci.cloud_settings(site.folder), "rack": rack.cloud}
    pools = {"google": {"template": "node", "zone": fake_gce.ZONE}, "oracle": fake_oci.POOL,
             "rack": {}}
    site.edit("  aws: {provider: ec2, region: us-east-1}\n",
              "".join(f"  {name}: {json.dumps(cloud)}\n" for name, cloud in clouds.items()))
    site.edit(CONFIG.splitlines(True)[-1], "".join(
        f"      - {{name: {cloud}{number}, {json.dumps({'cloud': cloud, **pool})[1:]}\n"
        for cloud, pool in pools.items() for number in (1, 2)))
    site.edit("state_dir: state", "state_dir: state\nboot: {listen: '127.0.0.1:6830'}")
    site.add_prolog()
    site.env.update(gce.env())
    yield
    assert {call.request.method for call in gce.calls} <= {"GET"}
    assert {call.method for call in oci.calls} <= {"GET"} and not rack.on()


def test_other_good_clouds_are_only_read(site, other_clouds, gce, oci):
    site.expect()
    assert not gce.calls and not oci.calls and not list(site.folder.glob("ledger*"))
    site.expect(cloud=True)
    assert gce.calls and oci.calls and list(site.folder.glob("ledger*"))


def test_mistakes_in_the_pools_of_all_clouds_come_at_once(site, other_clouds):
    site.edit('"template": "node"', '"template": "gone"')
    site.edit("google2,", "google2, tags: {Team: a},")
    site.edit(fake_oci.SHAPE, "VM.Unheard.Of")
    site.edit("rack2,", "rack2, type: huge,")
    site.expect("error freshet.yaml:19 gone", "error freshet.yaml:20 Team cannot be a label",
                "error freshet.yaml:21 VM.Unheard.Of", "error freshet.yaml:24 NoSuchMachine",
                cloud=True)


@pytest.mark.parametrize("old, new, expected", [
    ('"project": "', '"project": "un', "6 cloud google"),
    ('"gce",', '"gce", credentials: slurm.conf,', "6 slurm.conf"),
    ('"compartment": "', '"compartment": "un', "7 cloud oracle"),
    ('"oci",', '"oci", profile: ABSENT,', "7 ABSENT"),
    ("rack.json", "slurm.conf", "8 BadSettings")])
def test_a_mistake_in_a_cloud_is_not_repeated_for_its_pools(site, other_clouds, old, new, expected):
    site.edit(old, new)
    site.expect(f"error freshet.yaml:{expected}", cloud=True)


def test_node_names_that_no_instance_can_have_are_found(site, other_clouds):
    for path in site.config, site.conf:
        path.write_text(path.read_text().replace("gpu-", "gpu_"))
    for name in "google1,", "oracle1,":
        site.edit(name, f"{name} naming: node,")
    site.expect("error freshet.yaml:19 gpu_1", "error freshet.yaml:21 gpu_1", cloud=True)


def test_a_batch_is_cut_to_what_gce_takes(site, other_clouds):
    site.edit('"gce",', '"gce", max_batch: 5001,')
    site.expect("warning freshet.yaml:6 GCE takes 5000 instances in one call")


def test_what_gce_forbids_hides_no_other_pool(site, other_clouds, gce):
    gce.fail("instanceTemplates.get", "forbidden")
    gce.fail("machineTypes.get", "forbidden")
    site.expect("error freshet.yaml:19 forbidden",
                "warning freshet.yaml:20 compute.machineTypes.get", cloud=True)
