"""Jobs and their runs: reading a job file, planning and executing it, recording the result, and predicting with it."""
