"""Results for programs. Fields may be added; those here keep their names and meaning."""

import json
from pathlib import Path
from typing import Any

from windtunnel.core.files import write_file
from windtunnel.core.trace import CallLog
from windtunnel.core.wording import describe_call
from windtunnel.experiments.results import Finding, Gap, HuntResult, RunResult
from windtunnel.judge.blame import agents_of
from windtunnel.reports.models import cost_json, model_view
from windtunnel.reports.rows import rows_json

VERSION = 1


def hunt_json(result: HuntResult) -> dict[str, Any]:
    return {
        "version": VERSION,
        "exit_status": result.exit_status,
        "outcome": result.outcome,
        "runs": result.runs,
        "baseline_runs": len(result.baselines),
        "verdicts": {verdict.value: runs for verdict, runs in result.verdicts.items()},
        "findings": [finding_json(each) for each in result.findings],
        "gaps": [_gap_json(each) for each in result.gaps],
        "allowed_gaps": [_gap_json(each) for each in result.allowed_gaps],
        "what_if": [finding_json(each) for each in result.what_if],
        "accepted": [finding_json(each) for each in result.accepted],
        "unverified": [finding_json(each) for each in result.unverified],
        "inconclusive": [finding_json(each) for each in result.inconclusive],
        "attempts": [
            {
                **({"tool": each.trace.tool} if each.trace.tool else {}),
                "faults": each.specs,
                "verdict": each.judgement.verdict.value,
                "code": each.judgement.code or None,
            }
            for each in result.attempts
        ],
        "tools": [each._asdict() for each in result.tools],
        "warnings": result.warnings,
        "not_tried": result.not_tried,
        "model": cost_json([*result.baselines, *(each.trace for each in result.attempts)]),
        "stopped": result.stopped,
        "interrupted": result.interrupted,
        "seconds": round(result.seconds, 3),
    }


def run_json(result: RunResult) -> dict[str, Any]:
    ending = result.trace.ending
    return {
        "version": VERSION,
        "exit_status": result.exit_status,
        "agent_exit_status": ending and ending.exit_status,
        "calls": len(result.trace),
        "restarts": _restarts_json(result.trace),
        "deliveries": _deliveries_json(result.trace),
        "model": cost_json([result.trace]),
        "verdict": result.compared and result.compared.verdict.value,
        "findings": [finding_json(each) for each in result.findings],
        "what_if": [finding_json(each) for each in result.what_if],
        "problems": [{"code": each.code, "message": each.message} for each in result.problems],
        "warnings": result.warnings,
    }


def _restarts_json(trace: CallLog) -> list[dict[str, Any]]:
    return [
        {"after_call": each.after, "crashed": each.exit_status is None, "exit_status": each.exit_status}
        for each in trace.restarts
    ]


def _deliveries_json(trace: CallLog) -> list[dict[str, Any]]:
    return [
        {"call": call.number, "delivery": call.delivery, "status": call.status, "lane": call.lane or None}
        for call in trace
        if call.delivery
    ]


def _gap_json(gap: Gap) -> dict[str, Any]:
    return {"code": gap.code, "message": gap.message, "allow": gap.allowance}


def finding_json(finding: Finding) -> dict[str, Any]:
    agents = agents_of(finding.trace, finding.verdict, finding.calls)
    shown = [finding.trace[number - 1] for number in finding.calls[:20]]
    return {
        "verdict": finding.verdict.value,
        "code": finding.code,
        "tool": finding.tool,
        "faults": finding.faults,
        "summary": finding.summary,
        "replay": finding.replay,
        "fix": finding.fix or None,
        "confirmed": finding.confirmed,
        "also": finding.also,
        "model": model_view(finding.trace, finding.calls),
        "agents": agents and {"entered": agents[0], "surfaced": agents[1]},
        "restarts": _restarts_json(finding.trace),
        "deliveries": _deliveries_json(finding.trace),
        "rows": rows_json(finding.rows),
        "calls": [
            {"number": call.number, "operation": call.operation, "what": describe_call(call)}
            for call in shown
        ],
    }


def write_json(report: dict[str, Any], path: Path) -> None:
    write_file(path, json.dumps(report, indent=2) + "\n")
