rule describe:
    """Mark the output folder as a BIDS derivative dataset."""
    input:
        unpack(wiring.cache.inputs("describe")),
    output:
        description=paths.description,
    log:
        paths.log("describe"),
    localrule: True
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.fixed(500, 5),
    params:
        task=wiring.cache.params("describe"),
    script:
        "../workflow/run_job.py"


rule screen:
    """Every scan's verdict and quality measures."""
    input:
        unpack(wiring.cache.inputs("screen")),
    output:
        scans=report(paths.scans, category="Cohort"),
        screened=paths.work("screened"),
    log:
        paths.log("screen"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(20),
    params:
        task=wiring.cache.params("screen"),
    script:
        "../workflow/run_job.py"


rule admit:
    """Stop here if too many scans were excluded."""
    input:
        unpack(wiring.cache.inputs("admit")),
    output:
        cohort=paths.cohort,
    log:
        paths.log("admit"),
    localrule: True
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.fixed(1000, 5),
    params:
        task=wiring.cache.params("admit"),
    script:
        "../workflow/run_job.py"


rule motion:
    """How strongly connectivity follows head motion, before and after denoising."""
    input:
        unpack(wiring.cache.inputs("motion")),
    output:
        table=paths.motion,
    log:
        paths.log("motion"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(30),
    params:
        task=wiring.cache.params("motion"),
    script:
        "../workflow/run_job.py"


rule pages:
    """For a batch of people: a page each, with overlays, motion and matrices."""
    input:
        unpack(wiring.cache.inputs("pages")),
    output:
        paths.marker("pages"),
    log:
        paths.log("pages", "batches/{batch}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.fixed(2000, 60),
    params:
        task=wiring.cache.params("pages"),
    script:
        "../workflow/run_job.py"


rule report:
    """One page: whether to trust the data, how well the models predict, and what they used."""
    input:
        unpack(wiring.cache.inputs("report")),
    output:
        report=report(paths.report, category="Report"),
    log:
        paths.log("report"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(20),
    params:
        task=wiring.cache.params("report"),
    script:
        "../workflow/run_job.py"
