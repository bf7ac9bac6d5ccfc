"""Records and pages as the API shows them, with the properties that HubSpot works out itself."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from windtunnel.builtin.collection import Row
from windtunnel.builtin.hubspot.collections import CrmObjects
from windtunnel.builtin.hubspot.links import link_between, primary_company
from windtunnel.builtin.hubspot.portal import PORTAL
from windtunnel.core.paging import PageLayout
from windtunnel.core.reply import Reply
from windtunnel.core.service import Ask


def _stage(objects: CrmObjects, record: Row) -> Row:
    found = objects.hubspot.pipelines.stages(objects.kind.name).get(record.get(objects.kind.stage, ""))
    return dict(found[0]["metadata"]) if found else {}


def _count(kind: str) -> Callable[[CrmObjects, Row], str]:
    return lambda objects, record: str(len(link_between(objects, kind).ids(record)))


def _full_name(objects: CrmObjects, record: Row) -> str | None:
    return " ".join(filter(None, (record.get("firstname"), record.get("lastname")))) or record.get("email")


# These depend on other collections.
FROM_LINKS: dict[str, Callable[[CrmObjects, Row], str | None]] = {
    "associatedcompanyid": primary_company,
    "num_associated_contacts": _count("contacts"),
    "num_associated_deals": _count("deals"),
    "num_notes": _count("notes"),
}
_DERIVED: dict[str, Callable[[CrmObjects, Row], str | None]] = {
    **FROM_LINKS,
    "hs_object_id": lambda objects, record: record["id"],
    "hs_email_domain": lambda objects, record: (record.get("email") or "").partition("@")[2] or None,
    "hs_full_name_or_email": _full_name,
    "hs_body_preview": lambda objects, record: record.get(objects.searched[-1]),
    "hs_is_closed": lambda objects, record: _stage(objects, record).get("isClosed", "false"),
    "hs_is_closed_won": lambda objects, record: str(
        _stage(objects, record).get("probability") == "1.0"
    ).lower(),
    "hs_deal_stage_probability": lambda objects, record: _stage(objects, record).get("probability"),
}


def value_of(objects: CrmObjects, record: Row, name: str) -> str | None:
    value: str | None = record.get(name)
    if value is None and name in _DERIVED and name in objects.standard:
        return _DERIVED[name](objects, record)
    return value


def shown(objects: CrmObjects, record: Row, wanted: list[str] | None = None) -> Row:
    """A property that does not exist is left out without a word, as HubSpot does."""
    names = [name for name in wanted if objects.has_property(name)] if wanted else objects.usual
    properties = {
        name: value_of(objects, record, name) for name in (*names, objects.created, objects.modified)
    }
    view = {
        "id": record["id"],
        "properties": properties | {"hs_object_id": record["id"]},
        "createdAt": record[objects.created],
        "updatedAt": record[objects.modified],
        "archived": record["archived"],
        "url": f"https://app.hubspot.com/contacts/{PORTAL}/record/{objects.kind.code}/{record['id']}",
    }
    return view | {"archivedAt": record["archivedAt"]} if record["archived"] else view


def page_reply(ask: Ask, results: list[Row], listing: str, size: int, after: Any, **parts: Any) -> Reply:
    layout, more = PageLayout(("results",), cursor=("paging",), **parts), after is not None
    data: Row = {"total": size, "results": results} if layout.total else {"results": results}
    if more:
        data["paging"] = {"next": {"after": str(after)}}
    if more and (request := ask.request).method == "GET":
        query = [pair for pair in request.query_pairs() if pair[0] not in ("after", "hapikey")]
        link = f"https://{request.host}{request.path}?{urlencode([*query, ('after', after)])}"
        data["paging"]["next"]["link"] = link
    shape = layout.page(listing, more=more, continues=ask.continues, limit=ask.args.get("limit"), size=size)
    return Reply(data=data, shape=shape)
