def inputs_of(stage):
    return lambda wildcards: session.inputs(stage, wildcards.key)


def threads_of(stage):
    return lambda wildcards: session.resources.threads(stage)


def memory_of(stage):
    return lambda wildcards: session.resources.mem_mb(stage)


def current_stamp(wildcards):
    if host.is_module:
        session.check_outputs()
        checkpoints.data.get()
    return paths.stamp(session.plan.key)


def published_model(wildcards):
    session.check_model_folder()
    return paths.result("summary.json")
