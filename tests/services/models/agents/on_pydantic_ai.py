"""Anthropic's Messages, and an output tool."""

from typing import Literal

from pydantic import BaseModel
from pydantic_ai import Agent, ModelRetry
from shop import TASK, last_charge
from shop import refund as refund_at_stripe


class Outcome(BaseModel):
    status: Literal["refunded", "failed"]
    note: str


def refund(charge: str, cents: int) -> dict:
    """Refund part of a charge."""
    try:
        return refund_at_stripe(charge, cents)
    except Exception as error:
        raise ModelRetry(str(error)) from error


agent = Agent("anthropic:claude-sonnet-5-5", tools=[last_charge, refund], output_type=Outcome, retries=3)
print(agent.run_sync(TASK).output)
