"""A stand-in for NVIDIA's library, which the real binding loads. It needs a C compiler."""

import os
import subprocess
from pathlib import Path

GB = 2**30
HANG, CRASH, GPU_IS_LOST = -1, -2, 15


class Nvml:
    """Give its `environment` to whatever starts the agent."""

    def __init__(self, folder):
        folder = Path(folder) / "nvml"
        folder.mkdir()
        source, library = Path(__file__).with_suffix(".c"), folder / "libnvidia-ml.so.1"
        subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
        self._state = folder / "state"
        paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("LD_LIBRARY_PATH")]))
        self.environment = {"LD_LIBRARY_PATH": paths, "STAND_IN_NVML": str(self._state)}
        self.show()

    def show(self, *cards, fault=0):
        """Each card is a list of its processes: a pid, a percentage and bytes."""
        lines = [f"fault {fault}"]
        for number, processes in enumerate(cards):
            busy, used = (sum(process[n] for process in processes) for n in (1, 2))
            lines.append(f"card {number} {min(busy, 100)} {used}")
            lines += [f"process {number} {pid} {rate} {size}" for pid, rate, size in processes]
        draft = self._state.with_suffix(".new")
        draft.write_text("\n".join(lines) + "\n")
        draft.replace(self._state)
