if host.is_module:

    checkpoint data:
        """Keys follow from the data's content, so wait for any rule that makes the data."""
        input:
            session.local_data(),
        output:
            touch(session.cache.root / f"{session.study.config.name}.data"),
        localrule: True


def current_stamp():
    if host.is_module:
        session.check_outputs()
        checkpoints.data.get()
    return session.stamp()


rule leaderboard:
    """Rank the experiments, and publish them with the winner on top."""
    input:
        lambda _: session.outcomes(),
    output:
        session.stamp("{key}"),
    localrule: True
    run:
        session.publish()


rule report:
    """Draw the page."""
    input:
        lambda _: current_stamp(),
    output:
        page=report(session.result("report.html"), caption="../report/page.rst", category="Results"),
        summary=update(session.result("summary.json")),
    localrule: True
    run:
        session.report()
