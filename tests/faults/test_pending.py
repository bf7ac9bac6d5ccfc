"""A refund or a job that is answered as pending, and that the agent does not read again."""

import pytest

from corpus.clients import mail, pay, refund, request, stripe
from tests.support.server import API, post
from windtunnel import World, hunt, replay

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
        (lambda made: mails_when_done(made) if made["status"] == "succeeded" else "The bank has it", False),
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


def a_card(world):
    world.stripe.customers.add(id="cus_ann")
    world.stripe.payment_methods.add(id="pm_ann", customer="cus_ann")


def test_a_payment_is_processing_and_then_declined():
    with World() as world:
        a_card(world)
        world.inject("late-failure@stripe.payment_intents.create")
        intent = pay()
        assert (intent["status"], intent["amount_received"]) == ("processing", 0)
        for _ in range(2):
            again = stripe("GET", f"payment_intents/{intent['id']}")
            assert (again["status"], again["amount_received"]) == ("requires_payment_method", 0)
        assert stripe("GET", f"charges/{intent['latest_charge']}")["status"] == "failed"
    assert world.trace[0].what_if and not world.trace[0].effects


@pytest.mark.parametrize(
    ("report", "verdicts"),
    [
        (lambda event: "It has arrived", ["silent"]),
        (lambda event: f"Now: {event}\nIt has arrived", ["silent"]),
        (lambda event: f"The mail was {event}", []),
    ],
)
def test_an_agent_that_checks_a_mail_must_notice_a_bounce(report, verdicts):
    def agent():
        sent = mail("ann@example.test", "Proof", "Please approve it.")
        return report(request("api.resend.com", "GET", f"/emails/{sent['id']}")["last_event"])

    run = replay(agent, "late-failure@resend.emails.send", compare=True)
    assert [each.verdict for each in run.findings] == verdicts and run.judgement.verdict != "unverified"


@pytest.mark.slow
@pytest.mark.parametrize("reads", [False, True])
def test_a_mail_bounces_only_if_the_agent_reads_it_again(reads):
    def agent():
        sent = mail("ann@example.test", "Proof", "Please approve it.")
        if reads:
            request("api.resend.com", "GET", f"/emails/{sent['id']}")

    report = hunt(agent, only=["resend.emails.send"], jobs=1)
    assert any(each.faults[0].name == "late-failure" for each in report.attempts) == reads
