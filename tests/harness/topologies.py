"""Writes hwloc XML for made-up machines."""

NVIDIA, AMD = "10de", "1002"
GIB = 1 << 30


def card(bus, *names, vendor=NVIDIA, kind="0302", model=None):
    """A PCI device of the class `kind`, under each of the names that hwloc has for it."""
    info = f'<info name="GPUModel" value="{model}"/>' if model else ""
    units = "".join(f'<object type="OSDev" name="{name}" osdev_type="1">{info}</object>\n'
                    for name in names)
    return (f'<object type="Bridge" bridge_type="0-1" depth="0" bridge_pci="0000:[{bus}-{bus}]">\n'
            f'<object type="PCIDev" pci_busid="0000:{bus}:00.0" '
            f'pci_type="{kind} [{vendor}:20b0] [0000:0000] a1">\n{units}</object>\n</object>\n')


def _mask(bits):
    number = sum(1 << bit for bit in bits)
    words = range(max(number.bit_length() - 1, 0) // 32, -1, -1)
    return ",".join(f"0x{number >> 32 * word & 0xffffffff:08x}" for word in words)


def _object(kind, index, threads, nodes, inside="", more=""):
    cpus, numa = _mask(threads), _mask(nodes)
    return (f'<object type="{kind}" os_index="{index}" cpuset="{cpus}" complete_cpuset="{cpus}" '
            f'nodeset="{numa}" complete_nodeset="{numa}"{more}>\n{inside}</object>\n')


def topology(*sockets, cores=4, host="node", allowed=None, gpu_memory_gib=0, version="2.0"):
    """Each socket is its cards, and has 16 GiB and `cores` cores of two threads. Core ids repeat
    from socket to socket. `allowed` is the (threads, sockets' memories) of a cpuset."""
    sockets = sockets or ([], [])
    total = len(sockets) * cores
    inside = f'<info name="HostName" value="{host}"/>\n' if host else ""
    for number, cards in enumerate(sockets):
        pairs = [(core, core + total) for core in range(number * cores, (number + 1) * cores)]
        threads, near = sum(pairs, ()), [number]
        parts = "".join(
            _object("Core", core, pair, near, "".join(_object("PU", t, [t], near) for t in pair))
            for core, pair in enumerate(pairs)) + "".join(cards)
        memory = f' local_memory="{16 * GIB}"'
        if version == "1":
            inside += _object("NUMANode", number, threads, near,
                              _object("Socket", number, threads, near, parts), memory)
        else:
            inside += _object("Package", number, threads, near,
                              _object("NUMANode", number, threads, near, more=memory) + parts)
    nodes = [*range(len(sockets))]
    if gpu_memory_gib:
        nodes.append(255)
        memory = f' local_memory="{gpu_memory_gib * GIB}"'
        inside += (_object("NUMANode", 255, [], [255], more=memory) if version == "1" else
                   _object("NUMANode", 255, range(2 * total), [255],
                           more=f'{memory} subtype="GPUMemory"'))
    may_run_on, may_use = allowed or (range(2 * total), nodes)
    machine = _object("Machine", 0, range(2 * total), nodes, inside,
                      f' allowed_cpuset="{_mask(may_run_on)}" allowed_nodeset="{_mask(may_use)}"')
    head = "<topology>" if version == "1" else f'<topology version="{version}">'
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{head}\n{machine}</topology>\n'
