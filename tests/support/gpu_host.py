"""Describes hosts with GPUs, as hwloc XML."""

NVIDIA, AMD, INTEL = "0302 [10de:20b0]", "0380 [1002:7408]", "0380 [8086:0bd5]"


def _sets(cpus, nodes):
    masks = {"cpuset": sum(1 << cpu for cpu in cpus), "nodeset": sum(1 << node for node in nodes)}
    return " ".join(f'{kind}{name}="{mask:#x}"'
                    for name, mask in masks.items() for kind in ("", "complete_"))


def _pci(bus, kind, names=(), speed=16):
    inside = "".join(
        f'<object type="OSDev" name="{name}" osdev_type="{3 if "mlx" in name else 2}"/>'
        for name in names)
    return (f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_link_speed="{speed}" '
            f'pci_type="{kind} [0000:0000] 00">{inside}</object>')


def write_gpu_host(path, sockets=2, cores=4, gpus=4, vendor=NVIDIA):
    """Each socket is a NUMA node with so many cores and GPUs, InfiniBand and an Ethernet port."""
    text = ""
    for socket in range(sockets):
        cpus = range(socket * cores, (socket + 1) * cores)
        text += (f'<object type="Package" os_index="{socket}" {_sets(cpus, [socket])}>'
                 f'<object type="NUMANode" os_index="{socket}" {_sets(cpus, [socket])} '
                 'local_memory="1073741824"/>')
        for cpu in cpus:
            sets = _sets([cpu], [socket])
            text += (f'<object type="Core" {sets}>'
                     f'<object type="PU" os_index="{cpu}" {sets}/></object>')
        bus = 16 * (socket + 1)
        text += "".join(_pci(bus + gpu, vendor) for gpu in range(gpus))
        text += _pci(bus + 14, "0200 [8086:1521]", [f"eth{socket}"], speed=1)
        text += _pci(bus + 15, "0207 [15b3:101b]", [f"ib{socket}", f"mlx5_{socket}"]) + "</object>"
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n'
        f'<object type="Machine" {_sets(range(sockets * cores), range(sockets))}>{text}</object>\n'
        "</topology>\n")
    return path
