rule folds:
    """A phenotype's samples, and their folds."""
    input:
        unpack(wiring.cache.inputs("folds")),
    output:
        record=paths.trained("folds"),
    log:
        paths.log("folds", "group/{phenotype}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(10),
    params:
        task=wiring.cache.params("folds"),
    script:
        "../workflow/run_job.py"


rule train:
    """Cross-validate one model on one phenotype, then fit it on everyone."""
    input:
        unpack(wiring.cache.inputs("train")),
    output:
        record=paths.trained(),
        results=paths.trained(extension="npz"),
        model=paths.model(),
    log:
        paths.log("train", "group/{phenotype}_{model}"),
    conda:
        "../envs/steode.yaml"
    threads: needs.training_threads
    resources:
        **needs.training(workflow),
    params:
        task=wiring.cache.params("train"),
        has_gpu=needs.has_gpu,
    script:
        "../workflow/run_job.py"


use rule train as permute with:
    input:
        unpack(wiring.cache.inputs("permute")),
    output:
        record=paths.trained("{model}-permuted"),
    log:
        paths.log("permute", "group/{phenotype}_{model}"),
    params:
        task=wiring.cache.params("permute"),
        has_gpu=needs.has_gpu,


rule score:
    """Every model's predictions and scores beside the baselines."""
    input:
        unpack(wiring.cache.inputs("score")),
    output:
        scores=paths.prediction("scores.tsv"),
        summary=report(paths.prediction("summary.tsv"), category="Prediction"),
        predictions=paths.prediction("predictions.tsv"),
        sites=paths.prediction("sites.tsv"),
        confounds=paths.prediction("confounds.tsv"),
        record=paths.tables("score"),
    log:
        paths.log("score", "group/{phenotype}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(20),
    params:
        task=wiring.cache.params("score"),
    script:
        "../workflow/run_job.py"


rule explain:
    """The edges that the first model used, tested against a null."""
    input:
        unpack(wiring.cache.inputs("explain")),
    output:
        edges=report(paths.prediction("edges.tsv"), category="Prediction"),
        record=paths.tables("explain"),
    log:
        paths.log("explain", "group/{phenotype}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(20, arrays=True),
    params:
        task=wiring.cache.params("explain"),
    script:
        "../workflow/run_job.py"


rule training_cohort:
    """What `apply` must know of the cohort behind the stored models."""
    input:
        unpack(wiring.cache.inputs("training_cohort")),
    output:
        record=paths.training_cohort(),
        usual=paths.training_cohort(extension="npy"),
    log:
        paths.log("training_cohort", "group/{phenotype}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(10, arrays=True),
    params:
        task=wiring.cache.params("training_cohort"),
    script:
        "../workflow/run_job.py"


rule applied:
    """An earlier run's models on this cohort."""
    input:
        unpack(wiring.cache.inputs("applied")),
    output:
        scores=paths.applied("scores.tsv"),
        predictions=report(paths.applied("predictions.tsv"), category="Applied"),
        record=paths.tables("applied"),
    log:
        paths.log("applied", "group/{phenotype}"),
    conda:
        "../envs/steode.yaml"
    threads: 1
    resources:
        **needs.cohort(30, arrays=True),
    params:
        task=wiring.cache.params("applied"),
    script:
        "../workflow/run_job.py"
