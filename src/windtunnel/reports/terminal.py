"""Results for a terminal: short, the worst first, and whole without colour."""

from collections.abc import Callable, Iterable, Sequence

from windtunnel.core.delivery import how_it_answered
from windtunnel.core.json_text import json_text
from windtunnel.core.stderr import last_error
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import call_table, count, describe_effects, excerpt, last_words, printable
from windtunnel.experiments.results import Finding, Gap, HuntResult, RunResult
from windtunnel.judge.blame import chain_line
from windtunnel.judge.codes import Verdict
from windtunnel.judge.criteria import Criteria
from windtunnel.judge.trace import Trace
from windtunnel.judge.verdict import judge
from windtunnel.reports.models import cost_lines, model_lines, tool_call_lines
from windtunnel.reports.rows import row_lines, sqlite_lines

Paint = Callable[[str, str], str]  # text and the name of a colour

GAPS_SHOWN = 12
IN_FULL = 4  # findings shown with their calls; the rest get two lines each
WHAT_IF = (
    "rests on something that the vendor promises not to do, or that no agent could avoid, "
    "or on work that is seldom left pending, and fails only with --strict"
)
_COLOURS = {"harm": "red", "escape": "red", "recovered": "green", "clean": "green", "failed": "red"}


def plain(text: str, colour: str) -> str:
    return text


def label(word: str, paint: Paint) -> str:
    return paint(word.upper(), _COLOURS.get(word, "yellow"))


def safe(lines: Iterable[str]) -> list[str]:
    return [*map(printable, lines)]


def indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]


def how_it_ended(trace: CallLog, *, quote: bool = True) -> str:
    ending = trace.ending
    if ending is None:
        return "the trace ends here, before the run did"
    how = (
        "was ended"
        if ending.exit_status is None
        else how_it_answered(trace) or f"exited {ending.exit_status}"
    )
    said = (last_error(ending.errors) if ending.exit_status else "") or last_words(ending.output)
    who = "the agent"
    if trace.tool and ending.exit_status is not None:
        who, how = "the tool", "failed" if ending.exit_status else "returned"
        said = last_error(ending.errors) or excerpt(ending.output[:2000].replace(',"', ', "'), 100)
    return f'{who} {how}: "{said}"' if said and quote else f"{who} {how}"


def tool_call(trace: CallLog) -> list[str]:
    use = trace.header.tool
    return [f"{use.name} {excerpt(json_text(use.arguments), 160)}"] if use else []


def tool_lines(result: HuntResult) -> list[str]:
    width = max(len(each.name) for each in result.tools)
    lines = []
    for each in result.tools:
        what = excerpt(", ".join(each.operations), 100) or "calls nothing"
        after = f" (after {', '.join(each.after)})" if each.after else ""
        lines.append(f"{each.name:{width}}  {what + after if each.works else 'could not be made to work'}")
    return lines


def finding_lines(finding: Finding, paint: Paint, *, calls: bool = True, replay: bool = True) -> list[str]:
    trace = finding.trace
    body = (
        [*tool_call(trace), *call_table(trace, finding.calls, most=10), how_it_ended(trace)] if calls else []
    )
    if (calls or not replay) and trace.ending and trace.ending.check and finding.code != "check-failed":
        body.append(f"the check failed too: {excerpt(trace.ending.check, 200)}")
    body += row_lines(finding.rows) if calls or finding.verdict == Verdict.UNVERIFIED or not replay else []
    if chain := chain_line(trace, finding.verdict, finding.calls):
        body.append(chain)
    if calls or not replay or finding.verdict == Verdict.UNVERIFIED:
        body += model_lines(trace, finding.calls)
    if finding.also:
        kinds = dict.fromkeys(spec.partition("@")[0] for plan in finding.also for spec in plan)
        body.append(f"Same cause: {count(len(finding.also), 'more plan')} ({excerpt(', '.join(kinds), 90)})")
    body += [f'It also said: "{each}"' for each in finding.statements[1:]]
    if not finding.confirmed and finding.verdict != Verdict.INCONCLUSIVE:
        body.append("Seen once, and not confirmed by a second run.")
    if finding.fix and (calls or not replay):
        body.append(f"Fix: {finding.fix}")
    if replay:
        body.append(f"Replay: {finding.replay}")
    code = "" if finding.code == finding.verdict else f"{finding.code}  "
    unprovoked = " (with no fault)" if replay and not finding.faults else ""
    code += f"{finding.tool}: " if finding.tool else ""
    headline = safe([f"{code}{finding.summary}{unprovoked}"])[0]
    return [f"{label(finding.verdict, paint)}  {headline}", *indented(safe(body))]


