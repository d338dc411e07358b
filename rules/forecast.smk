rule forecast_run:
    """One forecaster under one condition."""
    input:
        unpack(wiring.cache.inputs("forecast_run")),
    output:
        record=paths.forecast_run(),
    log:
        paths.log("forecast", "group/{model}_{run}"),
    conda:
        "../envs/steode.yaml"
    threads: needs.training_threads
    resources:
        **needs.training(workflow),
    params:
        task=wiring.cache.params("forecast_run"),
        has_gpu=needs.has_gpu,
    script:
        "../workflow/run_job.py"


rule forecast_score:
    """The forecasters' errors and comparisons, and the influence matrix."""
    input:
        unpack(wiring.cache.inputs("forecast_score")),
    output:
        scores=report(paths.forecast("scores.tsv"), category="Forecast"),
        record=paths.work("forecast/scored"),
    log:
        paths.log("forecast_score"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(10),
    params:
        task=wiring.cache.params("forecast_score"),
    script:
        "../workflow/run_job.py"
