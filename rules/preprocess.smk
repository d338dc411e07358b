# Registration runs on one thread, because ITK's metrics are reproducible only then.


rule anatomy:
    """A T1w's bias correction, brain mask, tissue maps and registration to the template."""
    input:
        unpack(wiring.cache.inputs("anatomy")),
    output:
        record=paths.record("anatomy"),
    log:
        paths.log("anatomy", "{scan}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(4000, 30, times_size=50),
    params:
        task=wiring.cache.params("anatomy"),
    script:
        "../workflow/run_job.py"


rule realign_bold:
    """Correct raw BOLD for head motion."""
    input:
        unpack(wiring.cache.inputs("realign_bold")),
    output:
        record=paths.record("realign_bold"),
    log:
        paths.log("realign_bold", "{scan}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(1500, 60),
    params:
        task=wiring.cache.params("realign_bold"),
    script:
        "../workflow/run_job.py"


rule realign_dwi:
    """Denoise raw DWI, correct motion, eddy currents and distortion, and merge its runs."""
    input:
        unpack(wiring.cache.inputs("realign_dwi")),
    output:
        record=paths.record("realign_dwi"),
    log:
        paths.log("realign_dwi", "{scan}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(2000, 60, times_size=16),
    params:
        task=wiring.cache.params("realign_dwi"),
    script:
        "../workflow/run_job.py"


rule coregister:
    """Register the T1w to a scan or, without one, the template."""
    input:
        unpack(wiring.cache.inputs("coregister")),
    output:
        record=paths.record("coregister"),
    log:
        paths.log("coregister", "{scan}"),
    group:
        "person"
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(2500, 30),
    params:
        task=wiring.cache.params("coregister"),
    script:
        "../workflow/run_job.py"


rule confounds:
    """Motion, tissue signals, FD, DVARS and aCompCor of raw BOLD."""
    input:
        unpack(wiring.cache.inputs("confounds")),
    output:
        record=paths.record("confounds"),
    log:
        paths.log("confounds", "{scan}"),
    group:
        "person"
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(2000, 60, times_size=12),
    params:
        task=wiring.cache.params("confounds"),
    script:
        "../workflow/run_job.py"
