"""The records that the agent looked for in a built-in fake, and did not find."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from typing import Any

from windtunnel.builtin import BUILTIN
from windtunnel.builtin.collection import Row
from windtunnel.core.call import Call
from windtunnel.core.shapes import leaves
from windtunnel.core.source import Source
from windtunnel.core.wording import count
from windtunnel.experiments.discovery.proposal import Proposal, Seen, Table
from windtunnel.experiments.gaps import is_meant_to_be_empty
from windtunnel.judge.values import is_telling
from windtunnel.secrets.scrubber import REDACTED
from windtunnel.services.models.conversation import an_object, objects
from windtunnel.services.models.trajectory import conversation_in

MOST_RECORDS = 100  # of a collection
GENERATED = 8
CHARGED = 100_000  # cents: enough for most refunds
Wanted = Iterator[tuple[str, Row]]  # a collection and a record; an empty record stands for any


def _stripe(call: Call) -> Wanted:
    kinds = {"cus": "customers", "ch": "charges", "pi": "payment_intents", "pm": "payment_methods"}
    usual: dict[str, Row] = {
        "charges": {"amount": CHARGED},
        "payment_intents": {"amount": CHARGED, "status": "succeeded"},
    }
    collection = call.operation.split(".")[1]
    if call.failed:
        if an_object(an_object(call.result).get("error")).get("code") == "resource_missing":
            for _, value in leaves(call.args):
                if kind := kinds.get(str(value).partition("_")[0]):
                    yield kind, {"id": value} | usual.get(kind, {})
    elif collection in kinds.values() and "starting_after" not in call.args:
        # an agent that finds no refund goes on to make one
        asked: Row = {name: call.args[name] for name in ("email", "customer") if name in call.args}
        query = str(call.args.get("query", ""))
        for key, name, value in re.findall(r"""(?:metadata\[.(\w+).\]|(\w+))[:~]["']([^"']+)""", query):
            asked |= {"metadata": asked.get("metadata", {}) | {key: value}} if key else {name: value}
        if "customer" in asked:
            yield "customers", {"id": asked["customer"]}
        elif "email" in asked:
            asked = {"id": "cus_" + re.sub(r"\W|_", "", asked["email"].partition("@")[0])} | asked
        yield collection, asked and asked | usual.get(collection, {})


def _slack(call: Call) -> Wanted:
    error, channel = an_object(call.result).get("error"), str(call.args.get("channel", ""))
    if error in ("users_not_found", "user_not_found"):
        user = call.args.get("user") or call.args.get("users")
        yield "users", {"email": call.args["email"]} if "email" in call.args else {"id": user}
    elif error == "channel_not_found" and re.fullmatch(r"[UW][A-Z0-9]+", channel):
        yield "users", {"id": channel}
    elif error == "channel_not_found":
        is_an_id = re.fullmatch(r"[CG][A-Z0-9]+", channel)
        yield (
            "channels",
            {"id": channel, "name": channel.lower()} if is_an_id else {"name": channel.lstrip("#")},
        )
    elif call.operation == "slack.conversations.history" and not error:
        yield "messages", {"channel": channel, "text": "Hello"}
    elif call.operation in ("slack.conversations.list", "slack.users.list") and not error:
        yield "users" if "users" in call.operation else "channels", {}


def _hubspot(call: Call) -> Wanted:
    collection = call.operation.split(".")[1]
    if call.status == 404 and "id" in call.args:
        yield collection, {call.args.get("idProperty", "id"): call.args["id"]}
    elif not call.failed:
        filters = (
            each
            for group in objects(call.args.get("filterGroups"))[:1]
            for each in objects(group.get("filters"))
        )
        asked = {each["propertyName"]: each["value"] for each in filters if each.get("operator") == "EQ"}
        yield collection, {"email": query} if "@" in (query := str(call.args.get("query"))) else asked


def _calendar(call: Call) -> Wanted:
    calendar = call.args.get("calendarId", "primary")
    if call.status == 404 and calendar != "primary":
        yield "calendars", {"id": calendar}
    if call.status == 404 and "eventId" in call.args:
        yield "events", {"id": call.args["eventId"], "calendar": calendar}
    elif not call.failed and call.operation == "calendar.events.list":
        start = {"start": call.args["timeMin"]} if "timeMin" in call.args else {}
        yield "events", {"calendar": calendar, "summary": call.args.get("q", "Planning")} | start


WANTED: dict[str, Callable[[Call], Wanted]] = {
    "stripe": _stripe,
    "slack": _slack,
    "hubspot": _hubspot,
    "calendar": _calendar,
}


class Records:
    def __init__(self, loads: Callable[[dict[str, Any]], bool]) -> None:
        self._loads = loads
        self._fakes: dict[str, dict[str, list[Row]]] = {}
        self._used: list[str] = []

    def learn(self, seen: Seen) -> bool:
        calls = [each for each in seen.trace if each.source == Source.FAKE and _fake_of(each) in BUILTIN]
        self._used = list(dict.fromkeys(map(_fake_of, calls)))
        in_vain = [call for call in calls if call.failed or (call.page and not call.items)]
        # Of many like calls some may well find nothing, and a find-or-create is meant to.
        fruitful = {_form_of(call) for call in calls if call.succeeded and (call.items or not call.page)}
        writes = [call for call in calls if call.effects]
        prompts = " ".join({conversation_in(call).prompt for call in seen.trace if call.model})
        before = self._fakes
        for call in in_vain:
            # Our model may try another name where the prompt's finds nothing.
            is_named = any(is_telling(it) and str(it) in prompts for _, it in leaves(call.args))
            is_usual = (_form_of(call) in fruitful and not is_named) or any(
                is_meant_to_be_empty(call, each) for each in writes
            )
            if _fake_of(call) in WANTED and (not is_usual or (seen.complaint and call is seen.trace[-1])):
                for collection, record in WANTED[_fake_of(call)](call):
                    self._add(_fake_of(call), collection, record)
        return self._fakes != before

    def _add(self, fake: str, collection: str, record: Row) -> None:
        fakes = deepcopy(self._fakes)
        records = fakes.setdefault(fake, {}).setdefault(collection, [])
        if record and record not in records:
            records.append(record)
        is_fit = len(records) <= MOST_RECORDS and REDACTED not in repr(record) and None not in record.values()
        if is_fit and self._loads({fake: _settings(fakes[fake])}):
            self._fakes = fakes

    def proposal(self) -> Proposal:
        proposal = Proposal()
        for fake in dict.fromkeys([*self._used, *self._fakes]):
            if collections := self._fakes.get(fake):
                comment = "What the agent looked for. Fields that are left out are filled in"
                comment += f": see docs/reference/fakes/{fake}.md."
                proposal.tables.append(Table((fake,), _settings(collections), comment))
                added = count(sum(map(len, collections.values())), "record")
                proposal.found.append((fake, f"the built-in fake, with {added} that the agent looked for"))
            else:
                proposal.found.append((fake, "the built-in fake, which needs no setting"))
        return proposal


def _settings(collections: dict[str, list[Row]]) -> dict[str, Any]:
    return {name: records or GENERATED for name, records in collections.items()}


def _form_of(call: Call) -> tuple[str, ...]:
    return (call.operation, *sorted(call.args))


def _fake_of(call: Call) -> str:
    return call.operation.partition(".")[0]
