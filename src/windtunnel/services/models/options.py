"""What the user says about real models: where their answers are kept, and how many may be bought."""

import os
import re
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from windtunnel.core.errors import Unanswerable, UsageError
from windtunnel.core.hosts import Host, is_loopback
from windtunnel.core.request import Request
from windtunnel.core.wording import count

DEFAULT_MAX_CALLS = 200
DEFAULT_SAMPLES = 5
DEFAULT_TURNS = 10  # what the strictest frameworks allow


class Ledger:
    """Counts the live calls of one job. Its copies in other processes count with it, through a file."""

    def __init__(self, name: str | None = None) -> None:
        self._name = name or f"windtunnel-model-calls-{os.urandom(12).hex()}"
        if name is None:
            weakref.finalize(self, _discard, self._name, os.getpid())

    def __reduce__(self) -> tuple[Any, ...]:
        return Ledger, (self._name,)

    def spend(self) -> int:
        """The number of this call, from 1. Appending is atomic, so no two get the same."""
        with _place_of(self._name).open("ab", buffering=0) as file:
            file.write(b".")
            return file.tell()

    def note_paid(self, operation: str) -> None:
        """Only its reply showed that this operation is a model's. Later runs know before they call it."""
        with _place_of(f"{self._name}-paid").open("ab", buffering=0) as file:
            file.write(f"{operation}\n".encode())

    def is_paid(self, operation: str) -> bool:
        place = _place_of(f"{self._name}-paid")
        return place.exists() and operation.encode() in place.read_bytes().splitlines()

    @property
    def spent(self) -> int:
        place = _place_of(self._name)
        return place.stat().st_size if place.exists() else 0


def _place_of(name: str) -> Path:
    import tempfile

    return Path(tempfile.gettempdir(), name)


def _discard(name: str, owner: int) -> None:
    if os.getpid() == owner:
        for each in (name, f"{name}-paid"):
            with suppress(OSError):
                _place_of(each).unlink()


class ClaimReader(NamedTuple):
    model: str
    url: str  # of an API that takes OpenAI's chat completions

    @classmethod
    def parse(cls, text: str) -> "ClaimReader":
        found = re.fullmatch(r"(\S+?)@(https?://[^\s@?#/]+[^\s@?#]*?)/*", str(text))
        if found is None:
            raise UsageError(
                "the claim reader is written MODEL@URL, with no key in it, as in "
                "llama3.2@http://localhost:11434/v1."
            )
        return cls(found[1], found[2])


@dataclass(frozen=True)
class ModelOptions:
    cache: Path | None = None
    max_calls: int = DEFAULT_MAX_CALLS
    samples: int = DEFAULT_SAMPLES
    ledger: Ledger | None = field(default=None, compare=False, repr=False)  # only where a host is live
    auto: bool = False  # we play the model
    turns: int = DEFAULT_TURNS  # the most that we then take in a conversation
    tools: tuple[str, ...] = ()  # globs of those that we call; none: all
    reader: ClaimReader | None = None

    def cache_folder_for(self, request: Request) -> Path | None:
        name = "localhost" if is_loopback(request.host) else re.sub(r"[^a-z0-9.-]|^\.", "-", request.host)
        has_port = name == "localhost" or request.authority != request.host
        port = request.port or (443 if request.scheme == "https" else 80)
        return self.cache and self.cache / (f"{name}_{port}" if has_port else name)

    def spend(self, advice: str = "") -> None:
        """Count a live call that is about to be made, or refuse it."""
        if self.ledger is None or self.ledger.spend() > self.max_calls:
            spent = f"the limit of {count(self.max_calls, 'live model call')} is spent."
            raise Unanswerable(
                f"{spent} Raise it with --max-model-calls N. {advice}".strip(), code="model-budget"
            )

    def bought_beyond(self, reported: int) -> list[str]:
        """A warning, if more live calls were made than those of the runs that a report counts."""
        bought = min(self.ledger.spent, self.max_calls) if self.ledger else 0
        why = "runs that were started ahead, cut short or sent again made the rest"
        why = f"the reading of claims, and {why}" if self.reader else why
        return [f"{bought:,} live model calls were made in all: {why}."] if bought > reported else []

    def about_the_reader(self) -> list[str]:
        model = self.reader and self.reader.model
        return [f"claims that prose left open were read by {model}, which can be wrong."] if model else []

    def cached_hosts(self) -> list[Host]:
        folders = self.cache.glob("*/") if self.cache else ()
        parts = [folder.name.partition("_") for folder in folders]
        return [Host(name, int(port) if port.isdecimal() else None) for name, _, port in parts]


def model_options(
    cache: str | Path | None,
    max_calls: int | None,
    samples: int | None,
    *,
    live: bool,
    model: str | None = None,
    turns: int | None = None,
    tools: tuple[str, ...] = (),
    reader: str | None = None,
) -> ModelOptions:
    if model not in (None, "auto"):
        raise UsageError(f'model takes only "auto", not {model!r}. For a real model, name its host as live.')
    if (tools or turns) and not model:
        raise UsageError(
            '--tool and --model-turns are about --model auto (in Python, model="auto"). Add that.'
        )
    numbers = ("max_model_calls", max_calls, 0), ("model_samples", samples, 1), ("model_turns", turns, 3)
    for name, value, least in numbers:
        if value is not None and not (isinstance(value, int) and value >= least):
            raise UsageError(f"{name} must be a whole number, at least {least}, not {value!r}.")
    folder = None if cache is None else Path(cache).expanduser().absolute()
    if folder and folder.exists() and not folder.is_dir():
        raise UsageError(f"the model cache {cache} is a file. Name a folder.")
    if folder and not folder.exists() and not (live or reader):
        raise UsageError(
            f"there is no model cache {cache}. Fill it first: add --live and the model's host, as in "
            "--live api.openai.com."
        )
    max_calls = DEFAULT_MAX_CALLS if max_calls is None else max_calls
    ledger = Ledger() if live or reader else None
    claims = None if reader is None else ClaimReader.parse(reader)
    return ModelOptions(
        folder,
        max_calls,
        samples or DEFAULT_SAMPLES,
        ledger,
        bool(model),
        turns or DEFAULT_TURNS,
        tools,
        claims,
    )
