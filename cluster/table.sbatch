#!/usr/bin/env bash
# Spreads a table's runs over a job array, with one GPU for each task:
#
#     sbatch --array=0-9 cluster/table.sbatch table2 --recipe paper --out runs/paper
#
# The array must count from 0, with no gaps. Each task ends by writing the table from whatever has
# finished. Submit it again to continue, and to retry what has failed.

#SBATCH --job-name=motion-pde-table
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=9
#SBATCH --time=24:00:00
#SBATCH --signal=B:SIGUSR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

exec motion-pde reproduce "$@" --parts "${SLURM_ARRAY_TASK_COUNT:-1}" --part "${SLURM_ARRAY_TASK_ID:-0}"
