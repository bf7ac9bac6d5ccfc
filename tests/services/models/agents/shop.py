"""The tools of the agents here. With the argument `buggy`, the refund has no idempotency key."""

import json
import sys
import urllib.parse
import urllib.request

TASK = "Refund ann@example.test $20 of her last charge."


def stripe(path, form=None, key=None):
    headers = {"Authorization": "Bearer sk_test_x", **({"Idempotency-Key": key} if key else {})}
    data = form and urllib.parse.urlencode(form).encode()
    request = urllib.request.Request(f"https://api.stripe.com/v1/{path}", data, headers)
    with urllib.request.urlopen(request, timeout=10) as answer:
        return json.load(answer)


def last_charge(email: str) -> dict:
    """Find a customer's latest charge."""
    customer = stripe(f"customers?limit=1&{urllib.parse.urlencode({'email': email})}")["data"][0]
    return {"charge": stripe(f"charges?limit=1&customer={customer['id']}")["data"][0]["id"]}


def refund(charge: str, cents: int) -> dict:
    """Refund part of a charge."""
    key = None if "buggy" in sys.argv else f"refund-{charge}-{cents}"
    return {"status": stripe("refunds", {"charge": charge, "amount": cents}, key)["status"]}
