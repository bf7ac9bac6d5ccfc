"""`--model auto`: the model's part, played from the tools that the agent offers."""
