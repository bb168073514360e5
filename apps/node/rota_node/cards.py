"""Finds this host's GPUs, for the agent and for the controller alike."""

import os
import re
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

VISIBILITY_VARIABLES = (
    *("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"),
    *("HIP_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"),
)
"""The variables that hide cards from a program."""
_NVIDIA_SMI_TIMEOUT = 20
_BRANDS = ("nvidia", "geforce", "tesla", "amd")


@dataclass(frozen=True, slots=True, kw_only=True)
class Card:
    """A GPU, or one MIG instance of a GPU."""

    vendor: Literal["nvidia", "amd"]
    number: int
    """As the vendor's own tools count it. MIG instances have that of their GPU."""
    model: str = ""
    profile: str = ""
    """Such as `3g.20gb`, for a MIG instance."""
    uuid: str = ""
    parent: str = ""
    """The UUID of a MIG instance's GPU."""
    file: str = ""
    """Its device file's name, such as `nvidia0`."""
    bus: str = ""
    """Its PCI address, as sysfs writes it."""
    needs_uuid: bool = False
    """CUDA would take its number for another card."""
    allowed: bool = True
    """False if a variable that this process inherited hides it."""

    @property
    def path(self) -> str:
        return self.file and f"/dev/{'dri/' * (self.vendor == 'amd')}{self.file}"

    @property
    def type(self) -> str:
        """`a100` for NVIDIA A100-SXM4-80GB, and `rtx_4090` for NVIDIA GeForce RTX 4090."""
        words = re.findall(r"[a-z0-9]+", self.model.lower().partition("-")[0])
        words += re.findall(r"[a-z0-9.]+", self.profile.lower())
        return "_".join(word for word in words if word not in _BRANDS)


def find(root: Path = Path("/"), environment: Mapping[str, str] = os.environ) -> list[Card]:
    """All of them, NVIDIA's first."""
    nvidia, amd = _nvidia(root), _amd(root)
    # HIP counts among the cards that ROCm has left it, and reads CUDA's variable too.
    hip = environment.get("HIP_VISIBLE_DEVICES") or environment.get("GPU_DEVICE_ORDINAL")
    if not (hip or nvidia):
        hip = environment.get("CUDA_VISIBLE_DEVICES")
    allowed = _listed(nvidia, environment.get("CUDA_VISIBLE_DEVICES"))
    left = _listed(amd, environment.get("ROCR_VISIBLE_DEVICES"))
    renumbered = {replace(card, number=number): card for number, card in enumerate(left)}
    allowed += [renumbered[card] for card in _listed(list(renumbered), hip)]
    return [replace(card, allowed=card in allowed) for card in nvidia + amd]


def is_named(type_: str, name: str) -> bool:
    """Whether `type_` is whole words of `name`, as `a100` is of `a100_80gb_pcie`."""
    return f"_{type_.lower()}_" in f"_{name.lower()}_"


def _listed(cards: list[Card], variable: str | None) -> list[Card]:
    """By number or the start of a UUID. As in CUDA, the list ends at a word that names none."""
    if variable is None:
        return list(cards)
    listed: list[Card] = []
    for word in variable.replace(" ", "").lower().split(","):
        if word.isdecimal():
            named = [card for card in cards if str(card.number) == word]
        else:
            named = [card for card in cards if word[4:] and card.uuid.lower().startswith(word)]
            named = named or [card for card in cards if card.parent.lower() == word != ""]
        if not named:
            break
        listed += named
    return listed


def _read(path: Path) -> str:
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def _nvidia_smi(*options: str) -> list[str]:
    """Its lines, whatever its status: one card that has failed must not hide the rest."""
    try:
        command = ["nvidia-smi", *options]
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_NVIDIA_SMI_TIMEOUT
        )
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.decode(errors="replace").splitlines()


