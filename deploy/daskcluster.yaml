# For the Dask operator. The secret `flatdist-s3` holds AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY
# and, for a store other than Amazon's, AWS_ENDPOINT_URL. The service is not exposed outside.
apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: flatdist
spec:
  # Seconds without a task after which the operator deletes the cluster, as when the client is killed.
  idleTimeout: 300
  worker:
    replicas: 8
    spec:
      containers:
        - name: worker
          image: flatdist:latest
          imagePullPolicy: IfNotPresent
          args: [dask, worker, --name, $(DASK_WORKER_NAME), --nthreads, "1", --memory-limit, 2GB]
          envFrom:
            - secretRef:
                name: flatdist-s3
          resources:
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
  scheduler:
    spec:
      containers:
        - name: scheduler
          image: flatdist:latest
          imagePullPolicy: IfNotPresent
          args: [dask, scheduler]
          ports:
            - {name: tcp-comm, containerPort: 8786, protocol: TCP}
            - {name: http-dashboard, containerPort: 8787, protocol: TCP}
          readinessProbe:
            httpGet: {port: http-dashboard, path: /health}
    service:
      type: ClusterIP
      selector:
        dask.org/cluster-name: flatdist
        dask.org/component: scheduler
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
