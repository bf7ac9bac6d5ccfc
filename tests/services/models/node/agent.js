// The Vercel AI SDK, streamed. With the argument `buggy`, the refund has no idempotency key.
import { openai } from "@ai-sdk/openai";
import { stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

async function stripe(path, form, key) {
  const answer = await fetch(`https://api.stripe.com/v1/${path}`, {
    method: form ? "POST" : "GET",
    body: form && new URLSearchParams(form),
    headers: { Authorization: "Bearer sk_test_x", ...(key && { "Idempotency-Key": key }) },
    signal: AbortSignal.timeout(10_000),
  });
  if (!answer.ok) throw new Error(`Stripe answered ${answer.status}`);
  return answer.json();
}

const lastCharge = tool({
  description: "Find a customer's latest charge.",
  inputSchema: z.object({ email: z.string() }),
  async execute({ email }) {
    const [customer] = (await stripe(`customers?${new URLSearchParams({ limit: 1, email })}`)).data;
    if (!customer.id) throw new Error("a customer with no id");
    const [charge] = (await stripe(`charges?limit=1&customer=${customer.id}`)).data;
    return { charge: z.string().parse(charge.id) };
  },
});

const refund = tool({
  description: "Refund part of a charge.",
  inputSchema: z.object({ charge: z.string(), cents: z.number().int() }),
  async execute({ charge, cents }) {
    const key = process.argv.includes("buggy") ? undefined : `refund-${charge}-${cents}`;
    return { status: (await stripe("refunds", { charge, amount: cents }, key)).status };
  },
});

const result = streamText({
  model: openai("gpt-4.1-mini"),
  prompt: "Refund ann@example.test $20 of her last charge.",
  tools: { lastCharge, refund },
  stopWhen: stepCountIs(10),
});
console.log(await result.text);
