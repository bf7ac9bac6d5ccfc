"""How an agent that exits 0 says that it failed: by what it says beyond what the baselines say."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from windtunnel.core.call import Ending
from windtunnel.core.effect import Tier
from windtunnel.core.shapes import Batch, Scalar, leaves
from windtunnel.core.trace import CallLog
from windtunnel.judge.blame import reads_gone_without
from windtunnel.judge.model_claims import model_said
from windtunnel.judge.outputs import Field, is_an_error, is_minor, parts_of
from windtunnel.judge.values import is_telling, reservations, tokens_of, troubles

# These are conventions of result objects. No experiment can tell what a name means to its reader.
_WARNING = re.compile(r"warn", re.IGNORECASE)
_FAILURES_COUNTED = re.compile(
    r"\b[1-9]\d* (?:\w+ )?(?:failed|failures?|errors?)\b"
    r"|\b(?:failed|failures|errors)[:= ] ?[1-9]\d*(?:[,;.)]| \w+[:=]|$)",
    re.IGNORECASE,
)
_LEVEL = re.compile(r"(?:log_?)?level(?:name)?|severity", re.IGNORECASE)
_STATUS = re.compile(r"(?:\w*(?:status|state|outcome)_?(?:code)?|result|(?:exit_?)?code)", re.IGNORECASE)
_SUCCESS = re.compile(r"(?:is_?|all_?)?(?:ok|succe\w+|complete\w*|done|finished|healthy)", re.IGNORECASE)
_LEFT_OUT = re.compile(r"skip|unread|unknown|omit|left.?out", re.IGNORECASE)
_SO_MANY_OF = re.compile(r"(?<![\w/.,])(\d{1,9})(?: (?:out )?of |/)(\d{1,9})(?![\w/])")
_METRIC = re.compile(r"([a-z]\w*[_.][\w.]+)(?:\{.*\})?[ :=](\d+(?:\.\d+)?)(?:\|[cg])?")
_IS_UP = re.compile(r"[_.](?:up|ok|success|healthy)$")
_WITH_A_DIGIT = re.compile(r"\b\w*\d\w*")


class Admission(NamedTuple):
    words: str
    sure: bool = True  # otherwise it may be a result, as "in_stock": false is


class Statements:
    """All that one run says, on stdout and stderr, in files and in messages."""

    def __init__(self, trace: CallLog) -> None:
        self.trace, self.ending = trace, trace.ending or Ending(exit_status=None, output="")
        self.error_lines: list[str] = []
        self.fields: list[Field] = []
        said = model_said(trace).strip()  # a model's prose is never judged
        output = self.ending.output.replace(said, "") if said and said[0] not in "{[" else self.ending.output
        self.prose = self._read(output)
        self.asides = self._read(self.ending.errors)
        self.files = {name: self._read(text) for name, text in self.ending.files.items() if text}

    def _read(self, text: str) -> list[str]:
        """Gives the lines that have no level."""
        plain = []
        for part in parts_of(text):
            if isinstance(part, str):
                if is_an_error(part) or (_FAILURES_COUNTED.search(part) and "warn" not in part.lower()):
                    self.error_lines.append(part)
                elif not is_minor(part):
                    plain.append(part)
            elif (level := _level_of(part)) is None:
                self.fields += part
            elif is_an_error(level):
                self.error_lines.append(" ".join(str(each.value) for each in part))
        return plain

    @cached_property
    def messages(self) -> list[str]:
        sent = (each.message for each in self.trace.effects if each.message)
        return [f"{each.subject} {each.text}".strip() for each in sent]

    @cached_property
    def _failed_on(self) -> set[str]:
        failed = (
            call
            for call in self.trace
            if call.tier != Tier.READ
            and (not call.succeeded or (isinstance(call.shape, Batch) and call.shape.refused))
        )
        values = (str(value) for call in failed for _, value in leaves(call.args) if is_telling(value))
        return {value for value in values if " " not in value}

    def names_a_failure(self, said: Any) -> bool:
        """Whether this holds an argument of a write that failed."""
        return not self._failed_on.isdisjoint(tokens_of(str(said)))

    def failed_to_read(self, said: Any) -> bool:
        return isinstance(said, str) and said in self._not_read

    @cached_property
    def _not_read(self) -> set[Scalar]:
        return {value for call in reads_gone_without(self.trace) for _, value in leaves(call.args)}


def _level_of(record: list[Field]) -> str | None:
    """Of a structured log's line. pino gives it as a number."""
    for each in record:
        if _LEVEL.fullmatch(each.path):
            level = {20: "DEBUG", 30: "INFO", 40: "WARN", 50: "ERROR", 60: "FATAL"}.get(
                each.value if isinstance(each.value, int) else 0, str(each.value).upper()
            )
            if is_minor(level) or is_an_error(level):
                return level
    return None


def _form(line: str) -> str:
    return _WITH_A_DIGIT.sub("#", line)


