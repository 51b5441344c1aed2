#!/usr/bin/env bash
# Starts a Dask scheduler and workers that speak only TLS, with fresh certificates. Ctrl-C ends them all.
#
#   cluster/start.sh DIR [WORKERS]
#
# DIR gets the certificates and dask.yaml. A client or a further worker needs only DASK_CONFIG=DIR/dask.yaml.
# HOST (default 127.0.0.1), PORT (8786), DASHBOARD (127.0.0.1:8787), THREADS and MEMORY change the rest.
set -euo pipefail
[ $# -ge 1 ] || { sed -n '2,7s/^# \?//p' "$0" >&2; exit 2; }
workers=${2:-1} host=${HOST:-127.0.0.1} port=${PORT:-8786}

umask 077
mkdir -p "$1"
dir=$(cd "$1" && pwd)
key=(-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365)
openssl req -x509 "${key[@]}" -subj /CN=tastemill-ca -addext keyUsage=critical,keyCertSign \
    -keyout "$dir/ca.key" -out "$dir/ca.pem" 2>/dev/null
for role in scheduler worker client; do
    openssl req -x509 "${key[@]}" -subj "/CN=tastemill-$role" -CA "$dir/ca.pem" -CAkey "$dir/ca.key" \
        -addext basicConstraints=critical,CA:FALSE -keyout "$dir/$role.key" -out "$dir/$role.pem" 2>/dev/null
done
rm "$dir/ca.key"  # so that no further certificate can be signed

cat > "$dir/dask.yaml" <<EOF
scheduler-address: tls://$host:$port
distributed:
  comm:
    require-encryption: true
    tls:
      ca-file: "$dir/ca.pem"
      scheduler: {cert: "$dir/scheduler.pem", key: "$dir/scheduler.key"}
      worker: {cert: "$dir/worker.pem", key: "$dir/worker.key"}
      client: {cert: "$dir/client.pem", key: "$dir/client.key"}
  worker:
    # Tastemill's workers hold no results: there is nothing to spill, and one that paused would never go on.
    memory: {target: false, spill: false, pause: false}
EOF
umask 022

export DASK_CONFIG=$dir/dask.yaml
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
dask scheduler --protocol tls --host "$host" --port "$port" --dashboard-address "${DASHBOARD:-127.0.0.1:8787}" &
if [ "$workers" -gt 0 ]; then
    dask worker --nworkers "$workers" --host "$host" --no-dashboard --dashboard-address 127.0.0.1:0 \
        ${THREADS:+--nthreads "$THREADS"} ${MEMORY:+--memory-limit "$MEMORY"} &
fi
echo "Run jobs with: DASK_CONFIG=$DASK_CONFIG tastemill run JOB"
wait