def _nvidia(root: Path) -> list[Card]:
    driver = _driver_records(root)
    query = "--query-gpu=index,uuid,pci.bus_id,mig.mode.current,name"
    lines = _nvidia_smi(query, "--format=csv,noheader")
    rows = [[cell.strip() for cell in line.split(",", 4)] for line in lines]
    rows = [row for row in rows if len(row) == 5 and row[0].isdecimal()]
    if not rows:
        return _nvidia_by_files(root, driver)
    instances = _mig_instances()
    by_bus = [row[0] for row in sorted(rows, key=lambda row: row[2].lower())]
    irregular = by_bus != [str(number) for number in range(len(rows))]
    irregular |= bool(instances) or any(row[3] == "Enabled" for row in rows)
    cards = []
    for number, uuid, bus, mig, model in rows:
        minor = driver.get(bus.lower()[-12:], {}).get("Device Minor", number)
        card = Card(
            vendor="nvidia",
            number=int(number),
            model=model,
            uuid=uuid,
            file=f"nvidia{minor}",
            bus=bus.lower()[-12:],
            needs_uuid=irregular,
        )
        parts = instances.get(number, [])
        cards += [replace(card, profile=size, uuid=own, parent=uuid) for size, own in parts]
        if not parts and mig != "Enabled":  # in MIG mode with no instance, it can run nothing
            cards.append(card)
    return cards


def _mig_instances() -> dict[str, list[tuple[str, str]]]:
    """Their profiles and UUIDs, by their GPU's number."""
    found: dict[str, list[tuple[str, str]]] = {}
    number = ""
    for line in _nvidia_smi("-L"):
        if gpu := re.match(r"GPU (\d+):", line):
            number = gpu[1]
        elif instance := re.match(r"\s*MIG (\S+) .*\(UUID: (\S+)\)", line):
            found.setdefault(number, []).append((instance[1], instance[2]))
    return found


def _driver_records(root: Path) -> dict[str, dict[str, str]]:
    """What the kernel's driver says of each card, by its place on the bus."""
    return {
        path.parent.name.lower()[-12:]: dict(re.findall(r"(?m)^([\w ]+):[ \t]*(.*)$", _read(path)))
        for path in sorted(root.glob("proc/driver/nvidia/gpus/*/information"))
    }


def _nvidia_by_files(root: Path, driver: dict[str, dict[str, str]]) -> list[Card]:
    """Without nvidia-smi. The device files count, since a container has only some of them."""
    records = {f"nvidia{record.get('Device Minor')}": record for record in driver.values()}
    files = sorted((path.name for path in root.glob("dev/nvidia[0-9]*")), key=lambda f: (len(f), f))
    ordered = [file for file in dict.fromkeys([*records, *files]) if file in files]
    cards = []
    for number, file in enumerate(ordered):
        model, bus = (records.get(file, {}).get(key, "") for key in ("Model", "Bus Location"))
        cards.append(Card(vendor="nvidia", number=number, model=model, file=file, bus=bus.lower()))
    return cards


def _amd(root: Path) -> list[Card]:
    cards: list[Card] = []
    nodes = root.glob("sys/class/kfd/kfd/topology/nodes/*")
    for node in sorted(nodes, key=lambda path: (len(path.name), path.name)):
        if _read(node / "gpu_id") in ("", "0"):
            continue
        properties = dict(re.findall(r"(?m)^(\w+) (\d+)$", _read(node / "properties")))
        minor, serial = properties.get("drm_render_minor"), int(properties.get("unique_id", 0))
        file = f"renderD{minor}" if minor else ""
        if (root / "dev/dri").exists() and not (root / "dev/dri" / file).exists():
            continue  # it is not this container's, and ROCm does not count it
        model = _read(root / "sys/class/drm" / file / "device/product_name")
        uuid = f"GPU-{serial:016x}" if serial else ""
        device = root / "sys/class/drm" / file / "device"
        bus = device.resolve().name if device.is_symlink() else ""
        card = Card(vendor="amd", number=len(cards), model=model, uuid=uuid, file=file, bus=bus)
        cards.append(card)
    return cards
