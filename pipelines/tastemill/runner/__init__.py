"""The job file, and carrying it out."""
