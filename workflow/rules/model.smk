# On small data these jobs ask for a share of the cores and the memory, and so run side by side.


rule fit:
    """Fit all folds along the lambda path, many per pass. Each lambda is stored on its own."""
    input:
        unpack(inputs_of("fit")),
    output:
        paths.done("fit"),
    log:
        paths.log("fit-{key}"),
    threads: threads_of("fit")
    resources:
        mem_mb=memory_of("fit"),
    run:
        session.run("fit", wildcards.key, threads, resources.mem_mb, log)


rule aggregate:
    """Choose lambda, polish the final model, and score it."""
    input:
        unpack(inputs_of("aggregate")),
    output:
        paths.done("aggregate"),
    log:
        paths.log("aggregate-{key}"),
    priority: 1  # Straight after its `fit`, whose problem is then still in memory.
    threads: threads_of("aggregate")
    resources:
        mem_mb=memory_of("aggregate"),
    run:
        session.run("aggregate", wildcards.key, threads, resources.mem_mb, log)
