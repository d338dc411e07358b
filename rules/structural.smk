rule tissue:
    """The T1w's tissue classes in the DWI's space, to constrain tracking."""
    input:
        unpack(wiring.cache.inputs("tissue")),
    output:
        record=paths.record("tissue"),
    log:
        paths.log("tissue", "{scan}"),
    group:
        "person"
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(2500, 15),
    params:
        task=wiring.cache.params("tissue"),
    script:
        "../workflow/run_job.py"


rule track:
    """Deconvolution and probabilistic tracking, to weighted matrices."""
    input:
        unpack(wiring.cache.inputs("track")),
    output:
        record=paths.record("track"),
    log:
        paths.log("track", "{scan}"),
    conda:
        "../envs/steode.yaml"
    threads: needs.tracking_threads
    resources:
        **needs.scan(3000, 1440 if settings.tractography.engine == "mrtrix" else 60, times_size=12),
    params:
        task=wiring.cache.params("track"),
    script:
        "../workflow/run_job.py"


rule group_matrix:
    """The mean structural matrix over people."""
    input:
        unpack(wiring.cache.inputs("group_matrix")),
    output:
        matrix=paths.group_matrix(settings.tractography.weight),
    log:
        paths.log("group_matrix"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(30),
    params:
        task=wiring.cache.params("group_matrix"),
    script:
        "../workflow/run_job.py"
