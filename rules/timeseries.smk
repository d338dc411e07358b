rule extract:
    """Region means, one frame at a time."""
    input:
        unpack(wiring.cache.inputs("extract")),
    output:
        record=paths.record("extract"),
    log:
        paths.log("extract", "{scan}"),
    group:
        "person"
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(1000, 15),
    params:
        task=wiring.cache.params("extract"),
    script:
        "../workflow/run_job.py"


rule series:
    """For a batch of people: denoise each run, join runs, and check ready matrices."""
    input:
        unpack(wiring.cache.inputs("series")),
    output:
        paths.marker("series"),
    log:
        paths.log("series", "batches/{batch}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.fixed(2000, 60),
    params:
        task=wiring.cache.params("series"),
    script:
        "../workflow/run_job.py"
