"""Running tasks on this machine, on Dask or under SLURM."""
