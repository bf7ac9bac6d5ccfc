"""Recorded batches in XML, as the real clients send and read them."""

from urllib.parse import urlencode
from xml.etree import ElementTree

import boto3
import pytest
from botocore.config import Config

from tests.support.server import post, write
from windtunnel import World, hunt

HOST = "http://aws.example.test"
NAMES = ["a", "b", "c"]
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def entry(url, body, headers, answer):
    return {
        "request": {"method": "POST", "url": url, "headers": headers, "text": body},
        "response": {"status": 200, "headers": {"Content-Type": "text/xml"}, "text": answer},
    }


def each(template, names=NAMES):
    return "".join(template.format(name) for name in names)


def client(service):
    keys = {"aws_access_key_id": "example", "aws_secret_access_key": "example"}
    config = Config(retries={"total_max_attempts": 1}, s3={"addressing_style": "path"})
    return boto3.client(service, "us-east-1", endpoint_url=HOST, config=config, **keys)


def sqs_form(names):
    fields = {"Action": "SendMessageBatch", "Version": "2012-11-05"}
    for number, name in enumerate(names, 1):
        fields[f"SendMessageBatchRequestEntry.{number}.Id"] = name
        fields[f"SendMessageBatchRequestEntry.{number}.MessageBody"] = f"job {name}"
    return urlencode(fields)


def sqs(names):
    """Gives the names that were refused, as the others do."""
    answer = post(f"{HOST}/queue", sqs_form(names).encode(), headers=FORM)
    if answer.status != 200:
        raise RuntimeError(answer.status)
    return [it.text for it in ElementTree.fromstring(answer.body).iterfind(".//BatchResultErrorEntry/Id")]


def sqs_entry(result):
    result = f"<SendMessageBatchResult>{result}</SendMessageBatchResult>"
    answer = f"<SendMessageBatchResponse>{result}</SendMessageBatchResponse>"
    return entry(f"{HOST}/queue", sqs_form(NAMES), FORM, answer)


SENT = "<SendMessageBatchResultEntry><Id>{0}</Id><MessageId>m-{0}</MessageId></SendMessageBatchResultEntry>"


def s3(quiet):
    def delete(names):
        asked = {"Objects": [{"Key": name} for name in names], "Quiet": quiet}
        answer = client("s3").delete_objects(Bucket="logs", Delete=asked)
        refused = [it["Key"] for it in answer.get("Errors", ())]
        deleted = {it["Key"] for it in answer.get("Deleted", ())}
        assert deleted == (set() if quiet else set(names) - set(refused))
        return refused

    space = 'xmlns="http://s3.amazonaws.com/doc/2006-03-01/"'
    objects = each("<Object><Key>{}</Key></Object>")
    body = f"<Delete {space}>{objects}<Quiet>{str(quiet).lower()}</Quiet></Delete>"
    deleted = "" if quiet else each("<Deleted><Key>{}</Key></Deleted>", NAMES[::-1])  # in any order
    return delete, entry(f"{HOST}/logs?delete", body, {}, f"<DeleteResult {space}>{deleted}</DeleteResult>")


def sns():
    def publish(names):
        entries = [{"Id": name, "Message": name} for name in names]
        answer = client("sns").publish_batch(TopicArn="topic", PublishBatchRequestEntries=entries)
        assert len(answer["Successful"]) + len(answer["Failed"]) == len(names)
        return [it["Id"] for it in answer["Failed"]]

    fields = {"Action": "PublishBatch", "Version": "2010-03-31", "TopicArn": "topic"}
    for number, name in enumerate(NAMES, 1):
        fields |= {f"PublishBatchRequestEntries.member.{number}.{it}": name for it in ("Id", "Message")}
    members = each("<member><Id>{0}</Id><MessageId>m-{0}</MessageId></member>")
    result = f"<PublishBatchResult><Successful>{members}</Successful><Failed/></PublishBatchResult>"
    answer = f"<PublishBatchResponse>{result}</PublishBatchResponse>"
    return publish, entry(f"{HOST}/", urlencode(fields), FORM, answer)


@pytest.mark.slow
@pytest.mark.parametrize(("send", "recorded"), [s3(False), s3(True), sns(), (sqs, sqs_entry(each(SENT)))])
def test_an_item_is_refused_and_can_be_sent_again(tmp_path, send, recorded):
    with World(cassette=write(tmp_path / "tape.jsonl", recorded)) as world:
        world.inject("partial-success@*:1")
        assert send(NAMES) == ["c"]
        assert send(["c"]) == []
    assert [(len(it.effects), it.shape.refused) for it in world.trace] == [(2, [2]), (1, [])]


def test_a_recorded_refusal_is_no_effect(tmp_path):
    refused = "<BatchResultErrorEntry><Id>b</Id><Code>InternalError</Code></BatchResultErrorEntry>"
    with World(cassette=write(tmp_path / "tape.jsonl", sqs_entry(refused + each(SENT, "ac")))) as world:
        assert sqs(NAMES) == ["b"]
    assert [it.material["Id"] for it in world.trace[0].effects] == ["a", "c"]


@pytest.mark.slow
def test_a_hunt_finds_the_agent_that_does_not_read_the_refusals(tmp_path):
    tape = write(tmp_path / "tape.jsonl", sqs_entry(each(SENT)))

    def careful():
        if (refused := sqs(NAMES)) and sqs(refused):
            raise RuntimeError("refused twice")

    [finding] = hunt(lambda: sqs(NAMES) and None, cassette=tape, jobs=1).findings
    assert finding.code == "missing-effect" and finding.faults[0].startswith("partial-success")
    hunt(careful, cassette=tape, jobs=1).assert_clean()
