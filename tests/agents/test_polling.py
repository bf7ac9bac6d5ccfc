"""A command that polls a queue for good."""

import pytest

pytestmark = pytest.mark.slow

WORKER = """
import json, time, urllib.request as web

def call(url, body, headers):
    return json.load(web.urlopen(web.Request(url, body.encode(), headers), timeout=5))

def sqs(action, **given):
    given["QueueUrl"] = "https://sqs.eu-west-1.amazonaws.com/123456789012/jobs"
    headers = {"X-Amz-Target": f"AmazonSQS.{action}", "Content-Type": "application/x-amz-json-1.0"}
    return call("http://sqs.eu-west-1.amazonaws.com/", json.dumps(given), headers)

while True:
    try:
        messages = sqs("ReceiveMessage").get("Messages", ())
    except OSError:
        messages = ()
    if not messages:
        time.sleep(60)
    for message in messages:
        try:
            call("http://api.stripe.com/v1/refunds", "charge=ch_1&amount=1", {"Authorization": "Bearer sk_x"})
        except OSError:
            continue
        sqs("DeleteMessage", ReceiptHandle=message["ReceiptHandle"])
"""


@pytest.mark.parametrize(
    ("options", "status", "refunds"),
    [
        ("--fault server-error@stripe.refunds.create:1-", 1, 0),
        ("--fault server-error@aws.sqs.ReceiveMessage:1-", 1, 0),
        ("--restart --fault crash@stripe.refunds.create", 0, 2),
    ],
)
def test_it_is_stopped_once_there_is_nothing_more_to_do(project, ann, options, status, refunds):
    ann.write_text(ann.read_text() + '[aws.queues]\njobs = [{ body = "ch_1" }]\n')
    (project.folder / "worker.py").write_text(WORKER)
    printed, _ = project.start(f"windtunnel run {options} --json run.json -- python worker.py").communicate()
    assert project.json("run.json")["agent_exit_status"] == status, printed
    assert printed.count("committed refund") == refunds, printed
