"""Describes hosts with GPUs, as hwloc XML."""

NVIDIA, AMD, INTEL = "0302 [10de:20b0]", "0380 [1002:7408]", "0380 [8086:0bd5]"
ETHERNET, INFINIBAND = "0200 [8086:1521]", "0207 [15b3:101b]"


def _sets(cpus, nodes):
    masks = {"cpuset": sum(1 << cpu for cpu in cpus), "nodeset": sum(1 << node for node in nodes)}
    return " ".join(f'{kind}{name}="{mask:#x}"'
                    for name, mask in masks.items() for kind in ("", "complete_"))


def os_device(name, inside="", **facts):
    kind = {"mlx": 3, "rdm": 3, "ib": 2, "eth": 2}.get(name[:3].rstrip("0123456789"), 5)
    inside += "".join(f'<info name="{key}" value="{value}"/>' for key, value in facts.items())
    return f'<object type="OSDev" name="{name}" osdev_type="{kind}">{inside}</object>'


def pci(bus, kind, inside="", speed=16):
    return (f'<object type="PCIDev" pci_busid="0000:{bus:02x}:00.0" pci_link_speed="{speed}" '
            f'pci_type="{kind} [0000:0000] 00">{inside}</object>')


def write_gpu_host(path, sockets=2, cores=4, gpus=4, vendor=NVIDIA):
    """Each socket is a NUMA node with so many cores and GPUs, InfiniBand and an Ethernet port."""
    def devices_of(socket):
        bus = 16 * (socket + 1)
        return [*(pci(bus + gpu, vendor) for gpu in range(gpus)),
                pci(bus + 14, ETHERNET, os_device(f"eth{socket}"), speed=1),
                pci(bus + 15, INFINIBAND, os_device(f"ib{socket}") + os_device(f"mlx5_{socket}"))]

    return write_host(path, *map(devices_of, range(sockets)), cores=cores)


def write_host(path, *devices, cores=2):
    """A socket for each list of PCI devices."""
    sockets = len(devices)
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
        text += "".join(devices[socket]) + "</object>"
    path.write_text(
        '<?xml version="1.0" encoding="UTF-8"?>\n<topology version="2.0">\n'
        f'<object type="Machine" {_sets(range(sockets * cores), range(sockets))}>{text}</object>\n'
        "</topology>\n")
    return path
