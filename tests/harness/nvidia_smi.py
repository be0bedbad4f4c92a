"""A stand-in for nvidia-smi's two CSV queries. It answers from files that a test changes."""

# As the real tool: fields in the order asked, ", " between them, and [N/A] for what is unknown.
PROGRAM = r"""#!/bin/sh
here=$(dirname "$0")
echo "$1" >>"$here/calls"
while [ -e "$here/hung" ]; do sleep 0.05; done
if [ -e "$here/broken" ]; then
    echo "Failed to initialize NVML: Driver/library version mismatch"
    exit 18
fi
case "$1 $2" in
"--query-gpu="*" --format=csv,noheader,nounits") table=cards ;;
"--query-compute-apps="*" --format=csv,noheader,nounits") table=processes ;;
*) echo "ERROR: Option $1 is not recognized."; exit 2 ;;
esac
exec awk -F '\t' -v asked="${1#*=}" '
    BEGIN { count = split(asked, names, ",") }
    NR == 1 {
        for (i = 1; i <= NF; i++) column[$i] = i
        for (i = 1; i <= count; i++) if (!(names[i] in column)) {
            print "Field \"" names[i] "\" is not a valid field to query."
            exit 2
        }
        next
    }
    { for (i = 1; i <= count; i++) printf "%s%s", $column[names[i]], i < count ? ", " : "\n" }
' "$here/$table"
"""


class NvidiaSmi:
    """`buses` are such as "10", one for each card."""

    def __init__(self, folder, buses, memory_mib=81559):
        self.folder, self.buses = folder, buses
        folder.mkdir()
        (folder / "nvidia-smi").write_text(PROGRAM)
        (folder / "nvidia-smi").chmod(0o755)
        (folder / "calls").touch()
        self._write("cards", ("uuid", "pci.bus_id", "index", "memory.total"),
                    [(*self._names(index), index, memory_mib) for index in range(len(buses))])
        self.show()

    def _names(self, index):
        return f"GPU-{self.buses[index]}00-aa", f"00000000:{self.buses[index].upper()}:00.0"

    def _write(self, name, *rows):
        lines = ("\t".join(map(str, row)) + "\n" for row in (rows[0], *rows[1]))
        (self.folder / "new").write_text("".join(lines))
        (self.folder / "new").rename(self.folder / name)

    def show(self, *processes):
        """Each is (card, pid, MiB), and may have the program's name too."""
        self._write("processes", ("gpu_uuid", "gpu_bus_id", "pid", "used_memory", "process_name"),
                    [(*self._names(card), pid, memory, *(name or ["[Not Found]"]))
                     for card, pid, memory, *name in processes])

    def set(self, fault, on=True):
        """"hung" or "broken"."""
        (self.folder / fault).touch() if on else (self.folder / fault).unlink(missing_ok=True)

    def calls(self):
        return len((self.folder / "calls").read_text().splitlines())
