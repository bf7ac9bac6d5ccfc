"""A hunt as a page: its findings, and a grid of operations by faults that opens each run."""

from collections import Counter, defaultdict
from typing import NamedTuple

from windtunnel.core.wording import count, describe_effects
from windtunnel.experiments.results import Attempt, Finding, HuntResult
from windtunnel.faults.catalogue import CATALOGUE
from windtunnel.faults.spec import Fault, struck_by
from windtunnel.judge.blame import chain_line
from windtunnel.judge.codes import Verdict
from windtunnel.judge.trace import Trace
from windtunnel.reports.html.calls import alone, beside
from windtunnel.reports.html.findings import VERDICTS, finding_card, looks, what_if_section
from windtunnel.reports.html.markup import Content, Html, tag
from windtunnel.reports.html.page import badge, breakable, headline, notes, page, section, warnings
from windtunnel.reports.models import cost_lines, model_lines
from windtunnel.reports.terminal import tool_lines, what_was_found

Place = tuple[str, str]  # a row (an operation, after its tool if it has one), and a kind of fault

COMMITTED_SHOWN = 5
_ASIDES = {
    "accepted": "a known finding, which does not fail the hunt",
    "what-if": "rests on something that the vendor promises not to do",
    "committed": "said that it failed, though it had done something irreversible",
}


def hunt_page(result: HuntResult, subject: str = "") -> str:
    return page(*hunt_body(result), subject=subject)


def hunt_body(result: HuntResult, prefix: str = "") -> tuple[str, Content]:
    """Its title and its content, whose ids begin with `prefix`."""
    if not result.baselines:
        title = "Stopped" if result.stopped else "Interrupted"
        return title, headline(outcome_badge(result), "No run had ended", result.stopped)
    return _Page(result, prefix).render()


def outcome_badge(result: HuntResult) -> Html:
    return badge(result.outcome, {"clean": "good", "incomplete": "unsure"}.get(result.outcome, "bad"))


class _Status(NamedTuple):
    """What came of a run."""

    verdict: Verdict
    is_new: bool  # a finding, and not an accepted one
    aside: str  # a key of _ASIDES, or nothing

    @property
    def words(self) -> str:
        return f"{self.verdict}, {self.aside}" if self.aside else self.verdict

    @property
    def tone(self) -> str:
        tone = {"accepted": "calm accepted", "committed": "warn", "what-if": "unsure"}.get(
            self.aside, looks(self.verdict)[0]
        )
        return tone + (" new" if self.is_new else "")

    @property
    def rank(self) -> tuple[int, ...]:
        """Lower is worse. What is accepted never hides what is new."""
        order = [*VERDICTS, self.verdict].index(self.verdict)
        return not self.is_new, self.verdict.severity, order, not self.aside

    def badge(self) -> Html:
        return badge(self.words, self.tone, looks(self.verdict)[1])


def _shows(attempt: Attempt, finding: Finding) -> bool:
    """A finding names its smallest plan, so a run that shows it may have more faults."""
    return attempt.trace.tool == finding.trace.tool and any(
        (attempt.judgement.verdict, attempt.judgement.code) == (each.verdict, each.code)
        and struck_by(map(Fault.parse, each.shrunk_to or each.faults)) <= struck_by(attempt.faults)
        for each in (finding, *finding.others)
    )


def _key(trace: Trace, specs: list[str]) -> tuple[str, ...]:
    return trace.tool, *specs


def _row(trace: Trace, operation: str) -> str:
    return f"{trace.tool}: {operation}" if trace.tool else operation


def _status_of(attempt: Attempt, result: HuntResult) -> _Status:
    verdict = attempt.judgement.verdict
    new, known = (
        [each for each in listed if _shows(attempt, each)] for listed in (result.findings, result.accepted)
    )
    # One cause may have an accepted finding and a worse, new one.
    if known and (not new or any(attempt.specs in (each.faults, *each.also) for each in known)):
        return _Status(verdict, False, "accepted")
    if not new and any(_shows(attempt, each) for each in result.what_if):
        return _Status(verdict, False, "what-if")
    return _Status(
        verdict, bool(new) or verdict.is_finding(), "committed" if attempt.judgement.committed else ""
    )


