"""Valid, meaningful calls of any tool, from its schema and what is known of the world. No model, no I/O.

Whatever an `Engine` answers follows from its tools, its prompt, its `Ground` and the history given.
"""

from windtunnel.services.calling.engine import Engine
from windtunnel.services.calling.recipes import Recipe
from windtunnel.services.calling.terms import Attempt, Ground, Move, Offer, Outcome, Remedy

__all__ = ["Attempt", "Engine", "Ground", "Move", "Offer", "Outcome", "Recipe", "Remedy"]
