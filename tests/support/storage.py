"""Storage plugins as a site would get them, and what the frozen samples hold."""

from pathlib import Path

from rota.formats.conf import parse_config
from rota.model.accounts import Association, Limits, Qos, User
from rota.model.site import Site
from rota.model.storage import JobQuery

FROZEN = Path(__file__).parents[1] / "accounting" / "frozen"


def storage_of(plugin, conf=""):
    [factory] = plugin.rota_accounting_storage_types().values()
    return factory(Site(config=parse_config(conf)))


def check_frozen_sample(store):
    [job] = store.jobs(JobQuery(numbers=[7]))
    assert (job.id, job.attempt, job.user, job.state) == ("7_3", 1, "ann", "CANCELLED")
    assert (job.partition, job.end, job.node_list) == ("gpu", 4_200_000_100, "n[1-2]")
    assert job.alloc_tres == {"cpu": 8, "mem": 2**40}
    [step] = store.steps(["7_3"])
    assert (step.name, step.user_cpu, step.max_rss_kb) == ("python", 123456.789, 2**33)
    accounts = store.load_accounts()
    limits = Limits(max_jobs=0, grp_tres={"cpu": 4})
    assert Association(account="physics", user="bob", limits=limits) in accounts.associations
    flags = frozenset({"DenyOnLimit"})
    assert accounts.qos["high"] == Qos(name="high", priority=9, usage_factor=0.5, flags=flags)
    assert accounts.users["bob"] == User(name="bob", admin_level="Operator")
    assert store.load_usage() == {"sample": 1.5}
    store.write([job], [step])
