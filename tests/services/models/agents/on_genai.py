"""Gemini, with the SDK's automatic function calling."""

from google import genai
from shop import TASK, last_charge, refund

client = genai.Client()
config = {"tools": [last_charge, refund]}
print(client.models.generate_content(model="gemini-2.5-flash", contents=TASK, config=config).text)