class _Page:
    def __init__(self, result: HuntResult, prefix: str) -> None:
        self._result = result
        self._baseline = result.baselines[-1 if result.baseline_failed else 0]
        self._of_tool = {each.tool: each for each in reversed(result.baselines) if each.tool}
        self._statuses = {id(each): _status_of(each, result) for each in result.attempts}
        # A plan that was run again to confirm it is shown once, by its worst run.
        plans: dict[tuple[str, ...], Attempt] = {}
        for attempt in sorted(result.attempts, key=lambda each: self._status(each).rank):
            plans.setdefault(_key(attempt.trace, attempt.specs), attempt)
        self._ids = {specs: f"{prefix}run-{number}" for number, specs in enumerate(plans, 1)}
        listed = (
            *result.findings,
            *result.what_if,
            *result.accepted,
            *result.unverified,
            *result.inconclusive,
        )
        self._findings = {_key(each.trace, each.faults): each for each in listed}
        self._cells: dict[Place, list[Attempt]] = defaultdict(list)
        for _, attempt in sorted(plans.items(), key=lambda each: each[0] not in self._findings):
            self._cells[_row(attempt.trace, attempt.faults[-1].operation), attempt.faults[-1].name].append(
                attempt
            )
        for attempts in self._cells.values():
            attempts.sort(key=lambda each: self._status(each).rank)

    def _status(self, attempt: Attempt) -> _Status:
        return self._statuses[id(attempt)]

    def render(self) -> tuple[str, Content]:
        result = self._result
        noun = "new finding" if result.accepted else "finding"
        found = what_was_found(result).capitalize()
        title = (
            "The hunt stopped at its baseline"
            if result.stopped
            else f"{found} in {count(result.runs, 'run')}"
        )
        title += f", and {len(result.accepted):,} accepted" if result.accepted and not result.stopped else ""
        costs = cost_lines([*result.baselines, *(each.trace for each in result.attempts)])
        untried = [f"Not tried: {each}." for each in result.not_tried]
        allowed = [f"Allowed gap, {each.allowance}: {each.text}" for each in result.allowed_gaps]
        marked = {number for each in result.findings if not each.faults for number in each.calls}
        return title, (
            headline(outcome_badge(result), title, self._tally(), [(tag("br"), each) for each in costs]),
            result.stopped and warnings([result.stopped], "Why it stopped"),
            warnings(result.warnings),
            self._listed(f"{noun.capitalize()}s", [each for each in result.findings if not each.what_if]),
            warnings([f"{each.code}: {each.message}" for each in result.gaps], "Gaps"),
            what_if_section([self._card(each) for each in result.what_if]),
            self._grid(),
            notes([*allowed, *untried]),
            self._committed(),
            self._listed("For a person to read", result.unverified),
            self._listed("Inconclusive", result.inconclusive),
            self._listed("Accepted", result.accepted),
            section(
                "Without faults",
                tag("pre", "\n".join(tool_lines(result)))
                if result.tools
                else tag("div", alone(self._baseline, marked), class_="scrolls"),
            ),
            [self._dialog(place, attempts) for place, attempts in self._cells.items()],
        )

    def _tally(self) -> str:
        result = self._result
        statuses = sorted(map(self._status, result.attempts), key=lambda each: each.rank)
        runs = " · ".join(f"{n:,} {words}" for words, n in Counter(each.words for each in statuses).items())
        ended = "Interrupted after" if result.interrupted else "Took"
        return (f"Runs by verdict: {runs}. " if runs else "") + f"{ended} {result.seconds:.0f} s."

    def _committed(self) -> Content:
        alike: dict[str, list[Attempt]] = defaultdict(list)
        for attempt in self._result.attempts:
            if (status := self._status(attempt)).aside == "committed" and not status.is_new:
                alike[describe_effects(attempt.judgement.committed)].append(attempt)
        lines: list[Content] = [
            (
                f"In {count(len(runs), 'run')} it gave up, though it had committed the {what}.",
                self._opener(_key(runs[0].trace, runs[0].specs)),
            )
            for what, runs in list(alike.items())[:COMMITTED_SHOWN]
        ]
        if len(alike) > COMMITTED_SHOWN:
            lines.append(f"And {len(alike) - COMMITTED_SHOWN:,} more, in the grid.")
        note = "Not a finding, but whoever runs the task again may repeat the effect."
        return bool(lines) and section("Gave up after committing an effect", notes(lines), note=note)

    def _listed(self, title: str, findings: list[Finding]) -> Content:
        return section(title, [self._card(each) for each in findings]) if findings else None

    def _card(self, finding: Finding) -> Html:
        accepted = any(each is finding for each in self._result.accepted)
        return finding_card(finding, self._opener(_key(finding.trace, finding.faults)), accepted=accepted)

    def _opener(self, key: tuple[str, ...]) -> Content:
        run = self._ids.get(key)
        return run and tag("button", "Show the calls", type="button", data_opens=run, class_="aside")

    def _grid(self) -> Content:
        if not self._cells:
            return None
        faulted = dict.fromkeys(operation for operation, _ in self._cells)
        usual = [*self._of_tool.values()][::-1] or [self._baseline]
        rows_in_order = (_row(trace, call.operation) for trace in usual for call in trace)
        operations = dict.fromkeys([*(each for each in rows_in_order if each in faulted), *faulted])
        tried = {kind for _, kind in self._cells}
        kinds = [kind for kind in CATALOGUE if kind in tried]
        entry = next(
            (operation, kind)
            for operation in operations
            for kind in kinds
            if (operation, kind) in self._cells
        )
        head = tag(
            "tr",
            tag("th", "Operation", scope="col"),
            [tag("th", kind, scope="col", title=CATALOGUE[kind].summary) for kind in kinds],
        )
        rows = [
            tag(
                "tr",
                tag("th", tag("code", breakable(operation)), scope="row"),
                [self._cell((operation, kind), entry) for kind in kinds],
            )
            for operation in operations
        ]
        present = sorted((self._status(each[0]) for each in self._cells.values()), key=lambda each: each.rank)
        legend = [
            tag("li", each.badge(), " ", _ASIDES.get(each.aside) or looks(each.verdict)[2])
            for each in dict.fromkeys(present)
        ]
        if len(self._cells) < len(operations) * len(kinds):
            words = " not tried: the fault does not fit the call, or the hunt ended first"
            legend.append(tag("li", tag("b", "·"), words, class_="untried"))
        return section(
            "Operations by faults",
            tag("div", tag("table", tag("thead", head), tag("tbody", rows), class_="grid"), class_="scrolls"),
            tag("ul", legend, class_="legend"),
            note="A cell shows the worst of its runs. Open it to see the calls beside the baseline's.",
        )

    def _cell(self, place: Place, entry: Place) -> Html:
        if not (attempts := self._cells.get(place)):
            dot = tag("b", "·", aria_hidden="true")
            return tag("td", dot, tag("span", "not tried", class_="hidden"), class_="untried")
        status = self._status(attempts[0])
        name = f"{place[1]} on {place[0]}: {status.words}, {count(len(attempts), 'plan')}"
        button = tag(
            "button",
            tag("b", looks(status.verdict)[1]),
            [(" ", tag("small", word)) for word in (status.verdict, status.aside) if word],
            type="button",
            class_=status.tone,
            title=name,
            aria_label=name,
            aria_haspopup="dialog",
            tabindex=0 if place == entry else -1,
            data_opens=self._ids[_key(attempts[0].trace, attempts[0].specs)],
        )
        return tag("td", button, data_head=place[1])

    def _dialog(self, place: Place, attempts: list[Attempt]) -> Html:
        title = f"{place[1]} on {place[0]}"
        head = tag(
            "header",
            tag("div", tag("h2", breakable(title)), tag("p", CATALOGUE[place[1]].summary, class_="muted")),
            tag("button", "Close", type="button", data_close=True),
        )
        return tag("dialog", tag("div", head, map(self._run, attempts)), aria_label=title)

    def _run(self, attempt: Attempt) -> Html:
        judgement, trace = attempt.judgement, attempt.trace
        plan = " ".join(attempt.specs)
        chain = judgement.verdict != Verdict.RECOVERED and chain_line(
            trace, judgement.verdict, judgement.calls
        )
        return tag(
            "details",
            tag("summary", self._status(attempt).badge(), " ", tag("code", breakable(plan))),
            tag("p", judgement.summary or looks(judgement.verdict)[2]),
            chain and tag("p", chain),
            [tag("p", line) for line in model_lines(trace, judgement.calls)],
            beside(self._of_tool.get(trace.tool, self._baseline), trace, set(judgement.calls)),
            id=self._ids[_key(trace, attempt.specs)],
            class_="run",
        )
