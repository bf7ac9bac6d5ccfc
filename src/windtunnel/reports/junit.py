"""Results as JUnit XML, which CI servers show as tests. A report fails exactly when its command does."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from windtunnel.core.wording import printable
from windtunnel.experiments.results import Finding, HuntResult, RunResult
from windtunnel.experiments.tally import TrialsResult
from windtunnel.experiments.task_hunts import TaskHunts
from windtunnel.judge.codes import Verdict
from windtunnel.reports.terminal import finding_lines, plain, run_report
from windtunnel.reports.trials import cause_lines, cause_title, trials_headline, trials_report

Status = Literal["failure", "error", "skipped"] | None

_HARMLESS = (Verdict.GAVE_UP, Verdict.WAITING, Verdict.NOT_REACHED)
_NOT_XML = re.compile("[\ufffe\uffff]")  # beyond what `printable` takes out


@dataclass(frozen=True)
class _Case:
    group: str
    name: str
    status: Status = None
    kind: str = ""
    message: str = ""
    detail: str = ""


def hunt_junit(result: HuntResult) -> bytes:
    return _document(_suite("windtunnel hunt", _hunt_cases(result), result.seconds, result.outcome))


def tasks_junit(hunts: TaskHunts) -> bytes:
    """A suite for each task. Its name is in each case's too, since some servers go by that alone."""
    suites = []
    for name, result in hunts.results.items():
        cases = [replace(case, group=f"{name}.{case.group}") for case in _hunt_cases(result)]
        suites.append(_suite(f"windtunnel hunt {name}", cases, result.seconds, result.outcome))
    return _document(*suites)


def _hunt_cases(result: HuntResult) -> list[_Case]:
    """A case for each finding and each gap, and one for each other plan that was tried."""
    open_gaps = [each for each in result.unjudged if not result.allows(each.gap)]
    listed = list(
        dict.fromkeys(
            [*result.findings, *result.what_if, *result.inconclusive, *result.accepted, *result.unverified]
        )
    )
    cases = []
    for each in listed:
        if each in open_gaps:
            case = _finding_case(each, "error")
            cases.append(replace(case, message=f"{each.verdict}: {each.gap.message}"))
        else:
            why = "accepted: " if each in result.accepted else "what-if: " if each.what_if else ""
            cases.append(_finding_case(each, "failure" if each in result.findings else "skipped", why))
    for gap in result.unseen:
        name = f"{gap.code} {gap.about}".strip()
        cases.append(_Case("gaps", name, "skipped" if result.allows(gap) else "error", gap.code, gap.message))
    if result.stopped:
        status: Status = "failure" if result.baseline_failed else "error"
        cases.append(_Case("baseline", "without faults", status, "stopped", result.stopped))
    elif result.baselines and all(each.faults for each in (*result.findings, *result.accepted)):
        cases.append(_Case("baseline", "without faults"))
    if result.interrupted:
        cases.append(_Case("hunt", "finished", "error", "interrupted", "the hunt was interrupted"))
    covered = {(it.trace.tool, tuple(plan)) for it in listed for plan in (it.faults, *it.also)}
    for (tool, specs), attempt in {
        (each.trace.tool, tuple(each.specs)): each for each in result.attempts
    }.items():
        verdict = attempt.judgement.verdict
        if (tool, specs) not in covered and (verdict.is_success or verdict in _HARMLESS):
            skipped: Status = "skipped" if verdict == Verdict.NOT_REACHED else None
            group, name = _within(tool, attempt.faults[-1].operation), " ".join(specs)
            cases.append(_Case(group, name, skipped, verdict, "the fault never fired", verdict))
    return cases


def _within(tool: str, group: str) -> str:
    return f"{tool}.{group}" if tool else group


def _finding_case(finding: Finding, status: Status, prefix: str = "") -> _Case:
    shown = finding.trace[finding.calls[0] - 1].operation if finding.calls else ""
    group = _within(finding.trace.tool, finding.operation or "baseline")
    name = " ".join(finding.faults) or f"{finding.code} {shown}".strip()
    message = f"{prefix}{finding.verdict}: {finding.summary}"
    detail = "\n".join(finding_lines(finding, plain))
    return _Case(group, name, status, finding.code, message, detail)


def run_junit(result: RunResult) -> bytes:
    trace = result.trace
    status: Status = None if not result.exit_status else "failure" if result.exit_status == 1 else "error"
    reasons = [each.summary for each in result.findings] + [each.message for each in result.problems]
    message = next(iter(reasons), "the run did not succeed")
    name = " ".join(trace.header.faults) or "without faults"
    return _document(
        _suite("windtunnel run", [_Case("run", name, status, "run", message, run_report(result))], 0)
    )


def trials_junit(result: TrialsResult) -> bytes:
    """A case for the rate, and one for each cause. Under --min-pass only the rate can fail."""
    statuses: dict[str, Status] = {"pass": None, "fail": "failure", "inconclusive": "error"}
    headline, report = trials_headline(result), trials_report(result)
    cases = [_Case("trials", "pass rate", statuses[result.verdict], result.verdict, headline, report)]
    for cause in (*result.causes, *(result.what_if if result.strict else ())):
        failure = cause.failure
        status: Status = "error" if failure.verdict == Verdict.INCONCLUSIVE else "failure"
        status = status if result.standard.min_pass is None else "skipped"
        name, detail = f"{failure.code}, seed {cause.seed}", "\n".join(cause_lines(cause, result))
        cases.append(
            _Case(failure.operation or "trials", name, status, failure.code, cause_title(cause), detail)
        )
    for cause in () if result.strict else result.what_if:
        name, message = f"{cause.failure.code}, seed {cause.seed}", f"what-if: {cause_title(cause)}"
        detail = "\n".join(cause_lines(cause, result))
        cases.append(_Case(cause.failure.operation, name, "skipped", cause.failure.code, message, detail))
    return _document(_suite("windtunnel trials", cases, result.seconds))


def _suite(name: str, cases: Iterable[_Case], seconds: float, outcome: str = "") -> Element:
    def text(words: str) -> str:
        return _NOT_XML.sub("?", printable(words))

    suite = Element("testsuite", name=name, time=f"{seconds:.3f}")
    if outcome:
        SubElement(SubElement(suite, "properties"), "property", name="outcome", value=outcome.upper())
    for case in cases:
        element = SubElement(
            suite, "testcase", classname=f"windtunnel.{text(case.group)}", name=text(case.name)
        )
        if case.status:
            ending = SubElement(element, case.status, type=text(case.kind), message=text(case.message))
            ending.text = text(case.detail)
        elif case.detail:
            SubElement(element, "system-out").text = text(case.detail)
    suite.set("tests", str(len(suite.findall("testcase"))))
    for attribute, status in (("failures", "failure"), ("errors", "error"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{status}"))))
    return suite


def _document(*suites: Element) -> bytes:
    root = Element("testsuites")
    root.extend(suites)
    indent(root)
    return b'<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode").encode() + b"\n"
