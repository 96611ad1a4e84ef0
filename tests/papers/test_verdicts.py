from offramp.papers.verdicts import verdict
from offramp.study.statistics import Estimate


def test_a_claim_needs_every_lead_to_hold_and_one_deficit_to_fail():
    ahead, unsure, behind = Estimate(2, 1, 3), Estimate(1, -1, 3), Estimate(-2, -3, -1)
    assert verdict([ahead, ahead]) == "holds"
    assert verdict([ahead, unsure]) == "within noise"
    assert verdict([ahead, unsure, behind]) == "does not hold"
