rule fit:
    """Fit all folds along the lambda path, many per pass. Each lambda is stored on its own."""
    input:
        unpack(lambda wildcards: session.inputs("fit", wildcards.key)),
    output:
        session.receipt("fit"),
    threads: host.cores
    run:
        session.run("fit", wildcards.key, threads)


rule aggregate:
    """Choose lambda, polish the final model, and score it."""
    input:
        unpack(lambda wildcards: session.inputs("aggregate", wildcards.key)),
    output:
        session.receipt("aggregate"),
    priority: 1  # Straight after its `fit`, whose problem is then still in memory.
    threads: host.cores
    run:
        session.run("aggregate", wildcards.key, threads)
