"""What sacctmgr remembers of nodes, reservations, clusters and coordinators, past a crash."""

import getpass
import time

from rota_replay import replay
from support.live import Lasting, eventually

CONF = "ClusterName=lab\nNodeName=n[1-3] CPUs=2\nPartitionName=main Nodes=ALL Default=YES\n"


def test_events_and_reservations_are_remembered(tmp_path):
    with Lasting(tmp_path, CONF) as lab:

        def show(words):
            return lab.run(f"sacctmgr -nP show {words}").stdout.splitlines()

        lab.up()
        me = getpass.getuser()
        create = f"scontrol create Duration=60 Users={me} ReservationName="
        lab.run("scontrol update NodeName=n1 State=DRAIN Reason=disk")
        lab.run("scontrol update NodeName=n1 State=RESUME")
        lab.run("scontrol update NodeName=n2 State=DOWN Reason=fan")
        lab.run(f"{create}past Start=now Nodes=n3")
        lab.run(f"{create}never Start=tomorrow Nodes=n1")
        lab.run(f"{create}coming Start=now+3days Nodes=n1 CoreCnt=1")
        eventually(lambda: float(show("reservation name=past format=unusedwall")[0]) > 0)
        lab.run("scontrol delete ReservationName=past")
        lab.run("scontrol delete ReservationName=never")
        lab.run("sacctmgr -i add cluster far")
        lab.run("sacctmgr -i add coordinator account=root names=root")
        lab.kill()
        lab.up()

        assert show("event format=event,nodename,state,reason") == [
            *("Cluster|||Cluster Registered TRES", "Node|n1|DRAIN|disk", "Node|n2|DOWN|fan")
        ]
        assert show("event nodes=n[1,2] open format=nodename,end") == ["n2|Unknown"]
        assert show(f"event states=drain user={me} format=nodename") == ["n1"]
        assert show("event start=tomorrow event=node format=nodename") == ["n2"]
        assert show("reservation format=name,nodename,tres") == ["past|n3|cpu=2", "coming|n1|cpu=1"]
        assert show("reservation start=tomorrow format=name") == ["coming"]
        listed = "reservation format=Cluster,Name,NodeName,TRES,Start,End,Flags"
        for name, words in (("events", "event"), ("reservations", listed)):
            (tmp_path / name).write_text(lab.run(f"sacctmgr -P show {words}").stdout)
        (tmp_path / "site.conf").write_text(CONF)
        later = int(time.time()) + 3 * 86400 + 60
        (tmp_path / "jobs").write_text(f"Submit|ElapsedRaw|ReqCPUS\n{later}|5|3\n{later}|5|1\n")
        files = {name: tmp_path / name for name in ("events", "reservations")}
        wide, narrow = replay(tmp_path / "jobs", conf=tmp_path / "site.conf", **files).jobs()
        assert {node["name"]: node["cpus"] for node in wide["nodes"]} == {"n1": 1, "n3": 2}
        assert narrow["wait"] >= 5

        assert show("cluster format=cluster") == ["lab", "far"]
        assert show("account root format=coordinators") == ["root"]
