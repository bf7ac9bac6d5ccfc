"""Who answered a call."""

from enum import StrEnum


class Source(StrEnum):
    FAKE = "fake"
    CASSETTE = "cassette"
    LIVE = "live"  # a real host, function, MCP server or shell
    CAPTURE = "capture"  # a route's canned reply
    CAPTURED = "captured"  # a tool's canned reply
    SCRIPT = "script"  # a scripted model
    AUTO = "auto"  # we played the model
    MODEL_CACHE = "model-cache"
    MODEL = "model"  # a model's tool call, in the form of a call
    STANDIN = "standin"
    DELIVERY = "delivery"  # we sent it, and the agent answered
    SPAN = "span"  # read from a production trace
    UNANSWERED = "unanswered"
