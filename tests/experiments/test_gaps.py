"""CLEAN is earned: what a hunt did not try, see or judge makes it INCOMPLETE."""

import json
import time
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

from corpus import clients
from tests.support import agents
from windtunnel import UsageError, hunt, replay, tool
from windtunnel.core.call import Problem

pytestmark = pytest.mark.usefixtures("in_a_folder")


@pytest.fixture
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@tool(tier="reversible", returns={"ok": True})
def update_note(id: str) -> dict: ...


@tool(tier="reversible", returns={"id": "t_1"})
def create_ticket(title: str) -> dict: ...


@tool(tier="read")
def find_tickets() -> list:
    return []


@tool(tier="read")
def get_account(email: str):
    return None


@tool(tier="read")
def get_rows() -> dict:
    return {f"row{n}": f"ref_{n}x" for n in range(8)}


def codes(report):
    return [each.code for each in report.gaps]


def last_line(report):
    return str(report).splitlines()[-1]


def test_every_report_says_the_same(tmp_path):
    def views(**options):
        report = hunt(lambda: update_note("n_1"), **options)
        report.write_junit(tmp_path / "r.xml")
        report.write_html(tmp_path / "r.html")
        suite = ElementTree.parse(tmp_path / "r.xml").find("testsuite")
        word = last_line(report).split()[0]
        assert suite.find("properties/property").get("value") == word == report.to_json()["outcome"].upper()
        assert f"{word.lower()}</span>" in (tmp_path / "r.html").read_text().partition("<h1>")[2][:200]
        return report, (word, report.exit_status, suite.get("errors"))

    report, seen = views(budget=1)
    assert seen == ("INCOMPLETE", 3, "1")
    (gap,) = report.to_json()["gaps"]
    assert gap["code"] == "plans-left" and "raise --budget" in gap["message"]
    with pytest.raises(AssertionError, match="--allow plans-left"):
        report.assert_clean()
    report, seen = views(budget=1, allow=gap["allow"])
    assert seen == ("CLEAN", 0, "0") and "Allowed gaps: plans-left." in str(report)
    assert views()[1] == ("CLEAN", 0, "0")


@pytest.mark.slow
def test_a_budget_one_run_short_is_a_gap_and_there_is_none_by_default():
    def agent():
        agents.retrying(lambda: update_note("n_1"))

    runs = hunt(agent).runs
    assert hunt(agent, budget=runs).clean and codes(hunt(agent, budget=runs - 1)) == ["plans-left"]

    tools = [tool(name=f"update_{n}", tier="reversible", returns={})(lambda id: None) for n in range(20)]
    report = hunt(lambda: [each(f"r_{n}") for each in tools for n in range(3)])
    assert report.clean and report.runs > 200


def test_a_refused_write_is_a_gap_unless_the_agent_gets_it_through(ann):
    def refund(*charges):
        for charge in charges:
            with suppress(OSError):
                return agents.stripe("POST", "refunds", charge=charge, amount=5)
        return None

    report = hunt(lambda: refund("ch_2"), world=ann, budget=1, allow="plans-left")
    assert codes(report) == ["write-refused"] and "charge=ch_2" in report.gaps[0].message
    assert "write-refused" not in codes(hunt(lambda: refund("ch_2", "ch_1"), world=ann, budget=1))


@pytest.mark.parametrize(
    ("agent", "is_a_gap"),
    [
        (lambda: get_account("ann@example.test"), True),
        (lambda: get_account("ann@example.test") or update_note("n_1"), True),
        (lambda: get_account("ann@example.test") or create_ticket("Sign up ann@example.test"), False),
        (lambda: find_tickets() or create_ticket("Printer"), False),
        (lambda: create_ticket("Printer") and find_tickets(), True),
        (lambda: agents.stripe("GET", "customers", email="bob@example.test"), True),
        (lambda: agents.stripe("GET", "customers") and agents.stripe("POST", "customers"), False),
    ],
)
def test_an_empty_lookup_is_a_gap_but_not_that_of_a_find_or_create(agent, is_a_gap):
    assert ("empty-lookup" in codes(hunt(agent, budget=1))) == is_a_gap


@pytest.mark.parametrize(
    ("asked", "names_now"), [({"created[gte]": 1800000000}, True), ({"email": "b@c.test"}, False)]
)
def test_an_empty_lookup_by_time_points_to_the_worlds_clock(asked, names_now):
    report = hunt(lambda: agents.stripe("GET", "customers", **asked), budget=1, allow="plans-left")
    assert ["`now`" in gap.message for gap in report.gaps] == [names_now]


