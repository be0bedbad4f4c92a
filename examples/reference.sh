#!/bin/sh
# Three jobs share nodes, and the cloud has run out of a type that two of them need. A fourth
# fails over from one pool to the next. Then the cloud takes an instance back, and a boot fails.
# Run it with: freshet sandbox --config examples/reference.yaml -- examples/reference.sh
set -eu
cd "$(dirname "$FRESHET_CONFIG")" # the jobs' output goes when the sandbox does

heading() {
    printf '\n== %s\n' "$*"
}

show() {
    echo "\$ $*"
    "$@"
}

wait_until() {
    deadline=$(($(date +%s) + 90))
    until "$@"; do
        if [ "$(date +%s)" -gt "$deadline" ]; then
            echo "Gave up waiting for: $*" >&2
            freshet events >&2
            exit 1
        fi
        sleep 0.2
    done
}

job_is() {
    [ "$(squeue --noheader --states=all --jobs="$1" --format=%T)" = "$2" ]
}

p4d_has_failed() {
    sinfo --noheader --nodes=p4d-1 --format='%T %E' | grep -q 'drained.*Code:'
}

why_says() {
    freshet why "$1" | grep -q "$2"
}

cat >job.sh <<'END'
#!/bin/sh
srun sh -c 'echo "job $SLURM_JOB_ID ran on $SLURMD_NODENAME"' | sort
END

heading "A private Slurm cluster whose cloud nodes are all off. The cloud has no p4d capacity."
show sinfo --format='%10N %8f %T'

heading "Jobs 1 and 2 each need three c5 nodes and the p4d node. Job 3 needs only the c5 nodes."
# Closing the partition meanwhile makes Slurm ask for all three jobs' nodes at once.
scontrol update PartitionName=cloud State=DOWN
show sbatch --nodes=4 --constraint='[c5*3&p4d*1]' job.sh
show sbatch --nodes=4 --constraint='[c5*3&p4d*1]' job.sh
show sbatch --nodes=3 --constraint=c5 job.sh
scontrol update PartitionName=cloud State=UP

heading "Job 3 gets its nodes and runs."
wait_until job_is 3 COMPLETED
show cat slurm-3.out
show freshet instances

heading "Only the p4d node failed, with the cloud's own code. Jobs 1 and 2 wait in the queue."
wait_until p4d_has_failed
wait_until job_is 1 PENDING
wait_until job_is 2 PENDING
show sinfo --format='%10N %10T %E'
show squeue --states=all --sort=i --format='%5i %10T %R'

heading "Any user can ask why."
show freshet why 1

heading "Job 4 needs the g5 node. Its spot pool has run out, so the next pool serves it: no requeue."
show sbatch --constraint=g5 job.sh
wait_until job_is 4 COMPLETED
show cat slurm-4.out
show squeue --states=all --jobs=4 --Format=JobID:7,State:11,RestartCnt
show freshet status

cat >save.sh <<'END'
#!/bin/sh
#SBATCH --open-mode=append
trap 'touch checkpoint; echo "saved a checkpoint"; exit 0' TERM
[ ! -e checkpoint ] || { echo "went on from the checkpoint"; exit 0; }
echo started
sleep 600 &
wait
END

heading "The cloud gives notice for job 5's instance. The job saves, exits 0, and is run again."
show sbatch --constraint=c5 save.sh
wait_until grep -qs started slurm-5.out
show freshet sandbox reclaim "$(squeue --noheader --jobs=5 --format=%N)"
wait_until job_is 5 COMPLETED
show cat slurm-5.out
show freshet why 5

heading "The r6 node cannot mount /home. Job 6 is told so in seconds, and an administrator sees why."
show freshet sandbox fail-boot r6 on
show sbatch --constraint=r6 job.sh
wait_until why_says 6 mount
show freshet why 6

heading "What Freshet decided, and why."
show freshet events

heading "To try it yourself: $(command -v freshet) sandbox"
