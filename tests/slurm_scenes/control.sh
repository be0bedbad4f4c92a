# shellcheck shell=bash disable=SC2016,SC2059
first=$(sbatch --parsable -H -J first --wrap 'exit 1')
t sbatch -d "afternotok:$first" -o notok --wrap 'echo not ok'
t sbatch -d "afterany:$first" -o any --wrap 'echo any'
t sbatch -d "afterok:$first" --kill-on-invalid-dep=yes -o ok --wrap 'echo ok'
t sbatch -d singleton -J first -o second --wrap "squeue -h -j $first -t all -o %T"
t scontrol update JobId="$first" TimeLimit=90
t squeue -h -j "$first" -o %l
t scontrol release "$first"
await '[ -z "$(squeue -h)" ]'
tail notok any second
ls ok 2>>stderr
fails scontrol hold 999999
fails scontrol requeue 999999
fails scancel
fails scancel x
fails scancel -s USR1 999999

again=$(sbatch --parsable -o again --wrap 'touch began; sleep 600')
await '[ -e began ]'
t scontrol requeuehold "$again"
is "$again" PENDING
t squeue -h -j "$again" -O RestartCnt:0
t sbatch -H -J other --wrap true
t sbatch -H -J last --wrap true
t scancel --name other
t squeue -h -S i -o %j
t scancel -u "$(id -un)" -t PENDING
t squeue -h
