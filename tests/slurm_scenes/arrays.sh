# shellcheck shell=bash disable=SC2016,SC2059
cat >job.sh <<'END'
#!/bin/bash
#SBATCH --array=1-9:2%2 --hold
env | grep ^SLURM_ARRAY | sort
scontrol show job "$((SLURM_JOB_ID))" | grep -o "ArrayTaskId=$SLURM_ARRAY_TASK_ID "
srun -o by-number-%j echo "$SLURM_ARRAY_TASK_ID"
cat "by-number-$SLURM_JOB_ID"
exit $((SLURM_ARRAY_TASK_ID == 9))
END
job=$(sbatch --parsable job.sh)
t squeue
t squeue -r -h -j "${job}_3,${job}_5" -o '%i %F %K'
t scancel "${job}_[3-5]"
t squeue -h -o '%i %K'
t scontrol release "$job"
ended "$job"
recorded "${job}_1,${job}_7,${job}_9"
tail slurm-*.out
t sacct -nPX -j "$job" -s cd,f -S now-1hours -E now -o jobid,state,exitcode | sort
t sacct -nP -j "${job}_7" -o jobid,state | grep -v '[.]0' # Freshet does not record steps