def found_line(finding: Finding, paint: Paint) -> str:
    """While the hunt goes on. Its report has the rest."""
    under = f"under {' '.join(finding.faults)}" if finding.faults else "with no fault"
    under = f"in {finding.tool} {under}" if finding.tool else under
    summary = finding.summary.partition("\n")[0]
    return f"Found: {label(finding.verdict, paint)} {printable(f'{finding.code}, {under}: {summary}')}"


def notes(word: str, texts: Sequence[str], paint: Paint) -> list[str]:
    return [f"{label(word, paint)}  {text}" for text in safe(texts)]


def baseline_report(result: HuntResult, paint: Paint = plain) -> str:
    if result.tools:
        working = sum(each.works for each in result.tools)
        title = f"Without faults: {working} of {count(len(result.tools), 'tool')} work"
        return "\n".join(
            [title, *indented(safe(tool_lines(result))), *notes("warning", result.warnings, paint)]
        )
    trace = result.baselines[-1 if result.baseline_failed else 0]
    table = safe([*call_table(trace), *sqlite_lines(trace), how_it_ended(trace)])
    lines = [f"Without faults: {count(len(trace), 'call')}", *indented(table)]
    return "\n".join([*lines, *notes("warning", result.warnings, paint)])


def what_if_lines(findings: Sequence[Finding], paint: Paint, *, replay: bool = True) -> list[str]:
    lines = notes("what-if", [f"What follows {WHAT_IF}."] if findings else [], paint)
    for each in findings:
        fix = safe([f"  Fix: {each.fix}"] if each.fix and replay else [])
        lines += indented([*finding_lines(each, paint, calls=False, replay=replay), *fix])
    return lines


def gap_lines(gaps: Sequence[Gap], paint: Paint) -> list[str]:
    lines = notes("gap", [f"{each.code}  {each.message}" for each in gaps[:GAPS_SHOWN]], paint)
    more = len(gaps) - GAPS_SHOWN
    return [*lines, f"... and {count(more, 'more gap')}, which --json lists."] if more > 0 else lines


def hunt_report(
    result: HuntResult, paint: Paint = plain, *, baseline: bool = True, remarks: Sequence[str] = ()
) -> str:
    """Its last line is the outcome. `remarks` go just before that."""
    if not result.baselines:
        return notes(
            result.outcome, [result.stopped or "Interrupted before the first run had ended."], paint
        )[0]
    blocks = [[baseline_report(result, paint)]] if baseline else []
    for index, finding in enumerate(each for each in result.findings if not each.what_if):
        blocks.append(finding_lines(finding, paint, calls=index < IN_FULL and not result.stopped))
    blocks.append(what_if_lines(result.what_if, paint))
    blocks.append(
        notes(
            "accepted",
            [
                f"{each.code}  {each.tool + ': ' if each.tool else ''}{each.summary}"
                for each in result.accepted
            ],
            paint,
        )
    )
    for listed in (result.unverified, result.inconclusive):
        blocks += [finding_lines(each, paint, calls=False) for each in listed[:IN_FULL]]
        if len(listed) > IN_FULL:
            blocks.append([f"... and {len(listed) - IN_FULL} more {listed[0].verdict}, which --json lists."])
    blocks.append(gap_lines(result.gaps, paint))
    blocks.append([*safe([*_asides(result), *remarks]), *_last_lines(result, paint)])
    return "\n\n".join("\n".join(block) for block in blocks if block)


