"""Score the judge: python -m corpus [--why] [NAME...]. Exits 1 if a pair is lost."""

import argparse
import sys
from collections import defaultdict

from corpus.pair import all_pairs, files


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m corpus", description=__doc__)
    parser.add_argument("names", nargs="*", help="pairs, or files of corpus/pairs; by default all")
    parser.add_argument("--why", action="store_true", help="print the report of each side that is lost")
    options = parser.parse_args()
    known = {(each.name, each.agent.__module__.rpartition(".")[2]): each for each in all_pairs()}
    if unknown := set(options.names).difference(*known, files()):
        parser.error(f"corpus/pairs has no pair or file named {', '.join(sorted(unknown))}")
    pairs = [each for names, each in known.items() if not options.names or set(names) & set(options.names)]
    if not pairs:
        parser.error(f"there is no pair in {', '.join(options.names)} yet")

    names = defaultdict(list)
    searching = hunting = 0
    for each in pairs:
        scores = each.scores()
        if by_what_if := scores[0].word == "found" and bool(scores[0].what_ifs):
            names["what-if"].append(each.name)
        print(f"{each.name:48}{scores[0].word:8}{scores[1].word}{'  (a what-if)' * by_what_if}", flush=True)
        for score in scores:
            names[score.word].append(each.name)
            searching += score.other_runs - score.baselines
            hunting += score.runs + score.baselines
            if options.why and score.word not in ("found", "clean"):
                print(score.report)
    print(
        f"Of {len(pairs)} pairs: {len(names['found'])} bugs found ({len(names['what-if'])} as what-ifs), "
        f"{len(names['alarm'])} false alarms, {len(names['unjudged'])} correct agents short of exit 0."
    )
    print(
        f"Finding the fields that matter added {searching:,} runs to {hunting:,} ({searching / hunting:.0%})."
    )
    lost = set(names["missed"]) - {each.name for each in pairs if each.known_miss}
    return int(bool(lost or names["alarm"] or names["unjudged"]))


if __name__ == "__main__":
    sys.exit(main())
