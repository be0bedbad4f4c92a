# shellcheck shell=bash disable=SC2016,SC2059
cat >job.sh <<'END'
#!/bin/sh
env | grep -E '^(ENVIRONMENT|MINE|OTHER|SLURMD_NODENAME|SLURM_(JOB_?ID|JOB_(NAME|USER|UID|GID|NODELIST|NUM_NODES|PARTITION|CPUS_PER_NODE|DEPENDENCY)|N[A-Z]*S|NODEID|NODELIST|PROCID|LOCALID|GTIDS|CPUS_.*|GPUS.*|N?TASKS_PER_NODE|MEM_PER_(NODE|GPU)|SUBMIT_HOST|EXPORT_ENV|RESTART_COUNT))=' | sort
echo "$CUDA_VISIBLE_DEVICES" | grep -o '[0-9]' | wc -l
END
export MINE=mine OTHER=other
t sbatch job.sh
t sbatch -n2 -c2 --mem 1G --gres gpu:1 -J name job.sh
[ "$RELEASE" -ge 2411 ] || t sbatch --ntasks-per-node 2 --gpus-per-task 1 job.sh # newer ones want -n
t sbatch -G1 --cpus-per-gpu 2 --mem-per-gpu 100 --export=ALL,MINE=changed job.sh
t sbatch -c3 --export=MINE job.sh
t sbatch --exclusive --mem 100 --export=NONE job.sh
await '[ -z "$(squeue -h)" ]'
tail -n 50 slurm-*.out
