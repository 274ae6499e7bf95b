"""Cross-validate penalized linear models: snakemake [--configfile CONFIG]"""

from pathlib import Path

from snakemake.utils import min_version

from proxflow.pipeline.host import Host
from proxflow.pipeline.plan import STAGES
from proxflow.pipeline.session import Session

min_version("9.27")

# There is no `configfile:` here, because the example's keys would leak into every other config.
host = Host(workflow, logger, is_module=workflow.snakefile != workflow.main_snakefile)
session = Session(host, config, example=Path(workflow.basedir, "config", "example.yaml"))
paths = session.paths


include: "workflow/rules/common.smk"


rule all:
    input:
        paths.result("report.html"),
        current_stamp,


include: "workflow/rules/data.smk"
include: "workflow/rules/model.smk"
include: "workflow/rules/results.smk"


session.rule_names = {stage: getattr(rules, stage).rule.name for stage in STAGES}


wildcard_constraints:
    key="[0-9a-f]+",


if not host.is_module:

    onstart:
        session.start()

    onsuccess:
        session.conclude()

    onerror:
        session.stop_cluster()