def test_a_reported_gap_counts_even_where_no_call_was_seen():
    def agent(world):
        problem = Problem(code="unseen", message="a mock answered. Stop it.", fatal=False, gap=True)
        world._assembly.path.report(problem)

    report = hunt(agent)
    assert report.exit_status == 3 and last_line(report).startswith("INCOMPLETE")
    assert [each.message for each in report.gaps] == ["a mock answered. Stop it."] and not report.warnings


@pytest.mark.parametrize(
    ("name", "content", "is_a_gap"),
    [
        ("export.csv", json.dumps, True),
        ("ledger.db", lambda rows: "\0", True),
        ("agent.log", json.dumps, False),
        ("cursor.json", lambda rows: rows["row7"], False),
    ],
)
def test_a_file_that_was_not_compared(name, content, is_a_gap):
    def agent():
        rows = get_rows()
        update_note("n_1")
        time.sleep(0.01)  # a file's time is coarse
        Path(name).write_text(content(rows))

    assert ("output-not-compared" in codes(hunt(agent, budget=1))) == is_a_gap
    if is_a_gap:
        assert codes(hunt(agent, budget=1, check=lambda: True)) == ["plans-left"]
        assert codes(hunt(agent, budget=1, allow=f"output-not-compared@{name}")) == ["plans-left"]


@pytest.mark.slow
def test_a_commands_file_that_looks_like_bookkeeping_is_a_gap_until_it_is_named(project):
    (project.folder / "stats.py").write_text(
        "import agents\nopen('stats.json', 'w').write(str(agents.stripe('GET', 'charges/ch_1')['amount']))"
    )
    command = "windtunnel hunt --budget 1 --allow plans-left {} -- python stats.py"
    assert "--output stats.json" in project.run(command.format(""), 3)
    project.run(command.format("--output stats.json"), 0)


@pytest.mark.slow
@pytest.mark.parametrize(("pause", "verdict"), [(1, "waiting"), (0.5, "inconclusive")])
def test_obeying_retry_after_for_ever_is_no_gap(pause, verdict):
    import http.client

    def agent():
        while True:
            connection = http.client.HTTPConnection("slack.com", timeout=5)
            connection.request("GET", "/api/auth.test", headers={"Authorization": "Bearer xoxb-example"})
            reply = connection.getresponse()
            if reply.status != 429:
                return json.load(reply)["user"]
            connection.close()
            time.sleep(int(reply.headers["Retry-After"]) * pause)

    assert replay(agent, "rate-limit=60@slack.auth.test:1-").to_json()["verdict"] == verdict
    if verdict == "waiting":
        hunt(agent).assert_clean()


def test_an_interrupt_cannot_be_allowed():
    with pytest.raises(UsageError, match="cannot be switched off"):
        hunt(find_tickets, allow="interrupted")


def test_a_search_for_fields_that_runs_out_is_a_gap(monkeypatch):
    get_stock = tool(name="get_stock", tier="read")(lambda: {"id": "s_1", "low": 3, "high": 4, "spare": 5})

    def agent():
        stock = get_stock()
        return stock.get("low", 0) + stock.get("high", 0) + stock.get("spare", 0)

    assert codes(hunt(agent, budget=1)) == ["plans-left"]
    monkeypatch.setattr("windtunnel.experiments.used_fields.RUNS_PER_OPERATION", 2)
    assert "fields-left" in codes(hunt(agent, budget=1))


@pytest.mark.parametrize(("keys", "is_a_gap"), [((None, None), True), ("aa", False), ("ab", False)])
def test_the_same_refund_twice_is_a_gap_unless_keys_settle_it(ann, keys, is_a_gap):
    report = hunt(lambda: [clients.refund(5, key, "ch_1") for key in keys], world=ann, budget=1)
    assert ("unexplained-repeat" in codes(report)) == is_a_gap and not report.findings


def test_a_replay_reads_a_failure_taken_for_nothing_as_the_hunt_does():
    list_jobs = tool(name="list_jobs", tier="read")(lambda: {"items": [{"id": "j_1"}], "has_more": False})

    def agent(on_failure):
        try:
            jobs = list_jobs()["items"]
        except Exception:
            return {"state": on_failure}
        return {"state": "busy" if [update_note(each["id"]) for each in jobs] else "idle"}

    for said, verdict in ("idle", "silent"), ("parked", "unverified"), ("later", "gave-up"):
        run = replay(lambda said=said: agent(said), "server-error@tools.list_jobs", compare=True)
        assert run.to_json()["verdict"] == verdict
