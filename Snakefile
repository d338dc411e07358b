# steode: from a BIDS cohort to connectomes, predictions, forecasts and a report.

import sys

from snakemake.utils import min_version

min_version("9.27")
if sys.version_info < (3, 14):
    sys.exit(f"steode needs Python 3.14 or later, but Snakemake runs on {sys.version.split()[0]}.")
sys.path[:0] = [f"{workflow.current_basedir}/workflow", str(workflow.current_basedir)]

from steode.errors import refusing
from steode.wiring import Wiring
from steode.wiring.cache import RunOptions
from steode.wiring.gpus import limit_gpu_jobs
from steode.wiring.scheduling import drop_default_rate_limit

with refusing():
    wiring = Wiring.start(config, RunOptions.read(workflow))
settings, paths, needs = wiring.settings, wiring.paths, wiring.needs
predicting = wiring.prediction


wildcard_constraints:
    scan=r"sub-[^/]+/(ses-[^/]+/)?(anat|func|dwi)/[^/]+",
    batch=r"\d+of\d+",
    estimator="[a-z]+",
    phenotype="[^/]+",
    model="|".join(predicting.models + wiring.forecast.models),


include: "rules/demo.smk"
include: "rules/preprocess.smk"
include: "rules/parcellation.smk"
include: "rules/timeseries.smk"
include: "rules/structural.smk"
include: "rules/effective.smk"
include: "rules/prediction.smk"
include: "rules/forecast.smk"
include: "rules/report.smk"
include: "rules/targets.smk"


rule all:
    default_target: True
    input:
        wiring.connectomes,
        predicting.records,
        wiring.forecast.scored,
        paths.description,
        paths.report,


onstart:
    drop_default_rate_limit(workflow)
    limit_gpu_jobs(workflow)
    with refusing():
        wiring.begin()


onsuccess:
    print(wiring.format_run_summary())