def hunt_headline(result: HuntResult) -> str:
    verdicts = sorted(result.verdicts.items(), key=lambda each: each[0].severity)
    tally = ", ".join(f"{number} {verdict}" for verdict, number in verdicts)
    runs = f"{count(result.runs, 'run')} under faults, {result.seconds:.0f} s"
    return f"{what_was_found(result)} in {runs}" + (f": {tally}" if tally else "")


def what_was_found(result: HuntResult) -> str:
    noun = "new finding" if result.accepted else "finding"
    found = count(len(result.findings), noun) if result.findings else f"no {noun}s"
    beside = [(len(result.gaps), "gap"), (0 if result.strict else len(result.what_if), "what-if")]
    more = " and ".join(count(number, word) for number, word in beside if number)
    return f"{found}, with {more}," if more else found


def _last_lines(result: HuntResult, paint: Paint) -> list[str]:
    if not result.stopped:
        return notes(result.outcome, [hunt_headline(result)], paint)
    stopped = notes("stopped", [result.stopped], paint)
    if result.outcome == "stopped":
        return stopped
    return [*stopped, *notes(result.outcome, ["the hunt stopped at its baseline"], paint)]


def _asides(result: HuntResult) -> list[str]:
    if result.stopped:
        return []
    lines = []
    committed = [each for each in result.attempts if each.judgement.committed]
    if committed and not any(finding.verdict == Verdict.GAVE_UP for finding in result.findings):
        example = committed[0]
        what = f"the {describe_effects(example.judgement.committed)}"
        lines.append(f"In {count(len(committed), 'run')} it gave up, though it had committed an effect,")
        lines.append(f"  such as {what} under {' '.join(example.specs)}.")
    lines += cost_lines([*result.baselines, *(each.trace for each in result.attempts)])
    if allowed := dict.fromkeys(each.allowance or "" for each in result.allowed_gaps):
        lines.append(f"Allowed gaps: {', '.join(allowed)}.")
    told = {each.code for each in result.gaps}
    if untried := [each.text for each in result.untried if each.code not in told]:
        lines.append(f"Not tried: {'; '.join(untried)}.")
    return lines


def run_report(result: RunResult, paint: Paint = plain) -> str:
    trace = result.trace
    marked = [number for finding in (*result.findings, *result.what_if) for number in finding.calls]
    table = safe(
        [
            *tool_call(trace),
            *call_table(trace, marked, most=20),
            *sqlite_lines(trace),
            how_it_ended(trace, quote=False),
        ]
    )
    lines = [f"windtunnel: {count(len(trace), 'call')}", *indented([*table, *cost_lines([trace])])]
    for finding in (each for each in result.findings if not each.what_if):
        lines += finding_lines(finding, paint, calls=False, replay=False)
    lines += what_if_lines(result.what_if, paint, replay=False)
    lines += notes("failed", [f"{each.code}  {each.message}" for each in result.problems], paint)
    if (judgement := result.compared) and not (result.findings or result.what_if):
        lines += notes(judgement.verdict, [judgement.summary or "the usual outcome"], paint)
    return "\n".join([*lines, *notes("warning", result.warnings, paint)])


def trace_report(trace: Trace, paint: Paint = plain) -> str:
    header, judgement = trace.header, judge(trace, (), Criteria())
    seed = [] if header.seed is None else [f"seed {header.seed}"]
    facts = ", ".join([count(len(trace), "call"), *seed, *header.faults])
    lines = [" ".join(header.command), facts] if header.command else [facts]
    marked = [number for finding in judgement.findings for number in finding.calls]
    lines = safe(
        [*lines, *indented([*call_table(trace, marked, None), *sqlite_lines(trace), how_it_ended(trace)])]
    )
    lines += safe([*tool_call_lines(trace), *cost_lines([trace])])
    for finding in judgement.findings:
        word = "what-if" if finding.unavoidable else finding.verdict
        lines += notes(word, [f"{finding.code}  {finding.summary}"], paint)
    for problem in trace.ending.problems if trace.ending else ():
        if problem.code != "escape":
            lines += notes(
                "failed" if problem.fatal else "warning", [f"{problem.code}  {problem.message}"], paint
            )
    return "\n".join(lines)
