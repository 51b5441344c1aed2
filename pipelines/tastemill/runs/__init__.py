"""Jobs and their runs: the job file, planning, executing, predicting, and the record of a run."""
