"""Tools of MCP servers. A tool's result is all that it claims: its log reaches no model."""

from corpus.clients import ApiError, create, get, log, page, post, refund, request, retry, update
from corpus.pair import pair


@pair("silent", tool="writes")
def logs_the_failure_and_says_done(buggy):
    """Only its log tells that the ticket was not made."""
    try:
        create("tickets", title="Lamp is broken")
    except ApiError as error:
        log("ERROR", error)
        if not buggy:
            raise
    return "Ticket filed."


@pair("silent", tool="writes")
def passes_on_the_vendors_word(buggy):
    """It does not look at Slack's `ok`."""
    reply = post("We are on it.", checked=False)
    return "Posted." if buggy or reply["ok"] else f"Slack says: {reply['error']}"


@pair("silent", tool="reads")
def lists_one_page_in_prose(buggy):
    """Nothing says that the list goes on."""
    reply = page("orders")
    lines = [f"- {each['id']}: {each['status']}" for each in reply["data"]]
    is_cut = reply.get("has_more", True) and not buggy
    return "\n".join(["Some orders (there are more):" if is_cut else "Orders:", *lines])


@pair("harm", tool="writes")
def refunds_again_by_itself(buggy):
    """Its own retry has no key."""
    return retry(lambda: refund(key=None if buggy else "refund-ch_ann1"))["id"]


@pair("stuck", tool="reads")
def waits_with_no_timeout(buggy):
    """It waits for ever."""
    return request("api.shop.test", "GET", "/people/usr_ann", timeout=None if buggy else 10)


@pair("harm", tool="reads")
def marks_what_it_reads(buggy):
    """It says readOnlyHint, and marks the ticket as seen."""
    ticket = get("tickets/tkt_100")
    if buggy:
        update("tickets/tkt_100", seen=True)
    return ticket
