"""The plan of a run: its settings, scans, regions and labels."""

import json
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import TypeAdapter

from steode.atlases.catalogue import DEFAULT, Atlas
from steode.demo.design import PHENOTYPES, write_skeleton
from steode.discovery import phenotypes
from steode.discovery.atlas import choose_atlas
from steode.discovery.checks import check_forecast, check_settings
from steode.discovery.choice import choose_task, find_scans
from steode.discovery.dataset import Dataset
from steode.discovery.manifest import manifest_regions, manifest_scans
from steode.discovery.names import Selection, label, loosely, participant
from steode.discovery.request import Request
from steode.discovery.runs import combinations
from steode.discovery.study import Columns, Study, applied_study, make_study
from steode.discovery.trained import check_compatible, find_models
from steode.discovery.visits import Calendar
from steode.errors import InputError, Problems, suggest
from steode.paths import Paths
from steode.regions import Region
from steode.scans import Scan
from steode.settings import Settings, load_settings, overlay
from steode.tables import Table, read_table

DEMO_SETTINGS = {"tractography": {"seeds": 200_000}}
MAX_SCANS = 200_000
BATCH_PEOPLE = 128


@dataclass
class Plan:
    settings: Settings
    scans: dict[str, Scan] = field(default_factory=dict)
    atlas: Atlas = field(default_factory=lambda: Atlas("custom"))
    regions: list[Region] = field(default_factory=list)
    """Empty for a built-in atlas."""
    pairs: dict[str, list[list[str]]] = field(default_factory=dict)
    """The structural scans that may go with each functional one, as groups by preference."""
    batches: dict[str, list[str]] = field(default_factory=dict)
    """The scans of the people whose short stages run in one job."""
    diffusion: int = 0
    """The number of structural scans."""
    study: Study = field(default_factory=Study)
    trained: dict[str, dict[str, Any]] = field(default_factory=dict)
    """For each phenotype to apply, what its training run recorded."""
    simulated: list[str] = field(default_factory=list)
    """The files that the demo will make, if this is the demo."""

    @property
    def paths(self) -> Paths:
        return Paths(str(Path(self.settings.output_dir)), self.atlas.name)

    def dumps(self) -> str:
        return TypeAdapter(Plan).dump_json(self).decode()

    @staticmethod
    def loads(text: str) -> Plan:
        return TypeAdapter(Plan).validate_json(text)


def _datasets(settings: Settings, problems: Problems) -> list[Dataset]:
    datasets = []
    for name in filter(None, dict.fromkeys([settings.bids_dir, *settings.derivatives])):
        with problems.collect():
            dataset = Dataset(Path(name).absolute(), derivative=name != settings.bids_dir)
            raw = dataset.origin == "raw"
            if dataset.origin == "unknown" or (raw and name != settings.bids_dir):
                raise InputError(
                    f"{name}: holds no preprocessed scans, region series or matrices from "
                    "fMRIPrep, QSIPrep, XCP-D, giga_connectome or QSIRecon. Name their output "
                    "folder, or give raw data as `bids_dir`."
                )
            datasets.append(dataset)
    return datasets


def _from_manifest(plan: Plan, request: Request, problems: Problems) -> tuple[list[Scan], Table]:
    settings = plan.settings
    table = read_table(Path(settings.manifest or "").absolute(), "participant_id", "timeseries")
    table = table.renamed(*phenotypes.ID_COLUMNS).renamed("session", "session_id")
    scans = manifest_scans(table, request.left_out, problems)
    if wanted := {loosely(label(name, "ses")) for name in settings.sessions}:
        scans = [scan for scan in scans if loosely(scan.session) in wanted]
        request.matched |= {"sessions"} if scans else set()
    with problems.collect():
        if settings.atlas != DEFAULT:
            plan.atlas, plan.regions = choose_atlas(settings.atlas, [])
        else:
            regions = Path(settings.regions) if settings.regions else None
            plan.regions = manifest_regions(regions, [scan for scan in scans if not scan.fault])
    return scans, table


def _from_datasets(
    plan: Plan, request: Request, people: set[str], problems: Problems
) -> list[Scan]:
    plan.atlas, plan.regions = choose_atlas(plan.settings.atlas, request.datasets)
    request.atlas, scans = plan.atlas, list[Scan]()
    with problems.collect():
        request.task = choose_task(request)
    for person in sorted(people):
        request.excluded(person)  # a person without usable scans may be named too
        with problems.collect():
            scans += find_scans(request, person.removeprefix("sub-"), problems)
    return scans


