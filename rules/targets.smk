rule connectomes:
    input:
        wiring.connectomes,
        paths.description,


rule prediction:
    input:
        predicting.target(applied=False),
        paths.description,


rule apply:
    input:
        predicting.target(applied=True),
        wiring.forecast.scored,
        paths.description,


rule forecast:
    input:
        wiring.forecast.target,
        paths.description,


rule prepare:
    """All that needs a network: under --use-conda the environments, and any atlas to fetch."""
    input:
        paths.regions,
        paths.work("environment"),


rule environment:
    input:
        unpack(wiring.cache.inputs("environment")),
    output:
        record=paths.work("environment"),
    log:
        paths.log("environment"),
    localrule: True
    conda:
        "../envs/steode.yaml"
    threads: 1
    params:
        task=wiring.cache.params("environment"),
    script:
        "../workflow/run_job.py"
