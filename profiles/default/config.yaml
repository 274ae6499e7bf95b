cores: all
# Jobs share one process, hence one set of imports and one Dask cluster.
force-use-threads: true
# A killed run leaves Snakemake's lock behind. proxflow holds one that the system frees.
nolock: true
rerun-incomplete: true
# Jobs are few and alike, so there is nothing for a solver to schedule.
scheduler: greedy
