from rota.audit import site_notices
from rota.options import SiteFiles


def test_keys_that_real_jobs_would_miss_are_named(tmp_path):
    path = tmp_path / "slurm.conf"
    path.write_text(
        "privatedata=jobs,usage\nTaskProlog=/etc/env.sh\n"
        "UsePAM=0\nJobContainerType=job_container/none\n"
    )
    assert site_notices(SiteFiles(path).load(replay=False)) == [
        f"{path}:1: PrivateData is ignored, so every user can list all jobs, accounts and usage",
        f"{path}:2: TaskProlog is ignored, so the program is not run",
    ]
    assert site_notices(SiteFiles(path).load()) == []
