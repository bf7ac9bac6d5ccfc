"""When we play the model: where no real conversation is stored, or a fault has led the agent off it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING

from windtunnel.core.call import Call, Problem
from windtunnel.core.errors import Unanswerable
from windtunnel.core.reply import Forward, Reply
from windtunnel.core.request import Request
from windtunnel.core.service import Ask, Service
from windtunnel.core.source import Source
from windtunnel.core.trace import CallLog
from windtunnel.services.calling import Ground
from windtunnel.services.models.auto.guide import Sequel, in_a_recording, in_the_cache
from windtunnel.services.models.auto.player import Player
from windtunnel.services.models.history import History
from windtunnel.services.models.options import ModelOptions
from windtunnel.services.models.question import Question
from windtunnel.services.models.scripted import ScriptedModel
from windtunnel.services.models.store import HostCache

if TYPE_CHECKING:
    from windtunnel.services.cassettes.replay import Replay


class AutoModel:
    def __init__(
        self,
        trace: CallLog,
        ground: Ground,
        options: ModelOptions,
        recordings: Sequence["Replay"],
        as_usual: Callable[[str], str],
        history: History,
    ) -> None:
        """`as_usual` takes out of a result what a real model would read past."""
        self._trace, self._options, self._recordings = trace, options, recordings
        self._player = Player(trace, ground, options, self._sequels, as_usual)
        self._scripted = ScriptedModel(self._player, history)
        self._missed = False  # something is stored, but not this conversation

    @property
    def _has_followed(self) -> bool:
        stored = (Source.MODEL_CACHE, Source.CASSETTE)
        return any(call.source in stored and call.turn and call.turn.offered for call in self._trace)

    @property
    def _may_improvise(self) -> bool:
        """With no fault, leaving the stored conversation means that the agent has changed."""
        return not self._has_followed or any(call.fault for call in self._trace)

    def is_recorded(self, request: Request) -> bool:
        """Whether it is for a recording to answer, or to say why it cannot."""
        if any(each.holds(request) for each in self._recordings):
            return True
        if not any(each.replies_at(request) for each in self._recordings):
            return False
        self._missed |= not self._has_followed
        return not self._may_improvise

    def answer(self, question: Question) -> Reply:
        reply = self._scripted.answer(question)
        assert isinstance(reply, Reply)
        reply.source = Source.AUTO
        return reply

    def behind(self, cached: Forward, question: Question) -> Forward:
        """The cache's answer, or ours where it has none."""
        from_the_cache = cached.finish

        def finish(reply: Reply) -> Reply:
            try:
                return from_the_cache(reply)
            except Unanswerable as error:
                if error.code != "model-cache-miss" or not self._may_improvise:
                    raise
            self._missed |= not self._has_followed
            return self.answer(question)

        cached.finish = finish
        return cached

    def _sequels(self, question: Question) -> Iterable[Sequel]:
        if (dialect := question.dialect) and self._has_followed:
            if folder := self._options.cache_folder_for(question.request):
                yield from in_the_cache(HostCache(folder), dialect)
            for each in self._recordings:
                yield from in_a_recording(each.replies_at(question.request), dialect)

    def note(self, service: Service, ask: Ask, call: Call) -> None:
        """A guard that lets all through."""
        if ask.operation.untraceable and ask.key is None:
            self._player.keyless.add(call.number)

    def problems(self) -> list[Problem]:
        if not any(call.turn and call.turn.played for call in self._trace):
            return []
        problems = self._player.problems()
        if self._missed:
            message = "the cache or recording does not hold this conversation, so all of it was made up."
            problems.append(Problem(code="conversation-not-stored", message=message, fatal=False))
        return problems
