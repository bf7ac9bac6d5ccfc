"""The endpoints for associations. Where v3 and v4 do the same, they are one operation."""

from typing import TYPE_CHECKING, Any

from windtunnel.builtin.collection import Row
from windtunnel.builtin.hubspot import batches, errors, params
from windtunnel.builtin.hubspot.links import Link, link_between
from windtunnel.builtin.hubspot.routing import BATCH_FAULTS, LISTING_FAULTS, routes
from windtunnel.builtin.hubspot.views import page_reply, shown
from windtunnel.builtin.moments import iso_time
from windtunnel.builtin.paging import places_on_page
from windtunnel.builtin.records import as_number
from windtunnel.core.effect import Tier
from windtunnel.core.paging import listing_name
from windtunnel.core.reply import Reply
from windtunnel.core.service import API_FAULTS, RECORD_FAULTS, Ask
from windtunnel.core.shapes import value_at

if TYPE_CHECKING:
    from windtunnel.builtin.hubspot.service import HubSpot

MOST = 500


def _link(hubspot: "HubSpot", ask: Ask) -> Link:
    return link_between(hubspot.named(ask.args["type"]), ask.args["to_type"])


def _is_v3(ask: Ask) -> bool:
    return "v3" in ask.request.path.split("/")[2:4]


def _labelled(link: Link, id: str, to_id: str) -> Row:
    return {
        "toObjectId": as_number(to_id),
        "associationTypes": link.types(primary=link.is_primary(id, to_id)),
    }


def list_associations(hubspot: "HubSpot", ask: Ask) -> Reply:
    """List the records of `to_type` that a record is associated with."""
    link, id = _link(hubspot, ask), ask.args["id"]
    record = link.source.live(id)
    ids = link.ids(record) if record else []
    if ask.continues and ask.args["after"] not in ids:
        raise errors.bad_cursor()
    start = ids.index(ask.args["after"]) if ask.continues else 0
    stop = places_on_page(ask, start, ask.args.get("limit") or MOST, len(ids)).stop
    if _is_v3(ask):
        names = {each: next(iter(link.names(primary=link.is_primary(id, each)))) for each in ids[start:stop]}
        results = [{"id": each, "type": name} for each, name in names.items()]
    else:
        results = [_labelled(link, id, each) for each in ids[start:stop]]
    listing = listing_name(link.target.name, {link.source.noun: id})
    id_field = "id" if _is_v3(ask) else "toObjectId"
    return page_reply(ask, results, listing, len(ids), next(iter(ids[stop:]), None), id_field=id_field)


def _plan(link: Link, id: Any, to_id: Any, given: Row) -> batches.Step:
    """`given` has v4's `types`, or v3's `type`, or neither for the default. The result follows suit."""
    id, to_id = str(id), str(to_id)
    pair: Row = {"from": {"id": id}, "to": {"id": to_id}}
    if "types" in given:
        if not (types := params.tables(given["types"], "types")):
            raise errors.missing("types")
        asked = [
            link.asks_for_primary(each.get("associationTypeId"), each.get("associationCategory"))
            for each in types
        ]
        primary = any(asked)
        result: Row = {
            "fromObjectTypeId": link.source.kind.code,
            "fromObjectId": as_number(id),
            "toObjectTypeId": link.target.kind.code,
            "toObjectId": as_number(to_id),
            "labels": ["Primary"] if primary else [],
        }
    elif "type" in given:
        primary = link.asks_for_primary(given["type"])
        result = pair | {"type": next(iter(link.names(primary=primary)))}
    else:
        primary = False
        result = pair | {
            "associationSpec": {"associationCategory": link.category, "associationTypeId": link.type}
        }
    link.check(id, to_id)
    return lambda: (result, link.add(id, to_id, primary=primary))


def associate(hubspot: "HubSpot", ask: Ask) -> Reply:
    """Associate two records, with no label."""
    result, done = _plan(_link(hubspot, ask), ask.args["id"], ask.args["to_id"], {})()
    now = iso_time(hubspot.context.clock.now)
    return Reply(
        data={"status": "COMPLETE", "results": [result], "startedAt": now, "completedAt": now}, effects=done
    )


def associate_by_type(hubspot: "HubSpot", ask: Ask) -> Reply:
    result, done = _plan(
        _link(hubspot, ask), ask.args["id"], ask.args["to_id"], {"types": ask.args["types"]}
    )()
    return Reply(201, result, effects=done)


def associate_by_name(hubspot: "HubSpot", ask: Ask) -> Reply:
    link = _link(hubspot, ask)
    _, done = _plan(link, ask.args["id"], ask.args["to_id"], {"type": ask.args["association_type"]})()
    record = link.source.live(ask.args["id"]) or {}
    associations = {link.target.kind.name: {"results": link.listed(record)}}
    return Reply(data=shown(link.source, record) | {"associations": associations}, effects=done)


def dissociate(hubspot: "HubSpot", ask: Ask) -> Reply:
    """Remove the association of two records."""
    return Reply(204, effects=_link(hubspot, ask).remove(ask.args["id"], ask.args["to_id"]))


def _id(side: Any) -> str:
    if (id := value_at(side, ("id",))) is None:
        raise errors.missing("id")
    return str(id)


