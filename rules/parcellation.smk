rule atlas:
    """The atlas and its table of regions."""
    input:
        unpack(wiring.cache.inputs("atlas")),
    output:
        record=paths.regions,
    log:
        paths.log("atlas"),
    localrule: True
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.fixed(1000, 5),
    params:
        task=wiring.cache.params("atlas"),
    script:
        "../workflow/run_job.py"


rule bridge:
    """Register one MNI template to the other, for atlases and scans that lie on different ones."""
    input:
        unpack(wiring.cache.inputs("bridge")),
    output:
        record=paths.bridge(),
        transform=paths.bridge(end="h5"),
    log:
        paths.log("bridge", "{source}_{target}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.fixed(2500, 15),
    params:
        task=wiring.cache.params("bridge"),
    script:
        "../workflow/run_job.py"


rule parcellate:
    """Carry the atlas into a scan's space, draw it there, and check the registration."""
    input:
        unpack(wiring.cache.inputs("parcellate")),
    output:
        record=paths.record("parcellate"),
    log:
        paths.log("parcellate", "{scan}"),
    group:
        "person"
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.scan(2500, 15),
    params:
        task=wiring.cache.params("parcellate"),
    script:
        "../workflow/run_job.py"
