"""A stand-in for the kernel's files on CPUs."""

from support.gpus import write


def two_sockets(root):
    """Each has four cores. As Linux numbers them, CPU n + 8 is the second thread of CPU n."""
    system, sockets = "sys/devices/system", ["0-3,8-11\n", "4-7,12-15\n"]
    write(root, {f"{system}/node/node{n}/cpulist": cpus for n, cpus in enumerate(sockets)})
    for cpu in range(16):
        core, folder = cpu % 8, f"{system}/cpu/cpu{cpu}/topology"
        write(root, {f"{folder}/thread_siblings_list": f"{core},{core + 8}\n"})
        write(root, {f"{folder}/core_siblings_list": sockets[core // 4]})
