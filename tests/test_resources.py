"""Discovery, ranks and the inventory, as `freshet resources` and `freshet check` show them."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.nvidia_smi import NvidiaSmi
from harness.paths import FRESHET, ROOT
from harness.stand_ins import StandIns
from harness.topologies import AMD, card, topology

BMC = card("02", "card0", vendor="1a03", kind="0300")
FIRST_SOCKET, SECOND_SOCKET = [0, 1, 2, 3], [4, 5, 6, 7]
IGNORED = "the inventory disagrees with the ranks and is ignored: "


class Machine:
    def __init__(self, folder):
        self.folder = folder
        self.kernel = StandIns(folder / "kernel")
        self.env = {name: value for name, value in os.environ.items()
                    if not name.startswith(("CUDA_", "ROCR_", "HIP_", "GPU_DEVICE", "HWLOC_"))}
        self.env["FRESHET_CONFIG"] = str(folder / "freshet.yaml")
        self.configure("{policy: easy}")

    def configure(self, queue):
        (self.folder / "freshet.yaml").write_text(f"state_dir: state\nqueue: {queue}\n")

    def save(self, xml, name="node.xml"):
        (self.folder / name).write_bytes(xml.encode())
        return name

    def be(self, xml):
        """Has hwloc take the topology for this machine's own."""
        self.env.update(HWLOC_XMLFILE=self.save(xml, "live.xml"), HWLOC_THISSYSTEM="1")

    def freshet(self, *words, status=0, under=()):
        done = subprocess.run([*self.kernel.prefix, *under, FRESHET, *words], env=self.env,
                              cwd=self.folder, capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def json(self, *words, **options):
        return json.loads(self.freshet(*words, "--json", **options).stdout)

    def node(self, *words, **options):
        (node,) = self.json("resources", *words, **options)["nodes"]
        return node

    def saved(self, xml):
        return self.node("--topology", self.save(xml))

    def warnings(self):
        return "\n".join(self.json("resources")["warnings"])


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


def counts(node):
    return node["sockets"], node["cpus"], node["memory_mib"], node["gpus"]


def devices(node, *keys):
    return [tuple(gpu[key] for key in keys) for gpu in node["devices"]]


def selectors(node):
    return [gpu["selector"] for gpu in node["devices"]]


@pytest.mark.parametrize("version", ["1", "2.0"])
@pytest.mark.parametrize("cards, gpus", [
    pytest.param([card("10", "cuda0", "nvml0", "opencl0d0", "card1")], 1, id="three names"),
    pytest.param([card("10", "card1", "renderD128")], 1, id="no cuda device"),
    pytest.param([card("10", vendor=AMD, kind="0380")], 1, id="only on the bus"),
    pytest.param([card("10", "opencl0d0", vendor=AMD, kind="0300")], 1, id="class of a BMC"),
    pytest.param([card("10", "rsmi0", "rsmi1", "rsmi2", "opencl0d0", vendor=AMD, kind="1200")], 3,
                 id="partitions"),
    pytest.param([card("10", kind="0680"), card("11", kind="0403")], 0, id="NVSwitch and audio"),
    pytest.param([], 0, id="BMC alone"),
])
def test_gpus_are_counted_once(machine, cards, gpus, version):
    assert counts(machine.saved(topology([BMC], cards, version=version))) == (2, 8, 32768, gpus)


@pytest.mark.parametrize("version", ["1", "2.0"])
def test_gpu_memory_is_not_ram(machine, version):
    node = machine.saved(topology([card("10")], [], gpu_memory_gib=16, version=version))
    assert node["memory_mib"] == 32768


def test_only_what_the_cpuset_allows_counts(machine):
    node = machine.saved(topology([card("10")], [card("20")], allowed=([5, 6, 14], [1])))
    assert counts(node) == (1, 2, 16384, 2)
    assert devices(node, "near_cores") == [([],), ([0, 1],)]


def test_each_vendor_has_its_own_order(machine):
    node = machine.saved(topology(
        [card("10", "rsmi1", vendor=AMD, model="MI50"), card("11", "cuda1", model="T4")],
        [card("20", "rsmi0", vendor=AMD, model="MI50"), card("21", "cuda0", model="H100")]))
    assert devices(node, "vendor", "index", "model", "near_cores") == [
        ("nvidia", 0, "T4", FIRST_SOCKET), ("nvidia", 1, "H100", SECOND_SOCKET),
        ("amd", 0, "MI50", SECOND_SOCKET), ("amd", 1, "MI50", FIRST_SOCKET)]


def test_the_table_needs_no_configuration(machine):
    machine.env["FRESHET_CONFIG"] = "/nowhere"
    machine.env["CUDA_VISIBLE_DEVICES"] = ""
    xml = topology([], [card("10", "nvml0", model="Tesla V100")], host=None)
    lines = machine.freshet("resources", "--topology", machine.save(xml, "big.xml")).stdout
    rows = [line.split() for line in lines.splitlines()]
    assert ["big", "2", "8", "32.0G", "0.0G", "1", "1"] in rows
    assert ["big", "0", "nvidia", "Tesla", "V100", "-", "4-7"] in rows
    assert re.search("WARNING: .*nothing is bound", lines)


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_file_saved_on_another_system(machine, line_end):
    assert machine.saved("\ufeff" + topology().replace("\n", line_end))["cpus"] == 8


@pytest.mark.parametrize("xml, cause", [
    (None, "No such file"),
    ("", "not hwloc's XML"),
    ("Machine (32GB)\n  Package L#0\n", "not hwloc's XML"),
    (topology()[:900], "cut short"),
    (re.sub(' complete_cpuset="[^"]*"', "", topology(), count=1), "lacks its complete_cpuset"),
    (re.sub(' complete_nodeset="[^"]*"', "", topology(), count=1), "or complete_nodeset"),
    (topology().replace('"Core"', '"Corn"'), "cannot read it"),
    (topology(version="3.0").replace('"Core"', '"Corn"'), "--export-xml-flags v2"),
], ids=["missing", "empty", "text", "cut", "no cpuset", "no nodeset", "damaged", "version 3"])
def test_a_bad_file_is_never_this_machine(machine, xml, cause):
    if xml is not None:
        machine.save(xml)
    machine.configure("{ranks: [{topology: node.xml}]}")
    (problem,) = machine.json("check", status=1)["problems"]
    messages = [problem["message"]]
    for words in ["--topology", "node.xml"], []:
        messages.append(machine.json("resources", *words, status=1)["error"]["message"])
    machine.configure("{policy: easy}")
    machine.env["HWLOC_XMLFILE"] = "node.xml"
    messages.append(machine.json("resources", status=1)["error"]["message"])
    assert all(cause in message and "node.xml" in message for message in messages), messages


def test_this_machine(machine):
    siblings = "/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    cores = {Path(siblings.format(cpu)).read_text() for cpu in os.sched_getaffinity(0)}
    total_mib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") >> 20
    node = machine.node()
    assert (node["name"], node["cpus"], node["bound"]) == (os.uname().nodename, len(cores), True)
    assert node["memory_mib"] == pytest.approx(total_mib, rel=0.01)
    assert node["scratch_mib"] > 0

    machine.kernel.set_in_own_cgroup("memory.max", f"{300 << 20}\n")
    node = machine.node(under=["taskset", "-c", str(max(os.sched_getaffinity(0)))])
    assert counts(node) == (1, 1, 300, 0)


def test_the_drivers_say_which_gpus_there_are_and_the_bus_where(machine):
    machine.be(topology([BMC, card("10"), card("11", vendor=AMD)], [card("20"), card("21")],
                        cores=1))
    machine.kernel.add_nvidia("20", minor=0)
    machine.kernel.add_nvidia("10", minor=1)
    machine.kernel.add_amd(1, "11")
    assert devices(machine.node(), "vendor", "selector", "model", "near_cores") == [
        ("nvidia", "0", "NVIDIA A100", [0]), ("nvidia", "1", "NVIDIA A100", [1]),
        ("amd", "0", "AMD Instinct MI210", [0])]
    assert "1 of this machine's GPUs are left out" in machine.warnings()


@pytest.mark.parametrize("visible, kept", [
    ("2,0", ["0", "2"]), ("", []), ("-1", []), ("1,7,2", ["1"]), ("GPU-30", ["2"]), ("GPU-", []),
])
def test_cuda_visible_devices_limits_the_gpus_and_keeps_their_indices(machine, visible, kept):
    for minor, bus in enumerate(["10", "20", "30"]):
        machine.kernel.add_nvidia(bus, minor)
    machine.env["CUDA_VISIBLE_DEVICES"] = visible
    assert selectors(machine.node()) == kept
    assert f"hides {3 - len(kept)} of the GPUs" in machine.warnings()


def test_amd_partitions_are_in_the_drivers_order(machine):
    machine.be(topology([card("10", vendor=AMD)], [card("20", vendor=AMD)], cores=1))
    for node in range(1, 13):
        machine.kernel.add_amd(node, "20" if node <= 6 else "10")
    assert devices(machine.node(), "near_cores") == [([1],)] * 6 + [([0],)] * 6
    machine.env["ROCR_VISIBLE_DEVICES"] = "5,11"
    assert selectors(machine.node()) == ["5", "11"]


@pytest.mark.parametrize("variables, kept", [
    ({"HIP_VISIBLE_DEVICES": "2,3"}, ["2", "3"]),
    ({"HIP_VISIBLE_DEVICES": ""}, []),
    ({"CUDA_VISIBLE_DEVICES": "1"}, ["1"]),
    ({"GPU_DEVICE_ORDINAL": "0,2"}, ["0", "2"]),
    ({"HIP_VISIBLE_DEVICES": "3", "CUDA_VISIBLE_DEVICES": "1"}, ["3"]),
    ({"HIP_VISIBLE_DEVICES": "0", "ROCR_VISIBLE_DEVICES": "3,1"}, ["3"]),
])
def test_every_variable_that_hip_obeys_limits_amds_gpus(machine, variables, kept):
    for node in range(1, 5):
        machine.kernel.add_amd(node, f"{node}0")
    machine.env.update(variables)
    assert selectors(machine.node()) == kept
    assert f"{next(iter(variables))} in freshetd's environment hides" in machine.warnings()


def test_a_processors_graphics_count_only_alone_or_by_name(machine):
    machine.kernel.add_amd(1, "30", target=100306)
    assert devices(machine.node(), "vendor") == [("amd",)]
    machine.kernel.add_nvidia("10", 0)
    assert devices(machine.node(), "vendor") == [("nvidia",)]
    assert "the processor's graphics" in machine.warnings()
    machine.env.update(ROCR_VISIBLE_DEVICES="0", CUDA_VISIBLE_DEVICES="")
    assert devices(machine.node(), "vendor") == [("amd",)]


def test_a_gpus_memory_comes_from_its_driver_or_hwloc(machine):
    machine.kernel.add_nvidia("10", 0)
    machine.kernel.add_amd(1, "30", memory_mib=65520)
    smi = NvidiaSmi(machine.folder / "smi", ["10"], 81559)
    machine.env["PATH"] = f"{smi.folder}:{machine.env['PATH']}"
    assert devices(machine.node(), "memory_mib") == [(81559,), (65520,)]
    for size in "41943040", "41943040KiB":
        xml = topology([card("10", "nvml0", "cuda0")], []).replace(
            '"cuda0" osdev_type="1">',
            f'"cuda0" osdev_type="1"><info name="CUDAGlobalMemorySize" value="{size}"/>')
        assert devices(machine.saved(xml), "memory_mib") == [(40960,)]


@pytest.mark.parametrize("declared, warning", [
    ("gpus: 4", "node is declared with 4 GPUs but has 3"),
    ("memory: 900G", "node is declared with 900G of memory but has"),
    ("scratch: 1000T", "node is declared with 1000T of scratch but has"),
    ("gpu_memory: 80G", "node is declared with 80G of memory on each GPU but has 64G"),
    ("gpus: 3, memory: 100M, gpu_memory: 64G", None),
])
def test_an_inventory_that_declares_more_than_there_is_gets_a_warning(machine, declared, warning):
    machine.be(topology([], cores=1))
    for node in range(1, 4):
        machine.kernel.add_amd(node, f"{node}0")
    machine.configure(f"{{inventory: [{{hosts: node, cpus: 1, {declared}}}]}}")
    for said in machine.warnings(), machine.freshet("check").stdout:
        assert warning in said if warning else "is declared with" not in said


def test_gpus_go_by_uuid_where_some_cannot_be_opened(machine):
    machine.kernel.add_nvidia("10", 0, can_open=False)
    machine.kernel.add_nvidia("20", 1)
    machine.kernel.add_amd(1, "30", unique_id=0xa, can_open=False)
    machine.kernel.add_amd(2, "40", unique_id=0xb)
    assert selectors(machine.node()) == ["GPU-2000-aa", "GPU-000000000000000b"]
    assert "GPUs are left out" in machine.warnings()


def test_gpus_of_several_models_go_by_uuid(machine):
    machine.kernel.add_nvidia("10", 0, "Tesla T4")
    machine.kernel.add_nvidia("20", 1, "NVIDIA H100")
    assert selectors(machine.node()) == ["GPU-1000-aa", "GPU-2000-aa"]


def test_mig_partitions_stand_in_their_cards_place(machine):
    machine.kernel.add_nvidia("10", 0)
    machine.kernel.add_nvidia("20", 1)
    machine.kernel.write("proc/driver/nvidia/capabilities/gpu0/mig/gi1/access")
    smi = machine.kernel.write("bin/nvidia-smi", """#!/bin/sh
echo 'GPU 0: NVIDIA A100 (UUID: GPU-1000-aa)
  MIG 3g.20gb     Device  0: (UUID: MIG-01)
  MIG 1g.5gb      Device  1: (UUID: MIG-02)
GPU 1: NVIDIA A100 (UUID: GPU-2000-aa)'""")
    smi.chmod(0o755)
    machine.env["PATH"] = f"{smi.parent}:{machine.env['PATH']}"
    assert devices(machine.node(), "model", "selector") == [
        ("NVIDIA A100 MIG 3g.20gb", "MIG-01"), ("NVIDIA A100 MIG 1g.5gb", "MIG-02"),
        ("NVIDIA A100", "GPU-2000-aa")]
    assert devices(machine.node(), "memory_mib")[:2] == [(20480,), (5120,)]
    for release, is_old in ("550.54.15", True), ("570.86.10", False):
        machine.kernel.write("proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 "
                             f"Kernel Module  {release}  Tue Mar  5 22:23:56 UTC 2024\n")
        assert ("only the first of its job's MIG" in machine.warnings()) == is_old
    smi.write_text("#!/bin/sh\necho 'version mismatch' >&2; exit 18")
    assert machine.node()["gpus"] == 0
    assert re.search("left out: .*version mismatch", machine.warnings())


def on_hosts(*hosts):
    return "[" + ", ".join(f"{{topology: node.xml, host: {host}}}" for host in hosts) + "]"


def summary(resources):
    return [(node["name"], node["cpus"], node["gpus"], node["ranks"])
            for node in resources["nodes"]]


def test_identical_ranks_are_nodes_of_their_own(machine):
    machine.save(topology([card("10")], []))
    machine.configure(f"{{ranks: {on_hosts('a', 'a', 'a-1', 'b')}}}")
    resources = machine.json("resources")
    assert resources["source"] == "discovered"
    assert summary(resources) == [(name, 8, 1, 1) for name in ("a-0", "a-1-1", "a-1", "b")]
    assert not any(node["bound"] for node in resources["nodes"])
    assert "nothing is bound" in machine.warnings()


@pytest.mark.parametrize("found, declared, expected", [
    (1, "", [("nvidia", 0, "T4")]),
    (1, "gpus: 0", []),
    (1, "gpus: 2, gpu_type: t4", [("nvidia", 0, "T4"), ("nvidia", 1, "t4")]),
    (1, "gpus: 2", [("nvidia", 0, "T4"), ("nvidia", 1, None)]),
    (0, "gpus: 2, gpu_type: mi250", [("amd", 0, "mi250"), ("amd", 1, "mi250")]),
])
def test_declared_hardware_counts_once_for_each_host(machine, found, declared, expected):
    machine.save(topology([card("10", "nvml0", model="T4")] * found, []))
    machine.configure(f"{{ranks: {on_hosts('n1', 'n2.lab', 'n1')}, inventory: "
                      f"[{{hosts: 'n[1-2]', sockets: 2, cpus: 8, memory: 20G, {declared}}}]}}")
    resources = machine.json("resources")
    assert resources["source"] == "declared"
    assert summary(resources) == [("n1", 8, len(expected), 2), ("n2", 8, len(expected), 1)]
    assert resources["nodes"][0]["memory_mib"] == 20480
    assert devices(resources["nodes"][1], "vendor", "index", "model") == expected
    assert machine.json("check")["problems"] == []


@pytest.mark.parametrize("declared, difference", [
    ("hosts: 'n[1-4]', cpus: 8", "no rank is on n[3-4]"),
    ("hosts: n1, cpus: 8", "rank 1 is on n2, which is not declared"),
    ("hosts: 'n[1-2]', cpus: 16", "n1 is declared with 16 cpus (cores), but rank 0 has 8"),
    ("hosts: 'n[1-2]', cpus: 8, sockets: 1", "n1 is declared with 1 sockets, but rank 0 has 2"),
])
def test_an_inventory_that_disagrees_is_ignored_loudly(machine, declared, difference):
    machine.save(topology())
    machine.configure(f"{{ranks: {on_hosts('n1', 'n2')}, inventory: [{{{declared}, gpus: 4}}]}}")
    resources = machine.json("resources")
    assert resources["source"] == "discovered"
    assert summary(resources) == [("n1", 8, 0, 1), ("n2", 8, 0, 1)]
    assert f"WARNING: {IGNORED}{difference}" in machine.freshet("resources").stdout
    assert f"freshet.yaml:2: error: {IGNORED}{difference}" in machine.freshet(
        "check", status=1).stdout


def test_the_manuals_examples(machine):
    machine.save(topology(cores=16))
    found = []
    for example in re.findall("```yaml\nqueue:(.*?)```", (ROOT / "docs/resources.md").read_text(),
                              re.DOTALL):
        machine.configure(example)
        found.append(summary(machine.json("resources")))
    assert found == [[("gpu1", 32, 0, 1), ("gpu2", 32, 0, 1)],
                     [("gpu1", 32, 4, 2), ("gpu2", 32, 4, 1)]]
