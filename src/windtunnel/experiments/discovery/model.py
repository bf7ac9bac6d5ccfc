"""The hosts at which the agent calls a model, whose part we play."""

from windtunnel.core.hosts import is_loopback
from windtunnel.experiments.discovery.proposal import Proposal, Seen, Table
from windtunnel.services.models.endpoints import VENDORS


class Model:
    def __init__(self) -> None:
        self.hosts: dict[str, bool] = {}  # and whether the world file must name it

    def learn(self, seen: Seen) -> None:
        for call in seen.trace:
            if call.model and call.succeeded and (request := seen.requests.get(call.number)):
                is_unusual = is_loopback(request.host) or request.authority != request.host
                self.hosts[request.authority] = is_unusual and request.host not in VENDORS

    def proposal(self) -> Proposal:
        if not self.hosts:
            return Proposal()
        named = [host for host, must_be_named in self.hosts.items() if must_be_named]
        live = " ".join(f"--live {host}" for host in self.hosts)
        to_do = (
            'With model = "auto", a hunt tests the code around the model, and not a model\'s judgement. '
            f"--write-script FILE.py gives its part to edit, and {live} --model-cache DIR asks the real one."
        )
        # One name cannot be both a value and a table. Beside [model], the task holds the value.
        table = Table((), {"model": "auto"}, "windtunnel plays the model, with no key and no cost.")
        table = (
            Table(("model",), {"hosts": named}, "Where the agent looks for its model.") if named else table
        )
        return Proposal(
            [table],
            [(each, "a model: windtunnel plays it") for each in self.hosts],
            [to_do],
        )
