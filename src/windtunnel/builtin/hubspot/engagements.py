"""The older API for notes and tasks, which HubSpot's own MCP server uses. The records are the same."""

from typing import TYPE_CHECKING

from windtunnel.builtin.collection import Row
from windtunnel.builtin.errors import not_faked
from windtunnel.builtin.hubspot import errors, params
from windtunnel.builtin.hubspot.collections import CrmObjects
from windtunnel.builtin.hubspot.links import link_between
from windtunnel.builtin.hubspot.portal import PORTAL
from windtunnel.builtin.hubspot.routing import routes
from windtunnel.builtin.hubspot.values import millis
from windtunnel.builtin.hubspot.writes import Writer
from windtunnel.builtin.records import as_number
from windtunnel.core.effect import Tier
from windtunnel.core.reply import Reply
from windtunnel.core.service import API_FAULTS, Ask

if TYPE_CHECKING:
    from windtunnel.builtin.hubspot.service import HubSpot

ROOT = "/engagements/v1/engagements"
_METADATA = {
    "note": {"body": "hs_note_body"},
    "task": {
        **{name: f"hs_task_{name}" for name in ("body", "subject", "status", "priority")},
        "taskType": "hs_task_type",
        "forObjectType": "hs_task_for_object_type",
    },
}
_LINKS = {"contactIds": "contacts", "companyIds": "companies", "dealIds": "deals", "ticketIds": "tickets"}
_WRITING = {
    **dict.fromkeys(("engagement", "associations", "metadata"), params.table),
    "attachments": params.tables,
}


def _shown(objects: CrmObjects, record: Row) -> Row:
    times = {"createdAt": objects.created, "lastUpdated": objects.modified, "timestamp": "hs_timestamp"}
    owner = record.get("hubspot_owner_id")
    return {
        "engagement": {
            "id": as_number(record["id"]),
            "portalId": PORTAL,
            "active": True,
            "type": objects.noun.upper(),
            **({"ownerId": as_number(owner)} if owner else {}),
            **{name: int(millis(record[each])) for name, each in times.items() if record.get(each)},
        },
        "associations": {
            name: [as_number(id) for id in link_between(objects, kind).ids(record)]
            for name, kind in _LINKS.items()
        },
        "attachments": [],
        "metadata": {
            name: record[each] for name, each in _METADATA[objects.noun].items() if record.get(each)
        },
    }


def _properties(objects: CrmObjects, args: Row) -> Row:
    names, metadata, engagement = (
        _METADATA[objects.noun],
        args.get("metadata") or {},
        args.get("engagement") or {},
    )
    if unknown := sorted(metadata.keys() - names.keys()) + (
        ["attachments"] if args.get("attachments") else []
    ):
        raise not_faked(f"{unknown[0]!r} on a {objects.noun}")
    own = {"hs_timestamp": engagement.get("timestamp"), "hubspot_owner_id": engagement.get("ownerId")}
    return {names[name]: value for name, value in metadata.items()} | {
        name: value for name, value in own.items() if value
    }


def _associations(objects: CrmObjects, args: Row) -> list[Row]:
    given = args.get("associations") or {}
    for name in sorted(given.keys() - _LINKS.keys()):
        if given[name]:
            raise not_faked(f"{name!r} in `associations`")
    return [
        {"to": {"id": id}, "types": [{"associationTypeId": link_between(objects, kind).type}]}
        for name, kind in _LINKS.items()
        for id in params.array(given.get(name), name) or ()
    ]


def _found(hubspot: "HubSpot", ask: Ask) -> tuple[CrmObjects, Row]:
    for objects in hubspot.objects.values():
        if objects.kind.is_activity and (record := objects.live(ask.args["id"])):
            return _of_type(hubspot, objects.noun), record
    raise errors.not_found("engagement", ask.args["id"])


def _of_type(hubspot: "HubSpot", type: str) -> CrmObjects:
    if type.lower() not in _METADATA:
        raise not_faked(f"an engagement of the type {type!r}")
    return hubspot.named(type)


@routes.add(
    f"POST {ROOT}", "engagements.create", Tier.REVERSIBLE, _WRITING, required="engagement", faults=API_FAULTS
)
def create(hubspot: "HubSpot", ask: Ask) -> Reply:
    """Create a NOTE or a TASK by the older API."""
    objects = _of_type(hubspot, str(ask.args["engagement"].get("type")))
    properties = {"hs_timestamp": hubspot.context.clock.now * 1000} | _properties(objects, ask.args)
    done = Writer(objects).create(
        {"properties": properties, "associations": _associations(objects, ask.args)}
    )()
    return Reply(data=_shown(objects, done.record), effects=done.effects)


@routes.add(f"GET {ROOT}/{{id}}", "engagements.get", Tier.READ, faults=API_FAULTS)
def get(hubspot: "HubSpot", ask: Ask) -> Reply:
    """Read a note or a task by the older API."""
    return Reply(data=_shown(*_found(hubspot, ask)))


@routes.add(f"PATCH {ROOT}/{{id}}", "engagements.update", Tier.IRREVERSIBLE, _WRITING, faults=API_FAULTS)
def update(hubspot: "HubSpot", ask: Ask) -> Reply:
    """Change a note or a task by the older API."""
    objects, record = _found(hubspot, ask)
    given = ask.args.get("associations") or {}
    for name, kind in _LINKS.items():
        if set(map(str, params.array(given.get(name), name) or ())) - set(record.get(kind, ())):
            raise not_faked(f"adding to {name!r} in an update")
    done = Writer(objects).update({"id": record["id"], "properties": _properties(objects, ask.args)})()
    return Reply(data=_shown(objects, done.record), effects=done.effects)


for _listing in ("paged", "recent"):
    routes.reserve(f"GET {ROOT}/{_listing}")
