"""AWS's batches in XML, in the shape that its JSON protocol gives the same thing, and back."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from windtunnel.core.reply import Reply
from windtunnel.core.shapes import Path, value_at
from windtunnel.inference.xml_pages import XmlReply, parsed_xml

ENTRIES = "Entries"
# SQS: SendMessageBatchRequestEntry.1.Id. SNS: PublishBatchRequestEntries.member.1.Id.
_NUMBERED = re.compile(r"\w+BatchRequestEntr(?:y|ies\.member)\.(\d{1,6})\.(.+)")
_S3 = "DeleteResult"
_OF_AN_OBJECT = "Key", "VersionId"


def with_entries(fields: dict[str, Any]) -> dict[str, Any]:
    """A request's arguments, with the items of a form or of S3's DeleteObjects as one list."""
    if "delete" in fields and isinstance(body := fields.get("body"), str):
        objects = _records(parsed_xml(body), ("Delete", "Object"))
        entries = [{"Id": _id_of(each), "Object": each} for each in objects]
        rest = {name: value for name, value in fields.items() if name != "body"}
    elif "Action" in fields:
        numbered: dict[int, dict[str, Any]] = defaultdict(dict)
        rest = {}
        for name, value in fields.items():
            if found := _NUMBERED.fullmatch(name):
                numbered[int(found[1])][found[2]] = value
            else:
                rest[name] = value
        entries = [numbered[number] for number in sorted(numbered)]
    else:
        return fields
    return {**rest, ENTRIES: entries} if entries else fields


def _records(tree: Any, path: Path) -> list[dict[str, Any]]:
    found = value_at(tree, path)
    return [each for each in (found if isinstance(found, list) else [found]) if isinstance(each, dict)]


def _id_of(record: dict[str, Any]) -> str:
    return str(record.get("Id") or " ".join(str(record[name]) for name in _OF_AN_OBJECT if name in record))


def _places(tree: dict[str, Any]) -> tuple[Path, Path] | None:
    """Where the reply lists what was carried out, and what was refused."""
    root = next(iter(tree))
    if root == _S3:
        return (root, "Deleted"), (root, "Error")
    if not root.endswith("BatchResponse"):
        return None
    name = root.removesuffix("Response") + "Result"
    if name not in (tree[root] if isinstance(tree[root], dict) else ()):
        return None
    result = tree[root][name]
    if isinstance(result, dict) and not result.keys().isdisjoint(("Successful", "Failed")):
        return (root, name, "Successful", "member"), (root, name, "Failed", "member")
    return (root, name, f"{name}Entry"), (root, name, "BatchResultErrorEntry")


@dataclass(slots=True)
class XmlBatch(XmlReply):
    """`data` has the lists Successful and Failed. If a fault changes it, it goes back into the document."""

    tree: dict[str, Any] = field(default_factory=dict)
    objects: dict[str, Any] = field(default_factory=dict)  # those that S3 was asked to delete, by id
    is_quiet: bool = False  # S3 was asked to list only what failed

    def document(self) -> Any:
        good, bad = self.data["Successful"], self.data["Failed"]
        if _S3 in self.tree:
            good = [] if self.is_quiet else [_without(each, "Id") for each in good]
            bad = [_without(self.objects.get(each["Id"], {}) | each, "Id", "SenderFault") for each in bad]
        tree = self.tree
        for path, records in zip(_places(tree) or (), (good, bad), strict=True):
            tree = _placed(tree, path, records)
        return tree


def _without(record: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name not in names}


def _placed(tree: Any, path: Path, value: Any) -> Any:
    holder = tree if isinstance(tree, dict) else {}
    return {**holder, path[0]: _placed(holder.get(path[0]), path[1:], value) if path[1:] else value}


def xml_batch(args: dict[str, Any], reply: Reply) -> XmlBatch | None:
    """None unless the reply, which is text, answers a batch."""
    sent = _records(args, (ENTRIES,))
    if not (sent and (tree := parsed_xml(reply.data)) and (places := _places(tree))):
        return None
    order = {_id_of(each): index for index, each in enumerate(sent)}

    def listed(path: Path) -> list[dict[str, Any]]:
        records = (each | {"Id": _id_of(each)} for each in _records(tree, path))
        return sorted(records, key=lambda each: order.get(each["Id"], len(order)))

    good, bad = map(listed, places)
    batch = XmlBatch(**{name: getattr(reply, name) for name in Reply.__dataclass_fields__})
    if _S3 in tree:
        batch.objects = {_id_of(each): each.get("Object", {}) for each in sent}
        batch.is_quiet = not good and len(bad) < len(sent)
    if batch.is_quiet:
        refused = {each["Id"] for each in bad}
        good = [each | {"Id": id} for id, each in batch.objects.items() if id not in refused]
    batch.tree, batch.data = tree, {"Successful": good, "Failed": bad}
    batch.body = reply.content() if reply.body is None else reply.body
    return batch