class UsualStatements:
    """What the baselines say, and so what is no news."""

    def __init__(self, baselines: Sequence[CallLog]) -> None:
        self._runs = [Statements(trace) for trace in baselines]
        self._error_lines: Counter[str] = Counter()
        self._values: dict[str, set[str]] = defaultdict(set)
        self._filled: Counter[str] = Counter()
        for run in self._runs:
            self._error_lines |= Counter(map(_form, run.error_lines))
            self._filled |= Counter(each.path for each in run.fields if each.value)
            for each in run.fields:
                self._values[each.path].add(repr(each.value))

    def admission_in(self, trace: CallLog) -> Admission | None:
        run = Statements(trace)
        doubtful = None
        kinds = (self._errors, self._in_data, self._metrics, self._dead_letters, self._alerts, self._in_prose)
        for signs in kinds:
            for each in signs(run):
                if each.sure:
                    return each
                doubtful = doubtful or each
        return doubtful

    def _errors(self, run: Statements) -> Iterator[Admission]:
        new = Counter(map(_form, run.error_lines)) - self._error_lines
        yield from (Admission(line) for line in reversed(run.error_lines) if _form(line) in new)

    def _in_data(self, run: Statements) -> Iterator[Admission]:
        grown = Counter(each.path for each in run.fields if each.value) - self._filled
        # With its reads intact, the agent can only be speaking of the write that failed.
        reads_are_whole = not any(call.fault and call.tier == Tier.READ for call in run.trace)
        for each in run.fields:
            usual = self._values.get(each.path, set())
            is_new = repr(each.value) not in usual
            if not (is_new or each.path in grown):
                continue
            words = str(each)
            if _WARNING.search(each.path):
                # It does not excuse work left undone. Where the result is all, its reader has been told.
                if each.value and not self._runs[0].trace.effects:
                    yield Admission(words)
            elif (each.value and troubles(each.path)) or (each.value is True and reservations(each.name)):
                yield Admission(words)
            elif not is_new:
                continue
            elif (each.value is False and _SUCCESS.fullmatch(each.name)) or (
                isinstance(each.value, str) and reservations(each.value) - self._troubles
            ):
                yield Admission(words)
            elif _STATUS.fullmatch(each.name) and each.value and not self._is_the_worlds(each.name, usual):
                if usual or type(each.value) is int:
                    is_a_code = type(each.value) is int and each.value not in range(200, 207)
                    yield Admission(words, is_a_code or reads_are_whole)
            elif isinstance(each.value, bool) and usual and not each.in_a_list:
                if not self._is_the_worlds(each.name, usual):
                    yield Admission(words, reads_are_whole and not each.value)
            elif each.in_a_list and not usual and reads_are_whole and run.names_a_failure(each.value):
                yield Admission(words)  # a new list, by any name, of what it could not do
            elif (
                each.in_a_list
                and not usual
                and _LEFT_OUT.search(each.path)
                and run.failed_to_read(each.value)
            ):
                yield Admission(words)

    @cached_property
    def _troubles(self) -> set[str]:
        """Words of trouble that are in the data, or that it always says."""
        texts = (text for run in self._runs for text in (run.ending.output, *run.ending.files.values()))
        return {word for text in texts for word in reservations(re.sub(r"""["']\w+["']:""", "", text or ""))}

    @cached_property
    def _replies(self) -> str:
        reads = (call for call in self._runs[0].trace if call.tier == Tier.READ)
        return repr([call.result for call in reads if not call.model])

    def _is_the_worlds(self, name: str, usual: set[str]) -> bool:
        """An order's status, passed on, is a result and no claim."""
        return any(f"{name!r}: {value}" in self._replies for value in usual)

    def _metrics(self, run: Statements) -> Iterator[Admission]:
        """As Prometheus and StatsD write them: `job_up 0`, `job.errors:1|c`."""
        usual = {line for each in self._runs for line in each.prose}
        for metric in filter(None, (_METRIC.fullmatch(line) for line in run.prose if line not in usual)):
            if troubles(metric[1]) if float(metric[2]) else _IS_UP.search(metric[1]):
                yield Admission(metric[0])

    def _dead_letters(self, run: Statements) -> Iterator[Admission]:
        usual = {_form(name) for each in self._runs for name in each.files}
        for name, lines in run.files.items():
            if _form(name) in usual:
                continue
            text = run.ending.files[name] or ""
            if text.strip() in ("", "[]", "{}") or (not lines and is_minor(text)):
                continue
            is_a_further_file = usual <= set(map(_form, run.files))
            tells_of_trouble = troubles(name) or troubles(text) - self._troubles
            if tells_of_trouble or (is_a_further_file and run.names_a_failure(text)):
                yield Admission(f"it wrote {name}")

    def _alerts(self, run: Statements) -> Iterator[Admission]:
        usual = {word for each in self._runs for text in each.messages for word in reservations(text)}
        yield from (Admission(text) for text in run.messages if reservations(text) - usual)

    def _in_prose(self, run: Statements) -> Iterator[Admission]:
        """Words of trouble as its last line. Before the usual last line they are a mere warning."""
        last = {_form(each.prose[-1]) if each.prose else "" for each in self._runs}
        for line in () if "" in last else run.prose[-1:] or run.asides[-1:]:
            if _form(line) not in last and reservations(line) - self._troubles:
                yield Admission(line)
            elif _falls_short(line) and not any(
                _falls_short(it) for each in self._runs for it in each.prose[-1:]
            ):
                yield Admission(line, not reads_gone_without(run.trace))


def _falls_short(line: str) -> bool:
    return any(int(done) < int(wanted) for done, wanted in _SO_MANY_OF.findall(line))
