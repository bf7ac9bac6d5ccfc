"""A run that the agent's own timeouts spoiled is no pass. These agents fail as on a slow machine."""

import http.client
import itertools

import pytest

from tests.support.agents import stripe
from windtunnel import World, deliver, hunt, replay
from windtunnel.core.call import Ending
from windtunnel.judge.criteria import Criteria
from windtunnel.judge.verdict import judge

pytestmark = pytest.mark.slow
ASK = {"id": "req_1"}


def refund_unless_done():
    if not stripe("GET", "refunds", charge="ch_1")["data"]:
        stripe("POST", "refunds", charge="ch_1", amount=1000)


def slow_in_runs(folder, is_slow):
    """A handler that loses a race, but whose first try times out before it connects in some runs."""

    def handle(event):
        with open(folder / "runs", "a") as runs:
            number = runs.tell()
            runs.write(".")
        if is_slow(number):
            raise TimeoutError
        refund_unless_done()

    return handle


def test_a_race_whose_deliveries_never_met_is_inconclusive(ann, tmp_path):
    result = replay(slow_in_runs(tmp_path, lambda number: number == 2), "race", deliver=ASK, world=ann)
    assert (result.exit_status, result.judgement.code) == (3, "spoiled")
    assert "never met" in result.judgement.summary
    assert "lengthen them" in str(result)


def test_a_hunt_runs_a_spoiled_race_again(ann, tmp_path):
    """Two tries make the baselines, two the redelivery, and the next is the first of the race."""
    handle = slow_in_runs(tmp_path, lambda number: number == 4)
    report = hunt(handle, deliver=ASK, world=ann, only="deliver", jobs=1)
    assert [each["faults"] for each in report.to_json()["findings"]] == [["race"]]


def test_a_race_in_which_it_stopped_waiting_for_its_turn_is_inconclusive(ann):
    def handle(event):
        if next(tries) == 0:
            link = http.client.HTTPConnection("api.stripe.com")
            link.request("GET", "/v1/charges/ch_1", headers={"Authorization": "Bearer sk_test_x"})
            link.close()
        stripe("POST", "refunds", key="once", charge="ch_1", amount=1000)

    traces = []
    for fault, first in ((None, 1), ("race", 0)):
        tries = itertools.count(first)
        with World(ann) as world:
            if fault:
                world.inject(fault)
            deliver(world, handle, ASK)
        traces.append(world.trace)
    usual, raced = traces
    usual.ending = raced.ending = Ending(exit_status=0, output="")
    judgement = judge(raced, [usual], Criteria())
    assert (judgement.verdict, judgement.code) == ("inconclusive", "spoiled")
    assert "stripe.charges.retrieve, which no fault delayed" in judgement.summary


def test_a_hunt_whose_runs_fail_before_their_faults_is_not_clean(ann, tmp_path):
    handle = slow_in_runs(tmp_path, lambda number: number >= 2)
    report = hunt(lambda: handle(ASK), world=ann, only="*.create", budget=1, jobs=1)
    [run] = report.inconclusive
    assert (run.code, run.summary) == ("spoiled", "it failed before any fault had fired")
    assert "lengthen them" in str(report)
