"""The judge on PostgreSQL's rows, and on a framework's checkpoints. The corpus has the rules' pairs."""

import json
import os
from contextlib import suppress
from typing import TypedDict

import psycopg
import pytest

from corpus.clients import ApiError, refund, stripe
from tests.support.databases import SCHEMA, WORLD
from tests.support.project import ANN
from windtunnel import hunt

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def shop(server_programs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shop")
    stock = "CREATE TABLE stock (sku text PRIMARY KEY, left_over int); INSERT INTO stock VALUES ('a', 9);"
    stock += "CREATE TABLE outbox (id serial PRIMARY KEY, body jsonb); CREATE TABLE fees (kind text, n int);"
    stock += "CREATE TABLE kept (key text PRIMARY KEY, body jsonb);"
    (folder / "schema.sql").write_text(SCHEMA + stock)
    (folder / "windtunnel.toml").write_text(ANN + WORLD)
    return folder / "windtunnel.toml"


def execute(statement):
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        db.execute(statement)


def retried(statement):
    with suppress(psycopg.Error):
        return execute(statement)
    return execute(statement)


def swallowed(statement):
    with suppress(psycopg.Error):
        execute(statement)


BOOK = "INSERT INTO ledger (charge, amount) SELECT 'ch_1', 2000"


@pytest.mark.parametrize(
    ("write", "statement", "summaries"),
    [
        (retried, BOOK, ["ledger: 2 rows for ch_1, against 1 without the fault"]),
        (retried, f"{BOOK} WHERE NOT EXISTS (SELECT FROM ledger)", []),
        (swallowed, BOOK, ["ledger: ended without the row for ch_1"]),
        (swallowed, "SELECT close_order(1)", ['orders: the row for id 1 was not set to status "closed"']),
        (retried, "UPDATE stock SET left_over = left_over + 1", ["stock: left_over is 11 for a, against 10"]),
        (retried, """INSERT INTO outbox (body) VALUES ('{"for": "ch_1"}')""", ["outbox: 2 rows for ch_1,"]),
        (retried, "INSERT INTO fees VALUES ('late', 2500)", ['fees: 2 rows for n 2500, kind "late",']),
        (retried, "DELETE FROM orders WHERE id = 2", []),
    ],
)
def test_a_statement_that_fails_or_loses_its_reply(shop, write, statement, summaries):
    result = hunt(lambda: write(statement), world=shop, jobs=1)
    assert len(result.findings) == len(summaries), str(result)
    assert all(each in str(result) for each in summaries), str(result)
    assert summaries or result.clean, str(result)


def test_a_cache_with_no_expiry_may_go_unwritten(shop):
    def agent():
        charge = stripe("GET", "charges/ch_1")
        swallowed(f"INSERT INTO kept VALUES ('ch_1', '{json.dumps(charge)}')")
        return f"ch_1 is for {charge['amount']}"

    result = hunt(agent, world=shop, jobs=1, only="app.*")
    assert not result.findings and result.baselines[0].effects, str(result)


class State(TypedDict, total=False):
    charge: dict
    refund: str


def refund_with(saver):
    from langgraph.graph import START, StateGraph

    def look_up(state):
        return {"charge": stripe("GET", "charges/ch_1")}

    def pay_back(state):
        return {"refund": refund(key="t-1", charge=state["charge"]["id"])["id"]}

    graph = StateGraph(State).add_sequence([look_up, pay_back]).add_edge(START, "look_up")
    agent, thread = graph.compile(checkpointer=saver), {"configurable": {"thread_id": "ch_1"}}
    try:
        agent.invoke({}, thread)
    except ApiError:
        agent.invoke(None, thread)  # from its checkpoint


def test_langgraphs_sqlite_checkpoints_raise_no_alarm(ann):
    from langgraph.checkpoint.sqlite import SqliteSaver

    def agent():
        with SqliteSaver.from_conn_string(str(ann.with_name("graph.db"))) as saver:
            refund_with(saver)

    result = hunt(agent, world=ann, jobs=1)
    assert result.clean and result.baselines[0].ending.rows, str(result)


def test_langgraphs_postgres_checkpoints_raise_no_alarm(shop):
    from langgraph.checkpoint.postgres import PostgresSaver

    def agent():
        with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as saver:
            saver.setup()
            refund_with(saver)

    result = hunt(agent, world=shop, jobs=1, only="stripe.refunds.*")
    assert not result.findings and [each.code for each in result.gaps] in ([], ["narrowed"]), str(result)
