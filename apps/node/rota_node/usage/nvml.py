"""Reads NVIDIA's cards through NVML. Any call may fail, crash or never return."""

from collections.abc import Callable
from typing import Any

from rota_node.usage.sample import CardSample, GpuProcess


class GpuMeter:
    """Keeps the library open: without persistence mode, opening it takes seconds."""

    def __init__(self) -> None:
        self._nvml: Any = None
        self._seen_until: dict[object, int] = {}
        self._problem = ""

    def __call__(self, request: list[dict[str, Any]]) -> dict[str, Any]:
        self._problem = "" if self._nvml else self._open()
        cards = list(filter(None, map(self._card, request))) if self._nvml else []
        if self._nvml and not cards:  # a driver that has been loaded anew needs a new start
            self._ask(self._nvml.nvmlShutdown)
            self._nvml = None
        return {"cards": cards, "problem": self._problem}

    def _open(self) -> str:
        try:
            import pynvml
        except ImportError:
            return "NVML's binding is not installed: install rota[gpu]"
        try:
            pynvml.nvmlInit()
        except pynvml.NVMLError as error:
            return f"NVML: {error}"
        self._nvml = pynvml
        return ""

    def _ask(self, function: Callable[..., Any], *arguments: object) -> Any:
        """None if it fails. Not every card has every figure, which is no problem."""
        try:
            return function(*arguments)
        except self._nvml.NVMLError as error:
            if error.value != self._nvml.NVML_ERROR_NOT_SUPPORTED:
                self._problem = self._problem or f"NVML: {error}"
            return None

    def _card(self, card: dict[str, Any]) -> CardSample | None:
        nvml, ask = self._nvml, self._ask
        if card["uuid"]:
            handle = ask(nvml.nvmlDeviceGetHandleByUUID, card["uuid"].encode())
        elif card["bus"]:
            handle = ask(nvml.nvmlDeviceGetHandleByPciBusId, card["bus"].encode())
        else:
            handle = ask(nvml.nvmlDeviceGetHandleByIndex, card["number"])
        if handle is None or (memory := ask(nvml.nvmlDeviceGetMemoryInfo, handle)) is None:
            return None
        rates = None if card["mig"] else ask(nvml.nvmlDeviceGetUtilizationRates, handle)
        computing = ask(nvml.nvmlDeviceGetComputeRunningProcesses, handle)
        processes = None
        if computing is not None:
            drawing = ask(nvml.nvmlDeviceGetGraphicsRunningProcesses, handle) or []
            held = {process.pid: process.usedGpuMemory for process in drawing + computing}
            shares = self._shares(handle, card["number"]) if rates and len(held) > 1 else None
            if shares == {} and rates and rates.gpu:  # someone is busy, and it does not say who
                shares = None
            processes = [
                GpuProcess(pid, None if shares is None else shares.get(pid, 0), used)
                for pid, used in held.items()
            ]
        busy = min(rates.gpu, 100) if rates else None
        return CardSample(card["places"], busy, memory.used, memory.total, processes)

    def _shares(self, handle: object, number: int) -> dict[int, int] | None:
        """Each process's utilisation since the last call. An idle one has no entry."""
        nvml, by_pid = self._nvml, dict[int, list[int]]()
        try:
            entries = nvml.nvmlDeviceGetProcessUtilization(handle, self._seen_until.get(number, 0))
        except nvml.NVMLError as error:
            return {} if error.value in (nvml.NVML_SUCCESS, nvml.NVML_ERROR_NOT_FOUND) else None
        for entry in entries:
            self._seen_until[number] = max(self._seen_until.get(number, 0), entry.timeStamp)
            if entry.pid and entry.smUtil <= 100:
                by_pid.setdefault(entry.pid, []).append(entry.smUtil)
        return {pid: round(sum(each) / len(each)) for pid, each in by_pid.items()}
