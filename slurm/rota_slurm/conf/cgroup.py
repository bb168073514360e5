"""cgroup.conf. A key that it leaves out is None, since rota's defaults are not Slurm's."""

from typing import Annotated

from pydantic import Field

from rota.api import Settings, YesNo
from rota.errors import InputError
from rota_slurm.conf.binding import bind
from rota_slurm.conf.config import Config
from rota_slurm.conf.records import fold


class CgroupConf(Settings):
    constrain_cores: YesNo | None = None
    constrain_devices: YesNo | None = None
    constrain_ram_space: YesNo | None = None
    constrain_swap_space: YesNo | None = None
    allowed_ram_space: Annotated[float, Field(gt=0, le=1e6)] = 100
    allowed_swap_space: Annotated[float, Field(ge=0, le=1e6)] = 0
    max_ram_percent: Annotated[float, Field(gt=0, le=1e6)] | None = None


def cgroup_conf(config: Config) -> CgroupConf:
    """What cannot be read gets a notice and its default, which confines. It stops no cluster."""
    try:
        lines = config.companion_lines("cgroup.conf") or ()
    except InputError as error:
        config.note(f"cgroup.conf is not honoured, and cannot be read: {error}")
        return CgroupConf()
    record = {}
    for entry in (entry for line in lines for entry in line):
        try:
            bind(CgroupConf, {fold(entry.key): entry}, entry.place)
            record[fold(entry.key)] = entry
        except InputError as error:
            config.note(f"{error}; its default applies")
    return bind(CgroupConf, record, "cgroup.conf")
