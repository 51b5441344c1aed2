"""The Dask cluster that a command works on: starting or reaching it, and checking that it can do the work."""

from tastemill.cluster.cluster import Cluster
from tastemill.cluster.options import ClusterOptions

__all__ = ["Cluster", "ClusterOptions"]
