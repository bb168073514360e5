"""A slip in a first plugin gets a message that names the plugin and what to do."""

import pytest

from rota.api import InputError, PluginError
from rota.assembly import Plugins
from rota.audit import Audit, site_notices
from rota.options import SiteFiles
from rota.testing import Simulation, cluster

HEAD = """\
from rota.api import Settings, Wait, hookimpl
class Keys(Settings):
    my_cap: int = 3
"""
MODELS = "@hookimpl\ndef rota_config_models(): return [Keys]\n"
GATE = "class Mine:\n    @hookimpl\n    def rota_job_gate(self, job): return None\n"


@pytest.fixture
def mine(tmp_path):
    def write(text):
        (tmp_path / "mine.py").write_text(HEAD + text)
        return tmp_path / "mine.py"

    return write


def site(*overrides):
    return SiteFiles(overrides=overrides).load(cluster())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GATE + MODELS, r"mine.py:5: nothing calls it. Add a hook rota_policy that returns Mine\("),
        (GATE + "@hookimpl\ndef rota_policy(): return Mine", "mine.py:7: .* not the class"),
        (
            "class Mine:\n    @hookimpl\n    def rota_config_models(self): return [Keys]\n"
            "@hookimpl\ndef rota_policy(): return Mine()",
            "rota_config_models cannot be a method",
        ),
        (
            "@hookimpl\ndef rota_job_gate(now, site): return Wait('X', until=site.moment(now))",
            "mine.py:5: TypeError: `until` must be seconds",
        ),
        (
            "@hookimpl\ndef rota_job_gate(job): return job.memory",
            "mine.py:5: AttributeError: 'Job' object has no attribute 'memory'",
        ),
        ("@hookimpl\ndef rota_request_fields(): return 'affinity'", r"such as \['affinity'\]"),
    ],
)
def test_the_plugin_is_blamed(mine, text, message):
    with pytest.raises(PluginError, match=message) as caught:
        Simulation(policies=[mine(text)]).submit()
    assert caught.value.plugin == "mine"


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        ("rota_config_models(): return Keys", "mine.py:4: it must return a list, such as [Keys]"),
        ("rota_config_models(): yield 1 / 0", "mine.py:5: ZeroDivisionError"),
        ("rota_config_warnings(): return 'odd'", "it must return a list, such as ['odd']"),
        ("rota_config_warnings(): yield 1 / 0", "mine.py:5: ZeroDivisionError"),
    ],
)
def test_a_hook_that_owes_a_list(mine, hook, message):
    path = mine(f"@hookimpl\ndef {hook}")
    audit = Audit(site(f"Policies={path}"))
    audit.validate()
    audit.warnings()
    (error,) = audit.errors
    assert message in error


def test_a_key_of_a_policy_that_is_off_names_the_policy():
    module = {}
    exec(HEAD + MODELS + "@hookimpl\ndef rota_job_gate(): pass", module)
    plugins = Plugins()
    plugins.add("mine", type("Mine", (), module))
    (notice,) = site_notices(site("MyCap=2"), plugins)
    assert "MyCap needs the plugin mine. Switch it on with Policies=" in notice


def test_a_role_that_is_loaded_and_not_chosen(mine):
    path = mine(
        "class Idle:\n    def __init__(self, site): pass\n    def schedule(self, cycle): pass\n"
        "@hookimpl\ndef rota_scheduler_types(): return {'sched/mine': Idle}"
    )
    notice = "Policies: mine does nothing until you set SchedulerType=sched/mine"
    assert notice in site_notices(site(f"Policies={path}"))
    assert notice not in site_notices(site(f"Policies={path}", "SchedulerType=sched/mine"))


def test_a_folder_is_not_a_policy(tmp_path):
    with pytest.raises(InputError, match=r"Name a \.py file or an installed policy"):
        site_notices(site(f"Policies={tmp_path}"))


def test_a_simulation_refuses_a_misspelt_setting(mine):
    with pytest.raises(InputError, match="MyCup is unknown: did you mean MyCap"):
        Simulation(policies=[mine(MODELS)], settings={"MyCup": 2})
