import pytest

from rota.api import InputError
from rota.engine import events
from rota_slurm.audit import Audit
from support.select import Bench

NODES = "SelectTypeParameters=CR_CPU\nNodeName=n[1-8] CPUs=4 RealMemory=1000\n"
SELECTORS = ["cons_tres", "linear", "ordered", "score"]


TREE = """
SwitchName=a Nodes=n[1-3]
SwitchName=b Nodes=n[4-5]
SwitchName=c Nodes=n[6-8]
"""
JOINED = TREE + "SwitchName=top Switches=a,b,c\n"


class TestTopology:
    @pytest.mark.parametrize("selector", SELECTORS)
    def test_fewest_switches(self, selector):
        bench = Bench(f"SelectType=select/{selector}\n{NODES}", JOINED)
        assert bench.where("-N 2 --exclusive") == ["n4", "n5"]
        bench.submit("-w n1 --exclusive")
        assert bench.where("-N 3 --exclusive") == ["n6", "n7", "n8"]

    def test_largest_leaves_first(self):
        assert Bench(NODES, JOINED).where("-n 24") == ["n1", "n2", "n3", "n6", "n7", "n8"]

    def test_the_lowest_switch_that_holds_the_job(self):
        upper = "SwitchName=bc Switches=b,c\nSwitchName=top Switches=a,bc"
        assert Bench(NODES, TREE + upper).where("-N 5") == ["n4", "n5", "n6", "n7", "n8"]

    def test_drained_nodes_do_not_count(self):
        bench = Bench(NODES, JOINED)
        bench.send(events.SetNodes(("n3", "n4"), "DRAIN"))
        assert bench.where("-N 3") == ["n6", "n7", "n8"]

    @pytest.mark.parametrize(
        ("holder", "asked"),
        [("-c 3 --mem=1", "-c 2 --mem=1"), ("--mem=900", "--mem=500"), ("--gres=gpu:1",) * 2],
    )
    def test_the_same_question_follows_what_is_free(self, holder, asked):
        conf = "SelectTypeParameters=CR_CPU_Memory\nDefMemPerCPU=1\nGresTypes=gpu\n"
        bench = Bench(conf + "NodeName=n[1-8] CPUs=4 RealMemory=1000 Gres=gpu:1", JOINED)
        light, first = bench.submit("-w n4 --mem=1"), bench.submit(f"-N 2 {asked}")
        assert bench.nodes(first) == ["n4", "n5"]
        bench.end(first)
        bench.end(light)
        bench.submit(f"-w n4 {holder}")
        assert bench.where(f"-N 2 {asked}") == ["n1", "n2"]

    def test_weight_goes_first_unless_switches_are_asked_for(self):
        conf = "SelectTypeParameters=CR_CPU\nNodeName=n[1-2]\nNodeName=n3 Weight=9\nNodeName=n4\n"
        conf += "NodeName=n[5-8] Weight=9"
        assert Bench(conf, JOINED).where("-N 3") == ["n1", "n2", "n4"]
        assert Bench(conf, JOINED).where("-N 3 --switches=1") == ["n1", "n2", "n3"]

    @pytest.mark.parametrize(("option", "seconds"), [("1@1", 60), ("1@60", 300), ("1", 300)])
    def test_waiting_for_switches(self, option, seconds):
        bench = Bench(NODES, JOINED)
        bench.submit("-w n1,n6 --exclusive")
        job = bench.submit(f"-N 3 --switches={option}")
        bench.wait(seconds - 1)
        assert job.state == "PENDING" and bench.engine.next_wake == seconds
        bench.wait(1)
        assert job.state == "RUNNING"

    def test_unjoined_networks(self):
        bench = Bench(NODES, TREE)
        bench.submit("-w n1 --exclusive")
        blocker = bench.submit("-w n6 --exclusive")
        job = bench.submit("-N 3")
        assert job.state == "PENDING"
        bench.end(blocker)
        assert bench.nodes(job) == ["n6", "n7", "n8"]

    def test_a_range_stays_in_one_network(self):
        assert Bench(NODES, TREE).where("-N 2-6") == ["n1", "n2", "n3"]

    def test_a_small_job_does_not_bridge_networks(self):
        bench = Bench(NODES, TREE)
        for node in ("n2 -c 4", "n3 -c 2", "n4 -c 2", "n5 -c 4"):
            bench.submit(f"-w {node}")
        assert len(bench.where("-n 4 -x n1")) == 1

    def test_topology_none(self):
        assert Bench(NODES + "TopologyPlugin=topology/none", JOINED).where("-N 2") == ["n1", "n2"]

    def test_the_file_alone_switches_nothing_on(self):
        bench = Bench(NODES + "#TopologyPlugin=topology/tree", JOINED)
        assert bench.where("-N 2") == ["n1", "n2"]
        assert "topology.conf is not used" in " ".join(Audit(bench.site).warnings())

    def test_notices(self):
        bench = Bench(NODES, "SwitchName=a Nodes=n[1-6]\nSwitchName=b Nodes=n[8-9]")
        notices = " ".join(Audit(bench.site).warnings())
        assert "slurm.conf lacks: n9" in notices and "on no switch: n7" in notices

    @pytest.mark.parametrize(
        ("line", "cause"),
        [
            ("SwitchName=a Nodes=n1", "already described"),
            ("SwitchName=d", "either Nodes or Switches"),
            ("Nodes=n1", "names no switch"),
            ("SwitchName=d Node=n1", "not a key"),
            ("SwitchName=d Nodes=n[1", "in Nodes"),
            ("SwitchName=d Switches=e", "links to e"),
            ("SwitchName=d Switches=d", "circle"),
        ],
    )
    def test_bad_file(self, line, cause):
        with pytest.raises(InputError, match=f"topology.conf:5: .*{cause}"):
            Bench(NODES, TREE + line)


class TestANodesOwnPlace:
    def placed(self, topology, args="-N 4 --exclusive", nodes="n[4-5]"):
        conf = NODES.replace("n[1-8]", "DEFAULT")
        conf += f"NodeName=n[1-3,6-8]\nNodeName={nodes} Topology={topology}\n"
        return Bench(conf, JOINED).where(args)

    def test_it_leaves_the_leaf_that_the_file_gives_it(self):
        assert self.placed("default:c", "-N 5 --exclusive") == ["n4", "n5", "n6", "n7", "n8"]

    def test_a_new_leaf_is_made_below_its_parent(self):
        assert self.placed("default:top:d", "-N 2 --exclusive") == ["n4", "n5"]

    @pytest.mark.parametrize(
        ("topology", "words"),
        [("c", "NAME is default"), ("default:d", "no switch d"), ("default:top", "both nodes")],
    )
    def test_a_wrong_place_is_refused(self, topology, words):
        with pytest.raises(InputError, match=words):
            self.placed(topology)
