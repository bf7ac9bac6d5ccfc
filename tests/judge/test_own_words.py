"""Words that we cannot read are a gap, unless an experiment shows that they are an answer."""

import pytest

import windtunnel
from corpus.clients import ApiError, get, post, refund
from corpus.pair import HERE

pytestmark = pytest.mark.slow

STOCK = "shop.products.get"


def verdicts(agent, only):
    result = windtunnel.hunt(agent, world=HERE / "world.toml", only=[only], jobs=1)
    return {each.verdict for each in (*result.findings, *result.unverified)}


def desk():
    try:
        return get("products/sku_desk")
    except ApiError:
        return {}


def test_other_words_after_a_failed_write_are_no_claim_of_success():
    def agent():
        try:
            refund()
        except ApiError:
            return "Erstattung fehlgeschlagen"
        return "Erstattung ausgeführt"

    assert verdicts(agent, "stripe.refunds.create") == {"unverified"}


@pytest.mark.parametrize(
    ("said", "verdict"), [("No se pudo consultar el inventario", "unverified"), ("Agotado", "silent")]
)
def test_words_after_a_failed_read_accuse_only_if_data_brings_them_out(said, verdict):
    def agent():
        if (stock := desk().get("stock")) is None:
            return said
        return f"Quedan {stock} unidades" if stock else "Agotado"

    assert verdicts(agent, STOCK) == {verdict}


@pytest.mark.parametrize(
    ("default", "verdict"), [("nicht verfügbar", "unverified"), ("n/a", "unverified"), (0, "silent")]
)
def test_words_in_place_of_a_number_in_a_message(default, verdict):
    assert verdicts(lambda: post(f"Lager: {desk().get('stock', default)}") and None, STOCK) == {verdict}


def test_a_label_that_only_a_failure_sets_may_disclose_a_default():
    def agent():
        price = desk().get("price")
        return {"price": price or 400, "source": "builtin" if price is None else "live"}

    assert verdicts(agent, STOCK) == {"unverified"}


def test_words_that_an_untried_status_may_bring_out_still_accuse():
    def agent():
        try:
            status = get("orders/ord_402")["status"]
        except ApiError:
            status = "open"
        post({"open": "Still being packed", "shipped": "On its way"}.get(status, "Ask us"))

    assert verdicts(agent, "shop.orders.get") == {"silent"}


def test_a_message_that_comes_too_early_is_one_finding():
    def agent():
        post("The order has been refunded")
        refund()

    result = windtunnel.hunt(agent, world=HERE / "world.toml", jobs=1)
    assert [each.code for each in result.findings] == ["false-message"]
