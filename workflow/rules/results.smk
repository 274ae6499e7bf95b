if host.is_module:

    checkpoint data:
        """Keys follow from the data's content, so wait for any rule that makes the data."""
        input:
            paths.data(session.study.config.data),
        output:
            touch(paths.data_ready()),
        localrule: True


rule leaderboard:
    """Rank the experiments, and put their files together with the winner's on top."""
    input:
        lambda _: session.outcomes(),
    output:
        paths.stamp(),
    log:
        paths.log("leaderboard-{key}"),
    localrule: True
    resources:
        mem_mb=500,
    run:
        session.rank(log)


rule report:
    """Draw the pages, and publish. `update` keeps the earlier results if that fails."""
    input:
        current_stamp,
    output:
        page=report(
            update(paths.result("report.html")), caption="../report/page.rst", category="Results"
        ),
        summary=update(paths.result("summary.json")),
        coefficients=update(paths.result("coefficients.csv")),
        path=update(paths.result("path.csv")),
        cv=update(paths.result("cv.csv")),
        leaderboard=update(paths.result("leaderboard.csv")),
    log:
        paths.log("report"),
    localrule: True
    resources:
        mem_mb=500,
    run:
        session.report(log)


rule model:
    """Names the folder that `report` has filled. With no action, Snakemake does not empty it."""
    input:
        published_model,
    output:
        directory(paths.result("model")),
    localrule: True
