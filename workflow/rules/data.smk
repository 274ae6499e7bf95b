# These jobs take all cores, since each spreads its own work over the cluster and its memory budget.
# The data is no `input`: its content is part of the key, which timestamps cannot fool.


rule ingest:
    """Read the training files into Zarr, typed by role."""
    output:
        paths.done("ingest"),
    log:
        paths.log("ingest-{key}"),
    threads: threads_of("ingest")
    resources:
        mem_mb=memory_of("ingest"),
    run:
        session.run("ingest", wildcards.key, threads, resources.mem_mb, log)


rule ingest_test:
    """Read the test files by the training data's roles."""
    input:
        unpack(inputs_of("ingest_test")),
    output:
        paths.done("ingest_test"),
    log:
        paths.log("ingest_test-{key}"),
    threads: threads_of("ingest_test")
    resources:
        mem_mb=memory_of("ingest_test"),
    run:
        session.run("ingest_test", wildcards.key, threads, resources.mem_mb, log)


rule split:
    """Assign each row to a fold or to the holdout."""
    input:
        unpack(inputs_of("split")),
    output:
        paths.done("split"),
    log:
        paths.log("split-{key}"),
    threads: threads_of("split")
    resources:
        mem_mb=memory_of("split"),
    run:
        session.run("split", wildcards.key, threads, resources.mem_mb, log)


rule featurize:
    """Hash text, and make dummies, bins and polynomial terms."""
    input:
        unpack(inputs_of("featurize")),
    output:
        paths.done("featurize"),
    log:
        paths.log("featurize-{key}"),
    threads: threads_of("featurize")
    resources:
        mem_mb=memory_of("featurize"),
    run:
        session.run("featurize", wildcards.key, threads, resources.mem_mb, log)


rule scale:
    """Learn scaling and IDF from each fold's training rows."""
    input:
        unpack(inputs_of("scale")),
    output:
        paths.done("scale"),
    log:
        paths.log("scale-{key}"),
    threads: threads_of("scale")
    resources:
        mem_mb=memory_of("scale"),
    run:
        session.run("scale", wildcards.key, threads, resources.mem_mb, log)
