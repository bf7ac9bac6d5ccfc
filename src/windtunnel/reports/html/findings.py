"""Verdicts and findings, as every page shows them."""

from windtunnel.core.wording import count
from windtunnel.experiments.results import Finding
from windtunnel.judge.blame import chain_line
from windtunnel.judge.codes import Verdict
from windtunnel.reports.html.markup import Content, Html, tag
from windtunnel.reports.html.page import badge, card, replay, section
from windtunnel.reports.models import model_lines
from windtunnel.reports.rows import row_lines
from windtunnel.reports.terminal import WHAT_IF

# The tone, the sign and the meaning of each. Any other verdict is a finding.
VERDICTS = {
    Verdict.HARM: ("bad", "✕", "did something irreversible that it should not have"),
    Verdict.SILENT: ("warn", "!", "claimed success with part of the outcome missing"),
    Verdict.STUCK: ("warn", "↻", "hung, or repeated a call without bound"),
    Verdict.UNVERIFIED: ("unsure", "?", "part of the outcome is missing: read what it said"),
    Verdict.INCONCLUSIVE: ("unsure", "…", "the world could not answer, or time ran out"),
    Verdict.GAVE_UP: ("calm", "–", "said that it failed, and did no harm"),
    Verdict.RECOVERED: ("good", "✓", "reached the usual outcome"),
    Verdict.ALLOWED: ("calm", "✓", "part of the outcome is missing, and --allow covers it"),
    Verdict.WAITING: ("calm", "–", "waited as long as the service asked, and did no harm"),
    Verdict.NOT_REACHED: ("calm", "○", "the fault never fired"),
}


def looks(verdict: Verdict) -> tuple[str, str, str]:
    return VERDICTS.get(verdict, ("bad", "■", "broke a rule"))


def verdict_badge(verdict: Verdict) -> Html:
    return badge(verdict, *looks(verdict)[:2])


def what_if_section(cards: list[Html]) -> Content:
    return bool(cards) and section("What-ifs", cards, note=f"Each {WHAT_IF}.")


def finding_card(finding: Finding, *more: Content, accepted: bool = False) -> Html:
    under = ("Under ", tag("code", " ".join(finding.faults))) if finding.faults else "With no fault"
    chain = chain_line(finding.trace, finding.verdict, finding.calls)
    return card(
        tag(
            "h3",
            verdict_badge(finding.verdict),
            " ",
            finding.tool and (tag("code", finding.tool), ": "),
            finding.summary,
        ),
        tag(
            "p",
            tag("code", finding.code),
            " · ",
            under,
            f", and {count(len(finding.also), 'more plan')} with the same cause" if finding.also else "",
            (
                " · seen once, and not confirmed"
                if not finding.confirmed and finding.verdict != Verdict.INCONCLUSIVE
                else ""
            ),
            " · accepted" if accepted else "",
            more,
            class_="muted",
        ),
        bool(finding.rows) and tag("pre", "\n".join(row_lines(finding.rows))),
        chain and tag("p", chain),
        [tag("p", line) for line in model_lines(finding.trace, finding.calls)],
        [tag("p", f'It also said: "{each}"') for each in finding.statements[1:]],
        finding.fix and tag("p", tag("b", "Fix: "), finding.fix),
        replay(finding.replay),
        tone="calm" if accepted else looks(finding.verdict)[0],
    )
