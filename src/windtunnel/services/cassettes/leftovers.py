"""What a short page or a half-refused batch held back in one run, until the agent comes for it."""

from collections.abc import Callable
from typing import Any

import msgspec

from windtunnel.core.fields import FieldNames
from windtunnel.core.reply import Reply, rewrite
from windtunnel.core.service import Ask, Cause, Refusal
from windtunnel.core.shapes import Path, changed_at
from windtunnel.inference.batches import can_refuse_items, find_batch, items_sent, results_of, with_refusals
from windtunnel.inference.lagging import hide_new_records
from windtunnel.inference.short_pages import ShortPages
from windtunnel.inference.unprocessed_keys import Key, answering, batch_of_reads, keys_in
from windtunnel.services.cassettes.library import Library
from windtunnel.services.cassettes.progress import Progress


class Leftovers:
    def __init__(self, library: Library, recorded: Callable[[int, Ask], Reply]) -> None:
        """`recorded` gives the decoded reply of an entry."""
        self._library = library
        self._recorded = recorded
        self._ignored = FieldNames(library.settings.ignore)
        self._pages = ShortPages[int]()
        self._items: dict[tuple[str, bytes], tuple[int, Path, Any]] = {}  # the entry, and the item's result
        self._keys: dict[int, list[Key]] = {}  # by entry: the keys that a read handed back
        self._halved: dict[tuple[str, int], Any] = {}  # by idempotency key: the reply that was mutated

    def owed_to(self, ask: Ask) -> tuple[int, Reply] | None:
        if ask.continues and (rest := self._pages.rest_for(ask, ask.context.position)):
            return rest.source, rest.leave_in(self._recorded(rest.source, ask))
        for position, left in self._keys.items():
            if (asked := keys_in(ask.args.get("RequestItems"))) and all(key in left for key in asked):
                reply = self._recorded(position, ask)
                rewrite(reply, answering(reply.data, ask.args, asked))
                return position, reply
        name = ask.operation.name
        sent = items_sent(name, ask.args) if self._items else None
        keys = [self._key(name, item) for item in sent[1]] if sent else []
        if not keys or not all(key in self._items for key in keys):
            return None
        position, place, _ = self._items[keys[0]]
        reply = self._recorded(position, ask)
        rewrite(reply, changed_at(reply.data, place, lambda _: [self._items[key][2] for key in keys]))
        return position, reply

    def mutate(self, ask: Ask, position: int, reply: Reply, progress: Progress, *, replayed: bool) -> None:
        """Do to the reply what a fault has asked of the service."""
        if replayed and (ask.key or "", position) in self._halved:
            rewrite(reply, self._halved[ask.key or "", position])
        elif reply.ok and ask.page_cap is not None:
            fact = self._library.survey.facts[position]
            if fact.page and fact.onward:
                self._pages.cut(ask, reply, fact.page, fact.onward, position)
        elif reply.ok and ask.as_of is not None:
            if page := self._library.survey.facts[position].page:
                ask.mutated |= hide_new_records(reply, page, progress.writes_after(ask.as_of).values())
        elif reply.ok and ask.refuse_items is not None and batch_of_reads(ask.args, reply.data):
            self._hand_keys_back(ask, position, reply)
        elif reply.ok and ask.refuse_items is not None and not replayed:
            self._refuse_items(ask, position, reply)
            progress.half_done.update([position] if ask.mutated else [])

    def declined(self, ask: Ask, refusal: Refusal) -> Reply | None:
        """A refusal inside a 200, in the place that the recorded replies have for one."""
        body = self._library.survey.evidence.declined.get(ask.operation.name)
        if refusal.cause is not Cause.DECLINED or body is None:
            return None
        return Reply(200, body, [("Content-Type", "application/json")], failed=True)

    def _hand_keys_back(self, ask: Ask, position: int, reply: Reply) -> None:
        asked = keys_in(ask.args["RequestItems"])
        # DynamoDB always answers for one key. A projection may leave out what tells an item's key.
        if len(asked) > 1 and answering(reply.data, ask.args, asked) == reply.data:
            kept = ask.refused_items(len(asked)).start
            self._keys[position] = asked[kept:]
            rewrite(reply, answering(reply.data, ask.args, asked[:kept]))

    def _refuse_items(self, ask: Ask, position: int, reply: Reply) -> None:
        name = ask.operation.name
        example = self._library.survey.refused_item.get(name)
        sent = items_sent(name, ask.args)
        batch = find_batch(sent[1], reply.data, ask.context.endpoint.root) if sent else None
        if not sent or not batch or not can_refuse_items(reply.data, batch, example):
            return
        results, refused = results_of(reply.data, batch), ask.refused_items(batch.size)
        for index in refused:
            self._items[self._key(name, sent[1][index])] = position, batch.items, results[index]
        rewrite(reply, with_refusals(reply.data, batch, refused, example, sent[1]))
        self._halved[ask.key or "", position] = reply.data

    def _key(self, operation: str, item: Any) -> tuple[str, bytes]:
        return operation, msgspec.json.encode(self._ignored.without(item), order="sorted")
