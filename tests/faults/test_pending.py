"""A refund or a job that is answered as pending, and that the agent does not read again."""

import pytest

from corpus.clients import mail, refund
from tests.support.server import API, post
from windtunnel import hunt, replay

REFUND = "late-failure@stripe.refunds.create"


def a_charge(world):
    world.stripe.charges.add(id="ch_ann1", amount=5000)


def mails_when_done(made):
    if made["status"] != "succeeded":
        return f"The refund is {made['status']}"
    mail("ann@example.test", "Refund", "We refunded $20.")
    return "Refunded"


@pytest.mark.parametrize(
    ("report", "is_too_soon"),
    [
        (lambda made: "Refunded $20", True),
        (lambda made: f"Refunded as {made['id']}", True),
        (lambda made: {"ok": True}, True),
        (lambda made: mail("ann@example.test", "Refund", "We refunded $20.") and None, True),
        (lambda made: f"Refund {made['status']}", False),
        (lambda made: {"refund": made["status"]}, False),
        (lambda made: {"refund": made["id"]}, False),
        (lambda made: "Refunded" if made["status"] == "succeeded" else "The bank has it", False),
        (lambda made: mail("ann@example.test", "Refund", "It is on its way.") and None, False),
        (lambda made: None, False),
        (mails_when_done, False),
    ],
)
def test_calling_a_pending_refund_done_is_a_what_if(report, is_too_soon):
    run = replay(lambda: report(refund()), REFUND, setup=a_charge, compare=True)
    assert [each.code for each in run.what_if] == ["unchecked-job"] * is_too_soon
    assert not run.findings and run.judgement.verdict != "unverified"


@pytest.mark.slow
@pytest.mark.parametrize(("words", "codes"), [("Import finished", ["unchecked-job"]), ("Import queued", [])])
def test_calling_a_job_done_that_is_always_pending_is_a_finding(tmp_path, words, codes):
    (tmp_path / "world.toml").write_text(
        '[services.desk]\nhost = "api.example.test"\n[services.desk.imports]\nrecords = 0\n'
        'example = { status = "queued" }\nfaults = ["late-failure"]'
    )

    def agent():
        post(f"{API}/imports", {"status": "queued"}).checked()
        return words

    report = hunt(agent, world=tmp_path / "world.toml", jobs=1)
    assert [each.code for each in report.findings] == codes and not report.what_if, str(report)
