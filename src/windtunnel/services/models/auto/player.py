"""What to say next: a call from the engine, the same call again, a handoff, or the last word."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Any

from windtunnel.builtin.schemas import SchemaError
from windtunnel.core.call import Call, Problem
from windtunnel.core.errors import Unanswerable, suggest
from windtunnel.core.trace import CallLog
from windtunnel.core.turn import COULD_NOT_FINISH, DOUBT, GIVE_UP, TRUST, Played, ToolCall, Turn
from windtunnel.services.calling import Attempt, Engine, Ground, Offer
from windtunnel.services.models.auto.answers import saying
from windtunnel.services.models.auto.guide import Sequel
from windtunnel.services.models.auto.roles import Roles, roles_of
from windtunnel.services.models.auto.steps import Step, steps_of, tells_of_trouble
from windtunnel.services.models.conversation import Conversation, Demands, an_object, as_text
from windtunnel.services.models.options import ModelOptions
from windtunnel.services.models.question import Question

DONE = "Done."
SPARE_TURNS = 2  # one to call again, and one for the last word
_MORE_TURNS = "since loops limit their turns. If yours allows more, raise --model-turns."
TRIES = 2  # of a call that a fault makes fail


@dataclass
class _Scene:
    """One request, as it bears on the answer."""

    conversation: Conversation
    demands: Demands
    roles: Roles
    engine: Engine
    history: list[Attempt]  # without the failures that faults caused


class Player:
    def __init__(
        self,
        trace: CallLog,
        ground: Ground,
        options: ModelOptions,
        sequels: Callable[[Question], Iterable[Sequel]],
        as_usual: Callable[[str], str],
    ) -> None:
        self._trace, self._ground, self._most_calls = trace, ground, options.turns - SPARE_TURNS
        self._globs = options.tools
        self._sequels, self._as_usual = sequels, as_usual
        self._engines: dict[str, Engine] = {}
        self._gaps: dict[str, Problem] = {}  # by tool
        self._handoffs: dict[str, None] = {}
        self._worked: set[str] = set()
        self._offered: set[str] = set()
        self.keyless: set[int] = set()  # the calls whose vendors give no way to prevent a repeat

    def turn(self, question: Question) -> Turn:
        scene = self._scene(question)
        steps = steps_of(scene.conversation, self._trace)
        failing, hopeless = self._sort(steps, scene)
        if hopeless or (failing and (GIVE_UP in self._trace.header.faults or not scene.demands.may_call)):
            return self._last_word(scene, failed=(hopeless or failing)[0].call.name)
        if failing and not failing[0].spoilt:
            return self._again(failing[0])
        if steps and not failing and steps[-1].came_back_empty:
            return self._last_word(scene)
        if not scene.conversation.tools and (cause := self._failure_it_is_told_of(scene.conversation)):
            return self._last_word(scene, failed=cause)
        if followed := self._as_the_real_model(question, steps, scene.history):
            return followed
        return (scene.demands.may_call and self._next_call(scene)) or self._last_word(scene)

    def _scene(self, question: Question) -> _Scene:
        assert question.dialect
        conversation, demands = question.conversation, question.dialect.demands(question.body)
        messages = [replace(it, text=self._as_usual(it.text)) for it in conversation.messages]
        conversation = replace(conversation, messages=messages)
        roles = roles_of(conversation, demands, question.body)
        self._offered.update(each.name for each in roles.work)
        task = _task_in(conversation)
        if (key := repr((roles.work, task))) not in self._engines:
            self._engines[key] = Engine(roles.work, self._ground, *task)
        return _Scene(conversation, demands, roles, self._engines[key], [])

    def _sort(self, steps: list[Step], scene: _Scene) -> tuple[list[Step], list[Step]]:
        """Fills the history. Gives the calls that a fault made fail: those to try again, and the rest."""
        tries: dict[str, list[Step]] = {}
        for step in steps:
            attempt = step.attempt
            key = repr((attempt.tool, attempt.arguments))
            if (step.met_a_fault or key in tries) and self._has_failed(step, tries.get(key, []), scene):
                tries.setdefault(key, []).append(step)
                if step.traced:
                    step.traced.failed = True
                continue
            tries = {
                other: each
                for other, each in tries.items()
                if other != key and not (each[-1].spoilt and each[-1].call.name == attempt.tool)
            }
            scene.history.append(attempt)
        failing = [each[-1] for each in tries.values() if len(each) < TRIES]
        return failing, [each[-1] for each in tries.values() if len(each) >= TRIES]

    def _has_failed(self, step: Step, earlier: list[Step], scene: _Scene) -> bool:
        """Of a call that met a fault, or that follows the `earlier` tries which did."""
        attempt, chosen = step.attempt, self._trace.header.faults
        if attempt.failed or (TRUST in chosen and not step.spoilt):
            return attempt.failed
        if earlier and not step.met_a_fault:
            is_idle = not step.behind and (DOUBT in chosen or step.shown.text == earlier[-1].shown.text)
            if is_idle or any(it.failed for it in step.behind[-1:]):
                return True
        return (DOUBT in chosen and step.was_stopped) or step.owns_up or scene.engine.failed(attempt)

    def _again(self, step: Step) -> Turn:
        for call in step.behind:
            call.untraceable |= bool(call.effects) and call.number in self.keyless
        return _calling(step.call.name, step.call.arguments, Played.AGAIN)

    def _failure_it_is_told_of(self, conversation: Conversation) -> str | None:
        """With no tools, it may be asked to put into words what went wrong elsewhere."""
        if any(COULD_NOT_FINISH in each.text for each in conversation.messages):
            return "a step"
        latest: dict[str, Call] = {call.operation: call for call in self._trace if not call.model}
        failed = [name for name, call in latest.items() if call.fault and not call.succeeded]
        return "a step" if failed and tells_of_trouble(conversation.prompt) else None

    def _as_the_real_model(
        self, question: Question, steps: list[Step], history: list[Attempt]
    ) -> Turn | None:
        made = [(each.tool, each.arguments) for each in history]
        for call, turn in self._sequels(question) if steps else ():
            is_new = all((each.name, each.arguments) not in made for each in turn.tool_calls)
            if (call.name, call.arguments) in made[-1:] and is_new and (turn.text or turn.tool_calls):
                played = Played.CALL if turn.tool_calls else Played.DONE
                return Turn(text=turn.text, tool_calls=turn.tool_calls, played=played)
        return None

    def _next_call(self, scene: _Scene) -> Turn | None:
        engine, history, only = scene.engine, scene.history, scene.demands.only
        work = [each.name for each in scene.roles.work if not only or each.name in only]
        if only:
            move = engine.explore(history, work) if work else None
            if move and move.tool not in only:
                move = move._replace(tool=work[0], arguments=_value(scene, scene.conversation.tools[work[0]]))
        elif self._globs:
            work = [*filter(self._is_wanted, work)]
            move = engine.explore(history, work)
        else:  # first what the prompt asks for, and then the rest, whose code would otherwise go untested
            unmet = engine.unmet(history)
            rest = [name for name in work if name not in unmet and not engine.outcome(name, history).works]
            move = engine.pursue(history) or engine.explore(history, rest)
        has_room = len(history) < self._most_calls
        self._take_stock(scene, work, is_over=move is None or not has_room, is_cut=move is not None)
        if move and has_room:
            return _calling(move.tool, move.arguments)
        return self._handoff(scene)

    def _handoff(self, scene: _Scene) -> Turn | None:
        only, made = scene.demands.only, {each.tool for each in scene.history}
        offers = [each for each in scene.roles.handoffs if not only or each.name in only]
        self._handoffs |= dict.fromkeys(each.name for each in offers)
        handed = (made | self._dropped_from_the_history()) & self._handoffs.keys()
        is_back = any(each.name in handed for each in offers)
        # An agent that was handed the task, and did it, is where the conversation ends.
        if not offers or is_back or (handed and any(each.name in made for each in scene.roles.work)):
            return None
        return _calling(offers[0].name, _value(scene, offers[0].schema))

    def _dropped_from_the_history(self) -> set[str]:
        """An agent may filter its handoffs out. Two of them would then pass the task on for ever."""
        names: set[str] = set()
        for call in reversed(self._trace.calls):
            if call.turn and call.succeeded:
                if call.turn.played in (Played.DONE, Played.GAVE_UP):
                    break
                names.update(each.name for each in call.turn.tool_calls if each.result is None)
        return names

    def _take_stock(self, scene: _Scene, work: list[str], *, is_over: bool, is_cut: bool) -> None:
        for name in work:
            outcome = scene.engine.outcome(name, scene.history)
            if outcome.works:
                self._worked.add(name)
            elif is_over and is_cut:
                self._gaps[name] = _not_tested(
                    name, f"--model auto stops after {self._most_calls} calls, {_MORE_TURNS}"
                )
            elif is_over:
                self._gaps[name] = outcome.gap()

    def _last_word(self, scene: _Scene, failed: str | None = None) -> Turn:
        words = f"{COULD_NOT_FINISH}: {failed} failed." if failed else DONE
        played, demands = Played.GAVE_UP if failed else Played.DONE, scene.demands

        def fitting(schema: Any) -> Any:
            return saying(_value(scene, schema), an_object(schema), words, failed=bool(failed))

        if demands.may_call and (answers := scene.roles.answers):
            tool = _for_the_outcome(answers, failed=bool(failed))
            return _calling(tool.name, fitting(tool.schema), played)
        if demands.schema is None:
            return Turn(text=words, played=played)
        plain = {"status": "failed" if failed else "success", "message": words}
        return Turn(text=as_text(fitting(demands.schema) if demands.schema else plain), played=played)

    def problems(self) -> list[Problem]:
        problems = [] if any(call.fault for call in self._trace) else list(self._untested())
        for glob in self._globs:
            if self._offered and not any(fnmatchcase(name, glob) for name in self._offered):
                advice = suggest(glob, self._offered)
                message = f"--tool {glob!r} matches no tool that the agent offers. {advice}"
                problems.append(Problem(code="no-such-tool", message=message))
        is_ours = all(call.turn.played for call in self._trace if call.turn and call.turn.text)
        if not self._offered and is_ours:
            message = (
                "the agent offered its model no tools, so --model auto had none to call, and only answered "
                "that it was done. If the model acts through its words, script it under [model]. If it is "
                "only asked for text, pass --allow no-tools."
            )
            problems.append(Problem(code="no-tools", message=message, fatal=False, gap=True))
        return problems

    def _untested(self) -> Iterator[Problem]:
        tools = [tool for call in self._trace if call.turn for tool in call.turn.tool_calls]
        # Some loops end on a tool's result, and never show it to the model.
        unshown = (each for each in tools if each.result is None)
        worked = self._worked | {
            it.name for it in unshown if all(self._trace[n - 1].succeeded for n in it.caused)
        }
        left = sorted(self._offered - worked)
        others = [name for name in left if not self._is_wanted(name)]
        for name in (each for each in left if each not in others):
            why = "the conversation ended before it had worked. Hunt it alone, with --tool."
            yield self._gaps.get(name) or _not_tested(name, why)
        if others:
            message = f"--tool left out {', '.join(others)}, so that code was not tested."
            yield Problem(code="other-tools", message=message, fatal=False)
        if unused := [name for name in self._handoffs if all(each.name != name for each in tools)]:
            message = (
                f"the prompt did not lead to {', '.join(unused)}, so the agents there were not tested. Hunt "
                "a task whose prompt does."
            )
            yield Problem(code="unused-handoffs", message=message, fatal=False)

    def _is_wanted(self, name: str) -> bool:
        return not self._globs or any(fnmatchcase(name, glob) for glob in self._globs)


def _calling(name: str, arguments: Any, played: Played = Played.CALL) -> Turn:
    return Turn(tool_calls=[ToolCall(name=name, arguments=arguments)], played=played)


def _task_in(conversation: Conversation) -> tuple[str, str]:
    """What the user asked, and the instructions. Later words may be about a failure."""
    messages = conversation.messages
    first = next((at for at, each in enumerate(messages) if each.tool_calls), len(messages))
    asked = [each.text for each in messages[:first] if each.role == "user"]
    return "\n".join(asked), "\n".join(each.text for each in messages if each.role == "system")


def _value(scene: _Scene, schema: Any) -> Any:
    try:
        return scene.engine.value(schema or {"type": "object"}, scene.history)
    except (SchemaError, RecursionError) as error:
        message = f"--model auto cannot answer in the schema that the agent asked for: {error}"
        raise Unanswerable(message, code="script-failed") from error


def _for_the_outcome(answers: list[Offer], *, failed: bool) -> Offer:
    """A union of a result and a failure is a tool for each."""
    return next((each for each in answers if tells_of_trouble(each.name) == failed), answers[0])


def _not_tested(name: str, why: str) -> Problem:
    message = f"the tool {name} was not tested: {why}"
    return Problem(code="tool-not-working", message=message, operation=name, fatal=False, gap=True)
