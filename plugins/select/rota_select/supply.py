"""How much each node can offer a demand."""

from collections.abc import Sequence

import numpy as np

from rota.api import UNLIMITED, Free, Ints, NodeSet
from rota_select.demand import Demand, GresNeed


class Column:
    def __init__(self, by_node: "memoryview[int]") -> None:
        self.by_node = by_node


class Stock:
    """The columns of a `Free`. They follow its changes, so they are worth keeping."""

    def __init__(self, free: Free) -> None:
        self.free, self.cpus, self.memory, self.shared = free, free.cpus, free.memory, free.shared
        self.gres = {name: Column(by_node) for name, by_node in free.gres.items()}


class Members:
    """Goes through a set of nodes in rising order."""

    def __init__(self, nodes: NodeSet) -> None:
        bits = int(nodes)
        self._packed = bits.to_bytes((bits.bit_length() + 7) // 8, "little")
        self.node = -1

    def advance(self) -> bool:
        """To the next `node`, if there is one."""
        node, packed = self.node + 1, self._packed
        while node >> 3 < len(packed):
            byte = packed[node >> 3] >> (node & 7)
            if byte & 1:
                self.node = node
                return True
            node = node + 1 if byte else (node | 7) + 1
        return False


class Supply:
    """What is free, as one demand sees it. If `shared`, so are CPUs that other jobs share."""

    def __init__(self, demand: Demand, stock: Stock, shared: bool = False) -> None:
        self.demand, self.stock = demand, stock
        self._share = demand.shape.share if shared else 0

    def cpus(self, node: int) -> int:
        if not self._share:
            return self.stock.cpus[node]
        lent = self.stock.shared[node]
        pool = self.stock.cpus[node] + lent
        return min(pool, pool * self._share - lent)

    def gres(self, name: str, node: int) -> int:
        column = self.stock.gres[name]
        return column.by_node[node]

    def stock_of(self, want: GresNeed, node: int) -> int:
        have = 0
        for name in want.names:
            have += self.gres(name, node)
        return have

    def offer(self, node: int) -> int:
        """The CPUs that the job's tasks could use on a node, or 0 if the node will not do."""
        demand, hardware, cpus = self.demand, self.demand.hardware, self.cpus(node)
        if cpus < demand.least_offered:
            return 0
        if demand.node_limit < UNLIMITED:
            size = hardware.cpus[node]
            cpus -= max(size - demand.node_limit, 0)
        cpus = self._with_memory(node, cpus)
        if demand.whole:
            size = hardware.cpus[node]
            cpus = cpus if cpus == size else 0
        elif demand.rounds_down:
            block = hardware.block[node]
            cpus -= cpus % block
        if demand.threads < UNLIMITED:
            threads = hardware.threads[node]
            cpus = cpus // threads * min(threads, demand.threads)
        if demand.gres_needs:
            cpus = self._with_gres(node, cpus)
        if cpus < demand.least_offered:
            return 0
        if demand.whole:
            return cpus
        # What follows changes no job's CPUs, but Slurm compares nodes by the result.
        cpus = min(cpus, demand.most_offered)
        return cpus - cpus % demand.per_task

    def _with_memory(self, node: int, cpus: int) -> int:
        demand, memory = self.demand, self.stock.memory[node]
        if demand.by_node:
            needed = demand.memory or demand.hardware.memory[node]
            return cpus if memory >= needed else 0
        if not demand.memory_per_cpu:
            return cpus
        affordable = memory // demand.memory_per_cpu
        if demand.threads_billed < UNLIMITED:
            threads = demand.hardware.threads[node]
            affordable = affordable // min(threads, demand.threads_billed) * threads
        return min(cpus, affordable)

    def _with_gres(self, node: int, cpus: int) -> int:
        demand, gpus = self.demand, 0
        affordable = UNLIMITED
        if demand.memory_per_gpu:
            affordable = self.stock.memory[node] // demand.memory_per_gpu
        for want in demand.gres_needs:
            have, need = self.stock_of(want, node), self._least_of(want, node)
            for earlier in want.after:
                have -= self._least_of(earlier, node)
            if have < need:
                return 0
            if want.per == "task":
                tasks = (min(have, affordable) if want.gpu else have) // need
                cpus = min(cpus, min(tasks, cpus) * demand.per_task)
            gpus += need if want.gpu else 0
        return cpus if gpus <= affordable else 0

    def _least_of(self, want: GresNeed, node: int) -> int:
        if want.per == "socket":
            sockets = self.demand.hardware.sockets[node]
            return want.count * sockets
        return 1 if want.per == "job" else want.count

    def offers(self) -> Ints:
        return np.array([self.offer(node) for node in range(len(self.stock.cpus))], np.int64)

    def has_room_on(self, nodes: NodeSet) -> bool:
        return all(self.offer(node) > 0 for node in nodes)

    def spare(self, node: int) -> Sequence[int]:
        """How much a node can give towards each of the demand's totals."""
        demand, per_gpu, amounts = self.demand, self.demand.shape.cpus_per_gpu, []
        for want in demand.totals:
            amount = self.stock_of(want, node)
            if want.gpu and per_gpu:
                amount = min(amount, self.offer(node) // per_gpu)
            if want.gpu and demand.memory_per_gpu:
                amount = min(amount, self.stock.memory[node] // demand.memory_per_gpu)
            amounts.append(amount)
        return amounts
