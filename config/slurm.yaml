# The example, with its workers as Slurm jobs. Run it from a folder that the nodes can see:
#   proxflow run config/slurm.yaml
data:
  path: sklearn://breast_cancer
  target: target
cluster:
  kind: slurm
  workers: 2 # jobs
  memory: 2GB # for each job
  timeout: 1800 # seconds to wait in the queue for the first job
  options: # handed to dask_jobqueue.SLURMCluster
    cores: 1 # threads in each job
    walltime: "01:00:00"
    # queue: batch
    # account: my-project
    # interface: ib0
    log_directory: results/slurm-logs
