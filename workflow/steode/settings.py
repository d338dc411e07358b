"""The settings schema. Defaults and their comments are in config.yaml."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from steode.errors import Problems, suggest
from steode.networks.estimators import ESTIMATORS
from steode.scans import TEMPLATES
from steode_model.registry import FORECASTERS, MODELS

MAX_SEEDS = 10**9
_PACKAGE = Path(__file__).parent
WORKFLOW = _PACKAGE / "pipeline" if (_PACKAGE / "pipeline").is_dir() else _PACKAGE.parents[1]
"""The folder of the Snakefile: inside the package in a wheel, else the checkout."""


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _null(value: Any) -> Any:
    """`--config` hands over YAML's null as text."""
    return None if value in ("null", "None", "~", "") else value


Text = Annotated[str | None, BeforeValidator(_null)]
Texts = Annotated[list[str], BeforeValidator(_as_list)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Limit = Annotated[Positive | None, BeforeValidator(_null)]
Whole = Annotated[int, Field(ge=0)]
Count = Annotated[int, Field(ge=1)]


class Block(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, frozen=True)


class OwnAtlas(Block):
    model_config = ConfigDict(extra="forbid")

    image: str
    table: str
    space: Literal[*TEMPLATES]  # type: ignore[valid-type]
    surface: Text = None
    name: Annotated[str, Field(pattern="^[A-Za-z0-9]{1,40}$")] = "custom"


class Filters(Block):
    bold: dict[str, Texts]
    dwi: dict[str, Texts]
    t1w: dict[str, Texts]


class Denoise(Block):
    strategy: Literal["simple", "acompcor", "scrubbing"]
    global_signal: bool
    confounds: Annotated[Texts | None, BeforeValidator(_null)]
    high_pass: Annotated[Positive | Literal["auto"] | None, BeforeValidator(_null)]
    low_pass: Limit
    dummy_frames: Whole | Literal["auto"]
    censor_fd: Limit
    max_mean_fd: Limit
    min_seconds: Annotated[float, Field(ge=0)]
    min_coverage: Annotated[float, Field(ge=0, le=1)]
    slice_timing: bool
    unwarp: bool

    image_high_pass: ClassVar[float] = 0.008
    """What `auto` means for images, in Hz."""


class Tractography(Block):
    seeds: Annotated[int, Field(ge=1, le=MAX_SEEDS)]
    engine: Literal["steode", "mrtrix"]
    weight: Literal["count", "volumescaled", "sift2", "meanfa"]
    sample: Annotated[int, Field(ge=0, le=10**6)]
    sample_format: Literal["tck", "trx"]


class Effective(Block):
    estimator: Literal[*ESTIMATORS]  # type: ignore[valid-type]
    windows: Annotated[int, Field(ge=1, le=100)]
    lag: Positive
    density: Annotated[Annotated[float, Field(gt=0, le=1)] | None, BeforeValidator(_null)]


class Training(Block):
    folds: Annotated[int, Field(ge=2)]
    repeats: Annotated[int, Field(ge=1, le=100)]
    leave_site_out: bool
    remove_covariates: bool
    harmonise: bool
    balance: bool
    permutations: Annotated[int, Field(ge=0, le=100_000)]
    epochs: Count
    patience: Count
    batch_size: Count


def _rising(band: list[float]) -> list[float]:
    if len(band) != 2 or band[0] >= band[1]:
        raise ValueError("give two frequencies in Hz, the lower first")
    return band


Band = Annotated[list[Positive], AfterValidator(_rising)]
Frames = Annotated[int, Field(ge=1, le=500)]
Sweep = BeforeValidator(_as_list)


class Forecast(Block):
    protocol: Literal["causal", "paper"]
    band: Band
    inputs: Frames
    horizon: Frames
    unseen: Annotated[float, Field(ge=0, le=0.9)]
    graph: Literal["group", "individual"]
    diffusion_steps: Annotated[int, Field(ge=0, le=10)]
    units: Annotated[Annotated[int, Field(ge=1, le=1024)] | None, BeforeValidator(_null)]
    tau: Limit
    var_order: Annotated[Frames | None, BeforeValidator(_null)]
    epochs: Annotated[Whole | None, BeforeValidator(_null)]
    patience: Annotated[Count | None, BeforeValidator(_null)]
    windows: Annotated[Count | None, BeforeValidator(_null)]
    batch_size: Count
    fine_tune: bool
    influence_windows: Whole
    influence_from: Text
    test_anatomy: bool
    sweep_people: Annotated[list[Count], Sweep]
    sweep_inputs: Annotated[list[Frames], Sweep]
    sweep_regions: Annotated[list[Annotated[int, Field(ge=2)]], Sweep]
    sweep_var_order: Annotated[list[Frames], Sweep]
    sweep_bands: list[Band]


class Demo(Block):
    people: Annotated[int, Field(ge=2, le=999)]
    raw: Whole


class Settings(Block):
    bids_dir: Text
    derivatives: Texts
    manifest: Text
    regions: Text
    output_dir: Annotated[str, Field(min_length=1)]
    atlas: str | OwnAtlas
    atlas_cache: Text
    task: Text
    participants: Texts
    sessions: Texts
    filters: Filters
    exclude: Texts
    accept_registration: Texts
    max_excluded: Annotated[float, Field(ge=0, le=1)]
    combine_runs: bool
    pairing_days: Annotated[Annotated[float, Field(ge=0)] | None, BeforeValidator(_null)]
    phenotypes: Texts
    phenotype_tables: Texts
    categorical: Texts
    models: Annotated[list[Literal[*MODELS]], BeforeValidator(_as_list), Field(min_length=1)]  # type: ignore[valid-type]
    forecasters: Annotated[list[Literal[*FORECASTERS]], BeforeValidator(_as_list)]  # type: ignore[valid-type]
    trained: Text
    ids_reused: bool
    fold_column: Text
    group_column: Text
    site_column: Text
    covariates: Texts
    device: Literal["auto", "cpu", "cuda"]
    seed: Annotated[int, Field(ge=0, lt=2**31)]
    denoise: Denoise
    tractography: Tractography
    effective: Effective
    training: Training
    forecast: Forecast
    demo: Demo

    @property
    def names_input(self) -> bool:
        return bool(self.bids_dir or self.derivatives or self.manifest)


def defaults() -> dict[str, Any]:
    return dict(yaml.safe_load((WORKFLOW / "config.yaml").read_text(encoding="utf-8")))


def overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with the values of `top`, block by block."""
    merged = dict(base)
    for key, value in top.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = overlay(base[key], value) if both else value
    return merged


def _keys(values: Mapping[str, Any], schema: type[Block]) -> dict[str, bool]:
    """Each dotted key in `values`, and whether the schema has it."""
    keys = {}
    for key, value in values.items():
        field = schema.model_fields.get(key)
        keys[str(key)] = field is not None
        block = field.annotation if field else None
        if isinstance(value, Mapping) and isinstance(block, type) and issubclass(block, Block):
            keys |= {f"{key}.{inner}": known for inner, known in _keys(value, block).items()}
    return keys


def load_settings(given: Mapping[str, Any], problems: Problems) -> Settings:
    """Lay `given` over the defaults.

    A bad value is added to `problems` and replaced by its default, so that the inputs can be
    checked in the same run.
    """
    base = defaults()
    values = overlay(base, given)
    keys = _keys(values, Settings)
    for key in (key for key, known in keys.items() if not known):
        if key in _keys(base, Settings):
            problems.add(
                f"setting '{key}': write it nested, as `{key.replace('.', ': {')}: ...}}`."
            )
        else:
            problems.add(f"unknown setting '{key}'. {suggest(key, filter(keys.get, keys))}")
    try:
        return Settings.model_validate(values)
    except ValidationError as invalid:
        reasons: dict[tuple[str, ...], list[str]] = {}
        for error in invalid.errors():
            path = tuple(map(str, error["loc"]))
            place = path[: 2 if isinstance(base[path[0]], dict) else 1]
            reasons.setdefault(place, [repr(error["input"])]).append(
                error["msg"].lower()
                + (f" in '{path[-1]}'" if path[1:2] == ("OwnAtlas",) and path[2:] else "")
            )
    for place, (value, *why) in reasons.items():
        problems.add(f"setting '{'.'.join(place)}' is {value}: {', or '.join(dict.fromkeys(why))}.")
        block, default = (values[place[0]], base[place[0]]) if place[1:] else (values, base)
        block[place[-1]] = default[place[-1]]
    try:
        return Settings.model_validate(values)
    except ValidationError:  # config.yaml itself holds the bad value
        problems.raise_any()
        raise
