# For the Dask operator, which must itself reach the scheduler. So this has no TLS: keep it in a namespace that only
# trusted pods can reach, and connect with `kubectl port-forward service/tastemill-scheduler 8786 8787`.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: tastemill
spec:
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: tastemill
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "4", --memory-limit, 12GiB]
          env:
            - {name: DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE, value: "False"}
            - {name: DASK_DISTRIBUTED__WORKER__MEMORY__SPILL, value: "False"}
          resources:
            limits: {cpu: "4", memory: 12Gi}
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: tastemill
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786}
            - {name: http-dashboard, containerPort: 8787}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: tastemill
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, port: 8787, targetPort: http-dashboard}
