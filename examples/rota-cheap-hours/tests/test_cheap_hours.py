from rota.testing import PolicyContract, Simulation

HOUR = 3600


def test_a_flexible_job_waits_for_the_night() -> None:
    sim = Simulation(policies=["cheap-hours"])
    sim.advance(9 * HOUR + 5)
    flexible, other = sim.submit("--comment=flexible"), sim.submit()
    sim.run()
    assert (other.start, flexible.start) == (9 * HOUR + 5, 22 * HOUR)


class TestContract(PolicyContract):
    plugin = "cheap-hours"
    begin = 21 * HOUR
    requests = ("-c 8 --comment=flexible", "-c 8")
