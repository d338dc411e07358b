"""Every scan's verdict and quality measures, and the files of those that passed."""

import os
from typing import Any

from steode.cohort import SERIES_ROLES, map_paths
from steode.files import write_json
from steode.job import Job
from steode.records import State, first_matrices, read_state
from steode.scans import Scan
from steode.tables import write_records


def run(job: Job) -> None:
    scans, states, pairs, weight = {}, {}, {}, job.settings["weight"]
    for entry in job.params["cohort"]:
        scan, record = Scan(**entry["scan"]), entry["record"]
        scans[scan.stem], pairs[scan.stem] = scan, entry["pairs"]
        states[scan.stem] = read_state([record]) if record else State(reason=scan.fault)
    combined = {stem: scan.stem for scan in scans.values() for stem in scan.parts}

    rows, cohort, samples = [], [], []
    for stem, scan in scans.items():
        state, whole = states[stem], combined.get(stem)
        if whole and not state.reason and states[whole].reason:
            state = State(qc=state.qc, reason=states[whole].reason)
        row: dict[str, Any] = {
            "participant_id": scan.participant,
            "session": scan.session,
            "run": scan.run,
            "status": "excluded" if state.reason else "included",
            "reason": state.reason,
            "datatype": scan.datatype,
            "scan": scan.name,
            "origin": scan.origin,
            **state.qc,
        }
        extra: dict[str, Any] = {"stem": stem, "stages": scan.stages}
        if scan.datatype == "func" and not state.reason:
            roles = state.files.keys() & set(SERIES_ROLES)
            extra |= {role: str(state.files[role]) for role in sorted(roles)}
            groups = ([states[other] for other in group] for group in pairs[stem])
            extra["structural"] = list(map(str, first_matrices(groups, weight)))
            row["structural_matrices"] = len(extra["structural"])
            row |= {"combined_into": scans[whole].name} if whole else {}
            samples += [] if whole else [row | extra]
        # A manifest has one row a scan, so its matrix gets a row only if it was refused.
        if not scan.parts and (
            scan.origin != "manifest" or scan.datatype == "func" or state.reason
        ):
            rows.append(row)
            cohort.append(row | extra)
    write_records(job.new("scans"), rows)
    matrices = [
        [scan.participant, str(states[stem].files[weight])]
        for stem, scan in scans.items()
        if scan.datatype == "dwi" and not states[stem].reason
    ]
    versions = {
        k: v for own in states.values() for k, v in own.metadata.get("Versions", {}).items()
    }
    content = {"Scans": cohort, "Samples": samples, "Matrices": matrices, "Versions": versions}
    root = job.params["output_dir"]
    write_json(job.new("screened"), map_paths(content, lambda path: os.path.relpath(path, root)))
