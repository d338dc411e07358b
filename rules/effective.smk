rule networks:
    """For a batch of people: directed networks over time."""
    input:
        unpack(wiring.cache.inputs("networks")),
    output:
        paths.marker("networks", estimator="{estimator}"),
    log:
        paths.log("networks", "batches/{batch}_{estimator}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.fixed(2000, 60),
    params:
        task=wiring.cache.params("networks"),
    script:
        "../workflow/run_job.py"
