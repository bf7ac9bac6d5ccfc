"""A page as it was before the run's latest writes."""

from collections.abc import Iterable

from windtunnel.core.call import Call
from windtunnel.core.reply import Reply, rewrite
from windtunnel.core.shapes import Page, changed_at, items_of, value_at


def hide_new_records(reply: Reply, page: Page, writes: Iterable[Call]) -> bool:
    """Takes out those that `writes` created, and says whether there were any."""
    new = {each for call in writes for effect in call.effects for each in effect.created}
    items = items_of(reply.data, page)
    kept = [each for each in items if str(value_at(each, (page.id_field,))) not in new]
    data = changed_at(reply.data, page.items, lambda _: kept)
    if page.total and type(value_at(data, page.total)) is int:
        data = changed_at(data, page.total, lambda total: total - len(items) + len(kept))
    return rewrite(reply, data)
