"""Ordinary files in place of the kernel's GPU drivers and control groups, for one program."""

COVER = """
mount --bind /dev/null "$0/dev/null"
for folder in dev proc/driver sys/class sys/fs/cgroup; do mount --rbind "$0/$folder" /$folder; done
group=/sys/fs/cgroup$(sed -n 's/^0:://p' /proc/self/cgroup)
mkdir -p "$group"
cp -r "$0/group/." "$group"
echo $$ >>"$group/cgroup.procs"
exec "$@"
"""


class StandIns:
    """A machine with no GPU and no cgroup controller, until they are added."""

    def __init__(self, root):
        self.root = root
        for folder in "proc/driver", "sys/class", "sys/fs/cgroup", "group":
            (root / folder).mkdir(parents=True)
        self.write("dev/null")
        self.prefix = ["unshare", "--mount", "sh", "-ec", COVER, str(root)]

    def write(self, name, text=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def set_in_own_cgroup(self, name, text):
        self.write(f"group/{name}", text)

    def add_nvidia(self, bus, minor, model="NVIDIA A100", can_open=True):
        self.write(f"proc/driver/nvidia/gpus/0000:{bus}:00.0/information",
                   f"Model: \t\t {model}\nIRQ:   \t\t 42\nGPU UUID: \t GPU-{bus}00-aa\n"
                   f"Device Minor: \t {minor}\nGPU Excluded:\t No\n")
        if can_open:
            self.write(f"dev/nvidia{minor}")

    def add_amd(self, node, bus, unique_id=0, can_open=True, memory_mib=65520, target=90010):
        """Node 0 is the processor."""
        nodes, minor = "sys/class/kfd/kfd/topology/nodes", 127 + node
        self.write(f"{nodes}/0/properties", "cpu_cores_count 8\nsimd_count 0\n")
        self.write(f"{nodes}/{node}/properties",
                   f"cpu_cores_count 0\nsimd_count 416\nlocation_id {int(bus, 16) << 8}\n"
                   f"domain 0\ndrm_render_minor {minor}\nunique_id {unique_id}\n"
                   f"gfx_target_version {target}\n")
        self.write(f"{nodes}/{node}/gpu_id", f"{4000 + node}\n")
        self.write(f"{nodes}/{node}/mem_banks/0/properties",
                   f"heap_type 1\nsize_in_bytes {memory_mib << 20}\nflags 0\n")
        self.write(f"sys/class/drm/renderD{minor}/device/product_name", "AMD Instinct MI210\n")
        self.write("dev/kfd")
        if can_open:
            self.write(f"dev/dri/renderD{minor}")

    def use_amd(self, pid, mib_by_node):
        for node, mib in mib_by_node.items():
            self.write(f"sys/class/kfd/kfd/proc/{pid}/vram_{4000 + node}", f"{mib << 20}\n")
