#!/bin/sh
# sbatch deploy/flatdist.sbatch JOB.toml, with flatdist on the PATH.
# This job is the coordinator, and a job file of kind "slurm" starts the workers as further jobs.
# If it is requeued, it resumes from its store.
#SBATCH --job-name=flatdist
#SBATCH --cpus-per-task=1
#SBATCH --mem=2G
#SBATCH --time=02:00:00
#SBATCH --requeue
exec flatdist submit "${1:?give a job file}"
