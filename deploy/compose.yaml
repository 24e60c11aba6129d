# A scheduler and workers that share ./data. Put table.csv there, then:
#   docker compose -f deploy/compose.yaml run --rm job
x-flatdist: &flatdist
  image: flatdist
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  volumes:
    - ./data:/data

services:
  scheduler:
    <<: *flatdist
    command: [dask, scheduler]
    ports:
      - 127.0.0.1:8787:8787
  worker:
    <<: *flatdist
    command: [dask, worker, "tcp://scheduler:8786", --nthreads, "1", --memory-limit, 2GB]
    depends_on: [scheduler]
    deploy:
      replicas: 2
  job:
    <<: *flatdist
    command: [flatdist, cluster, table.csv, --out, run, --scheduler, "tcp://scheduler:8786"]
    depends_on: [worker]
    profiles: [job]