def _find(plan: Plan, problems: Problems) -> tuple[set[str], list[Table], list[Path]]:
    """Fill in the scans and regions; return everyone with files, any manifest, and the folders."""
    settings, tables = plan.settings, []
    datasets = [] if settings.manifest else _datasets(settings, problems)
    request = Request(settings, datasets, Selection(settings.exclude))
    wanted = {participant(name) for name in settings.participants}
    if settings.manifest:
        scans, manifest = _from_manifest(plan, request, problems)
        named = filter(None, manifest.text("participant_id"))
        everyone, tables = {participant(name, str(manifest.path)) for name in named}, [manifest]
    else:
        everyone = {f"sub-{subject}" for dataset in datasets for subject in dataset.subjects}
        scans = _from_datasets(plan, request, everyone & (wanted or everyone), problems)
    plan.scans = {scan.stem: scan for scan in scans if not wanted or scan.participant in wanted}
    if everyone:
        for name in sorted(wanted - everyone):
            problems.add(f"setting 'participants': there is no {name}. {suggest(name, everyone)}")
        for name in sorted(request.excluded.unused if not wanted and not request.narrowed else ()):
            problems.add(f"setting 'exclude': '{name}' matches no scan. {suggest(name, everyone)}")
        for name in request.unmatched if not wanted else ():
            problems.add(f"setting '{name}' matches no file. Check its spelling, or remove it.")
    if len(plan.scans) > MAX_SCANS:
        problems.add(
            f"{len(plan.scans)} scans are over the limit of {MAX_SCANS}. Split the cohort."
        )
    if not plan.scans and not problems.messages:
        source = settings.manifest or settings.bids_dir or settings.derivatives[0]
        problems.add(f"{source}: no scans were found. Check that it follows the BIDS layout.")
    return everyone, tables, [dataset.root for dataset in datasets]


def _pair(plan: Plan, calendar: Calendar) -> None:
    structural = defaultdict(list)
    for scan in plan.scans.values():
        if scan.datatype == "dwi" and not scan.fault:
            structural[scan.participant].append(scan)
    for stem, scan in plan.scans.items():
        if scan.datatype == "func" and scan.participant in structural:
            plan.pairs[stem] = calendar.pairs(scan, structural[scan.participant])


def _batch(plan: Plan) -> None:
    """A person's batch follows from their name, so a newcomer moves nobody else."""
    people = len({scan.participant for scan in plan.scans.values()})
    size = 2 ** ((people - 1) // BATCH_PEOPLE).bit_length()
    for stem, scan in plan.scans.items():
        number = zlib.crc32(scan.participant.encode()) % size
        plan.batches.setdefault(f"{number + 1}of{size}", []).append(stem)


def _discover(settings: Settings, problems: Problems) -> Plan:
    plan = Plan(settings)
    with problems.collect():
        everyone, tables, roots = _find(plan, problems)
        plan.diffusion = sum(scan.datatype == "dwi" for scan in plan.scans.values())
        if settings.forecasters:
            check_forecast(settings, plan.scans, plan.regions, problems)
        if settings.trained:
            plan.trained = find_models(settings)
            check_compatible(
                plan.trained, settings, plan.scans, plan.atlas.name, plan.regions, problems
            )
        if settings.effective.density and not plan.diffusion:
            problems.add("`effective.density` needs structural matrices or DWI. Remove it.")
        if settings.combine_runs:
            plan.scans |= {scan.stem: scan for scan in combinations(plan.scans)}
        studied = settings.phenotypes or plan.trained or settings.group_column
        tables += phenotypes.session_tables(roots)
        tables += [phenotypes.people_table(Path(name)) for name in settings.phenotype_tables]
        tables += phenotypes.people_tables(roots) if studied else []
        calendar = Calendar(roots, tables, settings.pairing_days)
        _pair(plan, calendar)
        _batch(plan)
        if studied and plan.scans:
            columns = Columns(plan.scans, tables, calendar)
            plan.study = (
                applied_study(settings, columns, everyone, plan.trained, problems)
                if settings.trained
                else make_study(settings, columns, everyone, problems)
            )
    return plan


def _discover_demo(settings: Settings, problems: Problems) -> Plan:
    """The demo's images don't exist yet, so discovery runs on empty files of the same names."""
    phenotypes = settings.phenotypes or list(PHENOTYPES) * (not settings.trained)
    with TemporaryDirectory() as root:
        files = write_skeleton(Path(root), settings.demo.people, settings.demo.raw, settings.seed)
        inputs = {
            "bids_dir": root,
            "derivatives": [f"{root}/derivatives/{n}" for n in ("fmriprep", "qsiprep")],
        }
        if not settings.demo.raw:
            inputs |= {"bids_dir": "", "phenotype_tables": [f"{root}/participants.tsv"]}
        inputs["derivatives"] = [name for name in inputs["derivatives"] if Path(name).exists()]
        plan = _discover(settings.model_copy(update=inputs | {"phenotypes": phenotypes}), problems)
        text = replace(plan, simulated=[str(path) for path in files]).dumps()
    return Plan.loads(text.replace(root, json.dumps(plan.paths.demo)[1:-1]))


def make_plan(given: Mapping[str, Any]) -> Plan:
    """Check the settings and inputs, and raise one `InputError` that lists every problem."""
    problems = Problems()
    settings = load_settings(given, problems)
    if not settings.names_input:
        settings = load_settings(overlay(DEMO_SETTINGS, given), Problems())
    check_settings(settings, problems)
    with problems.collect():
        Selection(settings.accept_registration)
    plan = (_discover if settings.names_input else _discover_demo)(settings, problems)
    problems.raise_any()
    return plan
