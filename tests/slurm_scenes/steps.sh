# shellcheck shell=bash disable=SC2016,SC2059
cat >job.sh <<'END'
#!/bin/bash
#SBATCH -n2 --gres=gpu:2 -o out
t() { echo "+ $*"; "$@" 2>>stderr | sort; echo "[${PIPESTATUS[0]}]"; }
t srun -l printf 'a\nb\n'
t srun sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURM_NTASKS $SLURM_STEP_ID $SLURM_GTIDS'
t srun sh -c 'exit $((SLURM_PROCID + 1))'
t srun -n1 sh -c 'kill -9 $$'
t srun -n1 absent
t srun -n3 true
t srun -n3 --overcommit echo over
t srun -N2 true
t srun --ntasks-per-node=1 printenv SLURM_PROCID
t srun --ntasks-per-node=3 printenv SLURM_PROCID
t srun --wait=60 --kill-on-bad-exit=1 printenv SLURM_PROCID
if srun --wait=1 sh -c '[ $SLURM_PROCID = 0 ] || exec sleep 600' 2>>stderr; then echo waited; fi
[ "$RELEASE" -ge 2411 ] || t srun -n1 -c8 true # newer ones wait for ever
t srun -n1 --gres=gpu:4 true
echo piped | t srun cat
t srun -K sh -c '[ $SLURM_PROCID = 0 ] && exit 2; exec sleep 600'
t srun -n1 -c1 --cpu-bind=q --gres=gpu:1 sh -c 'echo $CUDA_VISIBLE_DEVICES $SLURM_CPUS_PER_TASK'
t srun --gpus-per-task=1 sh -c 'echo $SLURM_PROCID $CUDA_VISIBLE_DEVICES'
SLURM_LABELIO=1 SLURM_KILL_BAD_EXIT=1 t srun sh -c '[ $SLURM_PROCID = 1 ] && exec sleep 600; echo 2; exit 2'
for step in 1 2; do
    SLURM_OVERLAP=1 srun sh -c "touch up$step; until [ -e up1 ] && [ -e up2 ]; do sleep 0.05; done" &
done
wait
t srun -n1 --gres=none sh -c 'echo "[$CUDA_VISIBLE_DEVICES]"'
MINE=mine t srun -n1 --export=OTHER=other /bin/sh -c 'echo "[$MINE] $OTHER"'
t srun -u -o 'step-%j-%J-%s-%2t-%x' sh -c 'echo out; echo err >&2'
t srun -o both -e 'errors-%t' sh -c 'echo out; echo err >&2'
for _ in 1 2; do
    srun -n1 --exact --gpus=1 sh -c 'echo $CUDA_VISIBLE_DEVICES >>cards
                                     until [ $(wc -l <cards) = 2 ]; do sleep 0.05; done' &
done
wait
sort cards
END
t sbatch --wait job.sh
tail -n 100 out step-* both errors-*
echo piped | t srun -n2 -l sh -c 'echo $(cat) $SLURM_JOB_NAME $SLURM_JOB_ID $SLURM_NTASKS; exit 4' | sort
t srun --gpus=2 --ntasks-per-gpu=2 sh -c 'echo $SLURM_PROCID $CUDA_VISIBLE_DEVICES' | sort
t srun -o alone-%j -J name printenv SLURM_JOB_NAME
tail alone-*