def batch_create(hubspot: "HubSpot", ask: Ask) -> Reply:
    """Associate pairs: `inputs` is [{"from": {"id"}, "to": {"id"}, "types": [{"associationTypeId"}]}]."""
    link, is_default = _link(hubspot, ask), ask.request.path.rstrip("/").endswith("/default")
    field = "type" if _is_v3(ask) else "types"
    for each in ask.args["inputs"]:
        _id(each.get("from")), _id(each.get("to"))
        if not is_default and not each.get(field):
            raise errors.missing(field)

    def plan(given: Row) -> batches.Step:
        return _plan(link, _id(given["from"]), _id(given["to"]), {} if is_default else {field: given[field]})

    return batches.carry_out(
        ask, hubspot.context.clock.now, plan, 200 if is_default else 201, each_alone=True
    )


def batch_read(hubspot: "HubSpot", ask: Ask) -> Reply:
    """The associations of several records: `inputs` is [{"id"}]. One that has none is listed in `errors`."""
    link = _link(hubspot, ask)

    def plan(given: Row) -> batches.Step:
        record = link.source.live(id := _id(given)) or {}
        if not record or _is_v3(ask):
            found = link.listed(record) if record else []
        else:
            found = [_labelled(link, id, each) for each in link.ids(record)]
        return lambda: ({"from": {"id": id}, "to": found}, [])

    reply = batches.carry_out(ask, hubspot.context.clock.now, plan)
    # HubSpot words "none" as an error. It is an answer all the same, so it does not count as refused.
    if bare := [each["from"]["id"] for each in reply.data["results"] if not each["to"]]:
        failures = reply.data.get("errors", []) + [_none_found(link, id) for id in bare]
        results = [each for each in reply.data["results"] if each["to"]]
        reply.status = 207
        reply.data |= {"results": results, "numErrors": len(failures), "errors": failures}
    return reply


def _none_found(link: Link, id: str) -> Row:
    message = f"No {link.target.noun} is associated with {link.source.noun} {id}."
    error = errors.error(
        404, "OBJECT_NOT_FOUND", message, subCategory="crm.associations.NO_ASSOCIATIONS_FOUND"
    )
    return batches.item_error({"from": {"id": id}}, error)


def batch_archive(hubspot: "HubSpot", ask: Ask) -> Reply:
    """Remove associations: `inputs` is [{"from": {"id"}, "to": [{"id"}]}]."""
    link = _link(hubspot, ask)
    pairs = [
        (_id(each.get("from")), _id(to))
        for each in ask.args["inputs"]
        for to in ([each.get("to")] if _is_v3(ask) else params.array(each.get("to"), "to") or [None])
    ]
    return Reply(204, effects=[effect for pair in pairs for effect in link.remove(*pair)])


def list_types(hubspot: "HubSpot", ask: Ask) -> Reply:
    """The types of association between two types of object."""
    link = _link(hubspot, ask)
    named = [{"id": str(id), "name": name} for name, id in link.names(primary=True).items()]
    return Reply(data={"results": named if _is_v3(ask) else link.types(primary=True)})


def _add(
    endpoint: str, name: str, tier: Tier, handler: Any, given: Any = None, faults: frozenset[str] = API_FAULTS
) -> None:
    required = " ".join(each for each in ("inputs", "types") if each in (given or ()))
    routes.add(endpoint, f"associations.{name}", tier, given, required=required, faults=faults)(handler)


_BATCHES = BATCH_FAULTS - RECORD_FAULTS
for _version in ("v4", "v3"):
    _record = f"/crm/{_version}/objects/{{type}}/{{id}}/associations"
    _pair = f"/crm/{_version}/associations/{{type}}/{{to_type}}"
    _paging = {"limit": params.limit(MOST), "after": params.text}
    _many = {"inputs": params.inputs(2000)}
    _add(f"GET {_record}/{{to_type}}", "list", Tier.READ, list_associations, _paging, LISTING_FAULTS)
    _add(
        f"POST {_pair}/batch/read",
        "batch_read",
        Tier.READ,
        batch_read,
        {"inputs": params.inputs(1000)},
        _BATCHES,
    )
    _add(f"POST {_pair}/batch/create", "batch_create", Tier.REVERSIBLE, batch_create, _many, _BATCHES)
    _add(f"POST {_pair}/batch/archive", "batch_archive", Tier.REVERSIBLE, batch_archive, _many)
    _add(f"GET {_pair}/{'labels' if _version == 'v4' else 'types'}", "types", Tier.READ, list_types)
    if _version == "v4":
        _to = f"{_record}/{{to_type}}/{{to_id}}"
        _add(f"PUT {_record}/default/{{to_type}}/{{to_id}}", "create", Tier.REVERSIBLE, associate)
        _add(f"PUT {_to}", "create", Tier.REVERSIBLE, associate_by_type, {"types": params.tables})
        _add(f"DELETE {_to}", "archive", Tier.REVERSIBLE, dissociate)
        _add(
            f"POST {_pair}/batch/associate/default",
            "batch_create",
            Tier.REVERSIBLE,
            batch_create,
            _many,
            _BATCHES,
        )
    else:
        _to = f"{_record}/{{to_type}}/{{to_id}}/{{association_type}}"
        _add(f"PUT {_to}", "create", Tier.REVERSIBLE, associate_by_name)
        _add(f"DELETE {_to}", "archive", Tier.REVERSIBLE, dissociate)
