# From the repository's root: docker build -f cluster/kubernetes/Dockerfile -t tastemill .
FROM python:3.13-slim
RUN apt-get update && apt-get install -y --no-install-recommends libgomp1 && rm -rf /var/lib/apt/lists/*
COPY pyproject.toml constraints.txt README.md LICENSE /src/
COPY pipelines /src/pipelines
RUN pip install --no-cache-dir -c /src/constraints.txt "/src[s3]"
USER 1000
