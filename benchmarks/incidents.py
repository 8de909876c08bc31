"""With no rules file: is each trouble paged once, with its cause, and is an ordinary day left in peace?

python -m benchmarks.incidents [--seeds N] [RATE...]      RATE is hourly, busy or flood; default all
"""

import argparse
import gc
import statistics

from headwater_pipeline.compiled import use_compiled

if __name__ == "__main__":
    use_compiled()

from benchmarks.fleet import ORDINARY, TROUBLES, Fleet, Trouble
from headwater_pipeline.analysis import analyze
from headwater_schemas.durations import format_duration
from headwater_schemas.incident import Incident
from headwater_schemas.times import parse_time

HOUR, DAY = 3600, 86_400
FLEETS = {
    "hourly": Fleet(1 / HOUR, before=14 * DAY, lasts=7 * DAY, after=8 * DAY),
    "busy": Fleet(20 / 60, before=HOUR, lasts=1200, after=1200),
    "flood": Fleet(100, before=660, lasts=300, after=420, is_lean=True),
}


def mistake(incidents: list[Incident], trouble: Trouble, fleet: Fleet) -> str | None:
    told = [
        f"{each.severity} {each.cause.kind}:{each.cause.name} at {each.opened_at}: {each.text}" for each in incidents
    ]
    if len(incidents) != bool(trouble.causes):
        return f"{len(incidents)} incidents: {told}"
    for incident in incidents:
        is_right = f"{incident.cause.kind}:{incident.cause.name}" in trouble.causes and trouble.words in incident.text
        is_in_time = fleet.onset <= parse_time(incident.opened_at) < fleet.onset + fleet.lasts
        if not (is_right and is_in_time and incident.severity == trouble.severity):
            return told[0]
        if not incident.resolved_at or parse_time(incident.resolved_at) < fleet.onset + fleet.lasts:
            return f"resolved at {incident.resolved_at}: {told[0]}"
    return None


def measure(fleet: Fleet, seeds: range) -> None:
    right = healthy_runs = false = 0
    for name, trouble in (TROUBLES | ORDINARY).items():
        delays = []
        for seed in seeds:
            analysis = analyze(fleet.events(trouble, seed), now=fleet.end)
            if wrong := mistake(analysis.incidents, trouble, fleet):
                print(f"  WRONG {name}, seed {seed}: {wrong}")
            elif trouble.causes:
                delays.append(parse_time(analysis.incidents[0].opened_at) - fleet.onset)
            if not trouble.causes:
                healthy_runs, false = healthy_runs + analysis.totals["runs"], false + len(analysis.incidents)
        right += len(delays)
        if delays:
            median = format_duration(statistics.median(delays))
            print(f"  {name:26}{len(delays)} of {len(seeds)}, after a median of {median}", flush=True)
    print(f"  {right} of {len(TROUBLES) * len(seeds)} right; {false} incidents in {healthy_runs:,} ordinary runs")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("rates", nargs="*", metavar="RATE")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()
    gc.set_threshold(100_000, 50, 100)
    for rate in args.rates or FLEETS:
        print(rate)
        measure(FLEETS[rate], range(args.first_seed, args.first_seed + args.seeds))
