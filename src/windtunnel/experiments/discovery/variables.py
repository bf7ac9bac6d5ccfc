"""The variables that the agent will not run without."""

import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from windtunnel.experiments.discovery.package import sources_of
from windtunnel.experiments.discovery.proposal import Proposal, Seen
from windtunnel.experiments.discovery.samples import EMAIL
from windtunnel.secrets.environment import read_dotenv
from windtunnel.secrets.names import is_secret_name

MAX_SOURCE_BYTES = 1 << 20
LAST_LINES = 12
NO_KEY = "not-a-real-key"
_NAME = "([A-Z][A-Z0-9_]*)"
# Without a default after it.
_READ = re.compile(
    rf"""(?:(?:environ|ENV|process\.env)\[|(?:environ\.get|[gG]etenv)\()["']{_NAME}["'][\])](?!\s*(?:or\b|\|\||\?\?))
    |process\.env\.{_NAME}\b(?!\s*(?:\|\||\?\?))""",
    re.VERBOSE,
)
_NOT_IN_ENVIRON = re.compile(r"""in __getitem__\n(?:\s.*\n)*KeyError: '([A-Z][A-Z0-9_]*)'\s*$""")
_NAMED = re.compile(r"\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b")
_IS_MISSING = re.compile(r"(?i)\b(?:set|unset|missing|required?|environment|variables?|env|(?:un)?defined)\b")
# None leads to this machine, where a real server may listen.
_STAND_INS = {
    r"(DATABASE|DB|POSTGRES\w*|PG)_(URL|URI|DSN)$": "postgresql://app@db.example.test:5432/app",
    r"REDIS\w*_URL$": "redis://redis.example.test:6379",
    r"SLACK\w*_WEBHOOK": "https://hooks.slack.com/services/T0/B0/example",
    r"(URL|URI|ENDPOINT|BASE)$": "https://{}.example.test",
    r"(SMTP|MAIL)\w*_PORT$": "587",
    r"(PATH|FILE)$": "{}.data",
    r"PORT$": "8000",
    r"(HOST|SERVER|DOMAIN)$": "{}.example.test",
    r"(EMAIL|FROM|TO|SENDER|RECIPIENT)$": EMAIL,
    r"CHANNEL(_ID)?$": "C0EXAMPLE01",
}


class Variables:
    def __init__(self, command: Sequence[str], given: Collection[str]) -> None:
        self.made_up: dict[str, str] = {}
        self._given = given
        self._set = {*os.environ, *read_dotenv(), *given}
        self._in_source = _read_by(command)

    def learn(self, seen: Seen) -> bool:
        return self.learn_from(seen.complaint)

    def learn_from(self, complaint: str) -> bool:
        """From what its error names."""
        names = _NOT_IN_ENVIRON.findall(complaint)
        for line in complaint.splitlines()[-LAST_LINES:]:
            if not line.startswith("    ") and _IS_MISSING.search(line) and "windtunnel: " not in line:
                names += [name for name in _NAMED.findall(line) if not name.startswith("ERR_")]
        return self._make_up(names)

    def guess(self, seen: Seen) -> bool:
        return bool(seen.complaint) and self.guess_the_keys()

    def guess_the_keys(self) -> bool:
        """It failed and named none, as an SDK does that was handed None for a key."""
        return self._make_up(list(filter(is_secret_name, self._in_source)))

    def _make_up(self, names: list[str]) -> bool:
        new = {name: _stand_in(name) for name in names if name not in self._set and name not in self.made_up}
        self.made_up |= new
        return bool(new)

    def proposal(self) -> Proposal:
        proposal = Proposal(found=[(name, "a variable: not set, so made up") for name in self.made_up])
        for name in self._in_source:
            if name in self._set and name not in self._given:
                how = "the agent gets a dummy for yours" if is_secret_name(name) else "yours"
                proposal.found.append((name, f"a variable: {how}"))
        if settings := [name for name, value in self.made_up.items() if value != NO_KEY]:
            proposal.to_do.append(f"In the task's `env`, check the made-up value of {', '.join(settings)}.")
        return proposal


def _stand_in(name: str) -> str:
    for pattern, value in _STAND_INS.items():
        if re.search(rf"(?:^|_){pattern}", name):
            return value.format(name.lower().split("_")[0])
    return NO_KEY if is_secret_name(name) else "1"


def _read_by(command: Sequence[str]) -> list[str]:
    names: list[str] = []
    for source in sources_of(command):
        with suppress(OSError), open(source, encoding="utf-8", errors="replace") as file:
            names += ("".join(groups) for groups in _READ.findall(file.read(MAX_SOURCE_BYTES)))
    return list(dict.fromkeys(names))
