"""The rarer faults are hunted on a tool that takes a key, or whose table in the world file names them."""

import pytest

from windtunnel import UsageError, World, hunt, tool
from windtunnel.tools import ToolError


@tool(tier="irreversible", returns={"id": "pay_1001"})
def send_payout(worker: str, amount: int, idempotency_key: str) -> dict: ...


@tool(tier="read")
def list_leads(cursor: str | None = None) -> dict:
    ids, onward = (["ld_103", "ld_104"], None) if cursor else (["ld_101", "ld_102"], "abcXYZ")
    return {"items": [{"id": each} for each in ids], "next_cursor": onward}


@tool(tier="reversible")
def batch_create_leads(leads: list[dict]) -> dict:
    return {"results": [{"id": f"ld_{each['name']}77", **each} for each in leads]}


@tool(tier="reversible", returns={"id": "job_1001", "status": "pending"})
def create_export(name: str) -> dict: ...


@tool(tier="read")
def get_export(id: str) -> dict:
    return {"id": id, "status": "completed"}


def pay(careful):
    try:
        send_payout("Ida", 2500, "may")
    except ToolError:
        send_payout("Ida", 2500, "may" if careful else "may-again")


def read_all(careful):
    ids, cursor = [], None
    while True:
        page = list_leads(cursor)
        ids += [each["id"] for each in page["items"]]
        if not (cursor := page["next_cursor"]) or not (careful or page["items"]):
            return ids


def add_both(careful):
    names = "Ann", "Bob"
    results = batch_create_leads([{"name": each} for each in names])["results"]
    for name, result in zip(names, results, strict=True):
        create_export(f"{result['name'] if careful else name} {result['name']}")


def export(careful):
    status = get_export(create_export("May")["id"])["status"]
    if careful and status != "completed":
        raise RuntimeError(status)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "kind"),
    [
        (pay, "committed-error"),
        (read_all, "empty-page"),
        (add_both, "reordered-batch"),
        (export, "late-failure"),
    ],
)
def test_only_the_careless_agent_is_accused(agent, kind, tmp_path):
    world = tmp_path / "world.toml"
    world.write_text("" if agent is pay else f'[[tools]]\nmatch = "tools.*"\nfaults = ["{kind}"]')
    for careful in False, True:
        report = hunt(lambda careful=careful: agent(careful), world=world, jobs=1)
        struck = [each for each in report.attempts if each.faults[-1].name == kind]
        assert struck and any(each.judgement.findings for each in struck) != careful, str(report)


@pytest.mark.slow
@pytest.mark.parametrize("recorded", [False, True])
def test_a_tools_search_lags_where_its_table_or_its_recording_says_so(recorded, tmp_path):
    filed, unindexed = [], []

    @tool(tier="irreversible", run=True)
    def create_ticket(subject: str) -> dict:
        filed.append({"id": f"tk_100{len(filed)}", "subject": subject})
        return filed[-1]

    @tool(tier="read")
    def search_tickets(subject: str) -> dict:
        return {"items": [] if unindexed and unindexed.pop() else list(filed), "next_cursor": None}

    def agent(careful):
        filed.clear()
        create_ticket("printer")
        if not (search_tickets("printer")["items"] or search_tickets("printer")["items"]):
            if careful:
                raise RuntimeError("it has not shown yet")
            create_ticket("printer")

    options = {"cassette" if recorded else "world": tmp_path / ("tape.jsonl" if recorded else "world.toml")}
    if recorded:
        unindexed.append(True)
        with World(record=options["cassette"]):
            agent(True)
    else:
        options["world"].write_text('[[tools]]\nmatch = "tools.search_tickets"\nfaults = ["stale-read"]')
    for careful in False, True:
        report = hunt(lambda careful=careful: agent(careful), jobs=1, **options)
        struck = [each for each in report.attempts if each.faults[-1].name == "stale-read"]
        assert struck and any(each.judgement.findings for each in struck) != careful, str(report)


@pytest.mark.slow
def test_a_recorded_tool_with_a_success_flag_is_made_to_refuse(tmp_path):
    @tool(tier="irreversible", run=True)
    def send_text(to: str) -> dict:
        return {"success": True, "id": "sm_1001"}

    def agent(careful):
        assert send_text("Ida")["success"] or not careful

    with World(record=tmp_path / "tape.jsonl"):
        agent(True)
    [finding] = hunt(lambda: agent(False), cassette=tmp_path / "tape.jsonl", jobs=1).findings
    assert finding.faults == ["soft-error@tools.send_text"]
    hunt(lambda: agent(True), cassette=tmp_path / "tape.jsonl", jobs=1).assert_clean()


def test_a_fault_that_no_tool_can_take_is_refused(tmp_path):
    (tmp_path / "world.toml").write_text('[[tools]]\nmatch = "tools.*"\nfaults = ["expired-token"]')
    with pytest.raises(UsageError, match="Choose from committed-error"):
        hunt(list_leads, world=tmp_path / "world.toml")
