if wiring.plan.simulated:

    rule simulate:
        """Simulate the demo cohort."""
        input:
            unpack(wiring.cache.inputs("simulate")),
        output:
            record=paths.demo_truth,
            images=wiring.plan.simulated,
        log:
            paths.log("simulate"),
        conda:
            "../envs/steode.yaml"
        threads: 4
        resources:
            **needs.fixed(4000, 30),
        params:
            task=wiring.cache.params("simulate"),
        script:
            "../workflow/run_job.py"
