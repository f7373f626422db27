"""A scripted agent for the `command` driver. It knows the sample's one bug, and nothing else."""

import json
import subprocess
import sys
from pathlib import Path

PLAN = {
    "title": "Add up the units of a duration",
    "kind": "fix",
    "summary": "The loop overwrites the total with each unit, so only the last one counts. Add to it instead.",
    "criteria": [],
    "steps": ["Add each unit to the total in seconds()"],
    "paths": ["durations.py", "CHANGELOG.md"],
    "checks": ["Call seconds() with one unit and with several"],
    "risks": ["Callers that relied on the short result will wait longer"],
    "questions": [],
}
SUMMARY = "`seconds()` now adds up every unit of a duration, where it kept only the last."


def implement(request):
    source = Path("durations.py")
    source.write_text(source.read_text().replace("total = int(", "total += int("))
    return {"summary": SUMMARY, "replies": []}


def repair(request):
    Path("CHANGELOG.md").write_text("# Unreleased\n\n- Durations with several units are added up.\n")
    return {"summary": f"{SUMMARY} The changelog says so.", "replies": []}


def judge(request):
    probe = "from durations import seconds; print(seconds('1h30m'), seconds('90s'))"
    seen = subprocess.run([sys.executable, "-BS", "-c", probe], capture_output=True, text=True).stdout.split()
    verdict = "met" if seen == ["5400", "90"] or request["step"] == "review_plan" else "unmet"
    evidence = {"evidence": f"1h30m and 90s give {' and '.join(seen)}.", "path": "durations.py", "line": 14}
    criteria = [{"id": each["id"], "verdict": verdict, **evidence} for each in request["criteria"]]
    return {"findings": [], "criteria": criteria}


request = json.load(sys.stdin)
steps = {"plan": lambda request: PLAN, "implement": implement, "repair": repair}
print(json.dumps(steps.get(request["step"], judge)(request)))
