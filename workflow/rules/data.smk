# Every job takes all cores, since it spreads its own work over the cluster and its memory budget.
# The data is no `input`: its content is part of the key, which timestamps cannot fool.


rule ingest:
    """Read the training files into Zarr, typed by role."""
    output:
        session.receipt("ingest"),
    threads: host.cores
    run:
        session.run("ingest", wildcards.key, threads)


rule ingest_test:
    """Read the test files by the training data's roles."""
    input:
        unpack(lambda wildcards: session.inputs("ingest_test", wildcards.key)),
    output:
        session.receipt("ingest_test"),
    threads: host.cores
    run:
        session.run("ingest_test", wildcards.key, threads)


rule split:
    """Assign each row to a fold or to the holdout."""
    input:
        unpack(lambda wildcards: session.inputs("split", wildcards.key)),
    output:
        session.receipt("split"),
    threads: host.cores
    run:
        session.run("split", wildcards.key, threads)


rule featurize:
    """Hash text, and make dummies, bins and polynomial terms."""
    input:
        unpack(lambda wildcards: session.inputs("featurize", wildcards.key)),
    output:
        session.receipt("featurize"),
    threads: host.cores
    run:
        session.run("featurize", wildcards.key, threads)


rule scale:
    """Learn scaling and IDF from each fold's training rows."""
    input:
        unpack(lambda wildcards: session.inputs("scale", wildcards.key)),
    output:
        session.receipt("scale"),
    threads: host.cores
    run:
        session.run("scale", wildcards.key, threads)
