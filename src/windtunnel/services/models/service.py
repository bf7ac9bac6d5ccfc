"""The service that takes every call to a model, and hands it to the script, the cache or the live host."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from windtunnel.core.call import Call, Problem
from windtunnel.core.errors import Unanswerable, UsageError
from windtunnel.core.hosts import Host, is_loopback
from windtunnel.core.reply import Forward, Reply
from windtunnel.core.request import Request
from windtunnel.core.service import Ask, Context, Operation, Refusal, Service
from windtunnel.core.settings import Section
from windtunnel.core.source import Source
from windtunnel.core.trace import CallLog, why_unknown_tool
from windtunnel.core.turn import TOOL_PREFIX
from windtunnel.secrets.scrubber import Scrubber
from windtunnel.services.models.endpoints import ENDPOINTS, VENDORS, endpoint_at, is_for_a_script, recognise
from windtunnel.services.models.options import ModelOptions

# Every world has this service, and most never call a model, so the rest is imported at the first call.
if TYPE_CHECKING:
    from windtunnel.services.models.auto.model import AutoModel
    from windtunnel.services.models.conversation import Conversation
    from windtunnel.services.models.history import History
    from windtunnel.services.models.question import Stamps
    from windtunnel.services.models.real import RealModel
    from windtunnel.services.models.scripted import ScriptedModel
    from windtunnel.services.models.trajectory import Trajectory

_OPERATIONS = {each.name: each.operation for each in ENDPOINTS}


@dataclass(frozen=True)
class Setting:
    context: Context
    trace: CallLog
    scrubber: Scrubber
    table: Section  # [model]
    options: ModelOptions
    live: tuple[Host, ...]
    repeated: bool


class Models(Service):
    """A live host comes first, then the cache, then auto, then the script: a flag outranks the world file."""

    def __init__(self, setting: Setting) -> None:
        table = setting.table
        table.allow_only(["turns", "script", "hosts", "ignore"])
        self._setting = setting
        self._ignore = [
            _parsed(re.compile, table, "ignore", each) for each in table.get("ignore", list[str], [])
        ]
        self._tool_patterns: set[str] = set()
        self._is_used = False
        self._uncounted: set[int] = set()  # live calls whose replies may yet show that they were paid for
        self._uncached: set[str] = set()
        self._scripted: ScriptedModel | None = None
        self.auto: AutoModel | None = None
        self.hosts = [_parsed(Host.parse, table, "hosts", each) for each in table.get("hosts", list[str], [])]
        self.hosts += setting.options.cached_hosts()
        if "turns" in table or "script" in table:
            from windtunnel.services.models import script, scripted

            if (given := script.read_script(table)) is not None:
                self._scripted = scripted.ScriptedModel(given, self._history)

    def play(self, make: "Callable[[History], AutoModel]") -> "AutoModel":
        self.auto = make(self._history)
        return self.auto

    def script(self, script: "Sequence[Any] | Callable[[Conversation], Any]") -> None:
        """Play the model, with a list of turns or a function of the conversation."""
        from windtunnel.services.models.scripted import ScriptedModel

        self._scripted = ScriptedModel.from_python(script, self._history)

    @cached_property
    def _history(self) -> "History":
        from windtunnel.services.models.history import History

        return History()

    @cached_property
    def _stamps(self) -> "Stamps":
        from windtunnel.services.models.question import Stamps

        return Stamps(self._setting.context)

    @cached_property
    def _trajectory(self) -> "Trajectory":
        from windtunnel.services.models.trajectory import Trajectory

        return Trajectory(self._history)

    @cached_property
    def _real(self) -> "RealModel":
        from windtunnel.services.models.real import RealModel

        setting = self._setting
        return RealModel(
            setting.options, setting.trace, setting.scrubber, self._ignore, repeated=setting.repeated
        )

    @property
    def operations(self) -> Mapping[str, Operation]:
        return _OPERATIONS

    def may_serve(self, pattern: str) -> bool:
        if pattern.startswith(TOOL_PREFIX):
            self._tool_patterns.add(pattern)  # which tools there are is known only at the end
        return pattern.startswith(TOOL_PREFIX)

    def keyless_vendors(self) -> list[str]:
        """The variables for keys that an SDK demands and that no real host will see."""
        cached = {host.name for host in self.hosts} if self._setting.options.cache else None
        live = {host.name for host in self._setting.live}
        answered = (VENDORS if self._scripted else ()) if cached is None else cached & VENDORS.keys()
        answered = VENDORS if self.auto else answered
        return [each for name in answered if name not in live for each in VENDORS[name]]

    def route(self, request: Request) -> Ask | None:
        return self.take(request, live=any(host.serves(request) for host in self._setting.live))

    def take(self, request: Request, *, live: bool) -> Ask | None:
        """A route in the world file says for itself whether the real model may be asked."""
        known = request.host in VENDORS or any(host.serves(request) for host in self.hosts)
        may_be = self._setting.options.cache and is_loopback(request.host) and request.path == "/v1/models"
        if (found := recognise(request, known_host=known or bool(may_be))) is None:
            return None
        if not (live or self._setting.options.cache or self._scripted or self.auto):
            return None  # a recording may have it
        endpoint, body = found
        cache = self._setting.options.cache
        if self.auto and not live:
            if self.auto.is_recorded(request):
                return None
            cache = cache if any(host.serves(request) for host in self.hosts) else None
        # Bedrock may be on a recording, beside another host's cache.
        if not is_for_a_script(endpoint, body) or (cache and endpoint.dialect == "converse"):
            is_cached = cache and any(host.serves(request) for host in self.hosts)
            if not (endpoint.cached and (live or is_cached)):
                return None
        is_signed = "accept-encoding" in (request.header("authorization") or "")
        if live and is_signed and request.header("accept-encoding") != "identity":
            return None  # RealModel would change that header, and so break the signature
        from windtunnel.services.models.question import NOISE, Question

        ours = Source.AUTO if self.auto else Source.SCRIPT
        source = Source.LIVE if live else Source.MODEL_CACHE if cache else ours
        question = Question(request, endpoint, body, self._history, self._stamps)
        args = {name: value for name, value in question.wanted.items() if name not in NOISE}
        return Ask(request, endpoint.operation, args, context=question, source=source)

    def serve(self, ask: Ask) -> Reply | Forward:
        if ask.source == Source.SCRIPT and self._scripted:
            return self._scripted.answer(ask.context)
        if ask.source == Source.AUTO and self.auto:
            return self.auto.answer(ask.context)
        real = self._real.answer(ask.context, live=ask.source == Source.LIVE)
        return self.auto.behind(real, ask.context) if self.auto else real

    def refuse(self, ask: Ask, refusal: Refusal) -> Reply:
        from windtunnel.services.models.errors import error_named, error_reply, vendor_of

        vendor = vendor_of(ask.operation.name, ask.request.path)
        error = error_named(vendor, refusal.failure)
        error = error._replace(status=refusal.status or error.status, message=refusal.reason or error.message)
        return error_reply(vendor, error, refusal.retry_after)

    def count(self, service: Service, ask: Ask, call: Call) -> None:
        """A guard. The limit holds for a paid call that goes to a live host past this service, too."""
        request, options = ask.request, self._setting.options
        if options.ledger is None or request.method != "POST" or ask.source != Source.LIVE or service is self:
            return
        from windtunnel.inference.evidence import asks_a_model

        name = ask.operation.name
        if (endpoint := endpoint_at("POST", request.path)) and ask.operation.model and not endpoint.generates:
            return
        if ask.operation.model or asks_a_model(ask.args) or options.ledger.is_paid(name):
            options.spend()
            self._uncached.update([name] if options.cache else [])
        else:
            self._uncounted.add(call.number)

    def _count_by_reply(self, call: Call) -> None:
        from windtunnel.inference.evidence import shows_usage

        self._uncounted.remove(call.number)
        if (ledger := self._setting.options.ledger) and shows_usage(call.result):
            ledger.spend()
            ledger.note_paid(call.operation)

    def see(self, call: Call) -> None:
        if call.number in self._uncounted:
            self._count_by_reply(call)
        if not (self._is_used or call.model):
            return
        self._is_used = True
        self._trajectory.see(call)
        if call.model and call.source == Source.SCRIPT and self._scripted:
            self._scripted.see(call)
        elif call.model and "_real" in vars(self):
            self._real.see(call)

    def finish(self) -> Sequence[Problem]:
        reasons = filter(
            None, (why_unknown_tool(self._setting.trace, each) for each in sorted(self._tool_patterns))
        )
        problems = [Problem(code="unknown-tool", message=why, fatal=False) for why in reasons]
        problems += [
            Problem(
                code="model-not-cached",
                message=f"the model cache cannot hold the answers of {name}, so each was paid for.",
                operation=name,
                fatal=False,
            )
            for name in sorted(self._uncached)
        ]
        problems += self.auto.problems() if self.auto else []
        return problems + (self._real.problems() if "_real" in vars(self) else [])


def why_no_model(request: Request) -> Unanswerable | None:
    """For a request that no service took: how to give the agent the model that it wants."""
    host = request.authority
    found = recognise(request, known_host=False)
    if found and not is_for_a_script(*found):
        return Unanswerable(
            f"the agent called a model at {host}, which is not live. Add --live {host} to use the real "
            "model, or record it with `windtunnel record`.",
            code="model-not-live",
            operation=host,
        )
    if found:
        return Unanswerable(
            f"the agent called a model at {host}, which is not live. Add --live {host} to use the real "
            "model, with --model-cache DIR to pay for each answer once. Or let windtunnel play it, with "
            "--model auto, or script it: [model] in the world file.",
            code="model-not-live",
            operation=host,
        )
    if request.host in VENDORS:
        return Unanswerable(
            f"{request.method} {host}{request.path} is not faked. Reach it for real with --live {host}."
        )
    return None


def _parsed(parse: Callable[[str], Any], table: Section, key: str, text: str) -> Any:
    try:
        return parse(text)
    except UsageError as error:
        raise table.error(key, str(error)) from error
    except re.error as error:
        raise table.error(key, f"{text!r} is not a regular expression: {error}.") from error
