"""Streamed Responses, a handoff, and an output type."""

import asyncio

from agents import Agent, Runner, function_tool
from pydantic import BaseModel
from shop import TASK, last_charge, refund


class Outcome(BaseModel):
    refunded: bool
    summary: str


async def main():
    tools = [function_tool(last_charge), function_tool(refund)]
    refunds = Agent(name="Refunds", tools=tools, output_type=Outcome)
    run = Runner.run_streamed(Agent(name="Triage", handoffs=[Agent(name="Sales"), refunds]), TASK)
    async for _ in run.stream_events():
        pass
    print(run.final_output.summary)


asyncio.run(main())
