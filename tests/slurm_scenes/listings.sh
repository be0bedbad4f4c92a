# shellcheck shell=bash disable=SC2016,SC2059
fine=$(sbatch --parsable -J fine -t 5 --mem 1536 --wrap true)
failed=$(sbatch --parsable --mem 2G --wrap 'exit 3')
killed=$(sbatch --parsable --mem 10 --wrap 'kill -9 $$')
recorded "$fine,$failed,$killed"
running=$(sbatch --parsable -J a-rather-long-name -t 1-2:3 -n2 --mem 100 --gres gpu:1 --comment hi --wrap 'sleep 600')
is "$running" RUNNING
waiting=$(sbatch --parsable -d "afterok:$running" --mem 100 --wrap true)
held=$(sbatch --parsable -H --mem 100 --wrap true)
await "squeue -h -j $waiting | grep -q Dependency"
t squeue | sed 's/ [0-9]:[0-9][0-9] / 0:00 /'
t squeue -l -t pd | sed 2d
t squeue --me -S -i -o '%i|%A|%F|%K|%.5j|%8u|%U|%t|%T|%l|%D|%C|%m|%b|%N|%R|%r|%P|%k|%B|%y|%g end'
t squeue -h -u "$(id -un)" -n wrap,other -O 'JobID,state:.12,name:3x,NumCPUs'
t squeue -j "$fine"
t squeue -h -t all --jobs="$fine,$failed" -S i -o '%i %t %R'
t squeue -h -j 999998,999999
fails squeue -j 999999
fails squeue -j x
fails squeue -t nonsense
t sacct -j "$fine,$failed,$killed" -o jobid,jobname%4,partition,alloccpus%-11,state,exitcode
t sacct -bX -j "$failed"
t sacct -nP -j "$fine" -j "$failed" --format=JobIdRaw,State,NodeList,Timelimit,ReqMem,User,NNodes
t sacct -pX --delimiter , --units G -j "$fine" -o jobid,reqmem,timelimitraw
t sacct -nPX -S now-1hours -E now --name fine -s cd -o jobid
t sacct -nPX --noconvert -j "$fine,$failed" -o reqmem
t squeue -h -t all -j "$fine" -o %m
t sacct -j 999999
fails sacct -o nonsense
for job in "$running" "$held" "$failed"; do
    scontrol show jobid -dd "$job" | tr ' ' '\n' |
        grep -E '^(JobId|JobName|UserId|GroupId|JobState|Reason|Restarts|ExitCode|TimeLimit|Partition|NodeList|BatchHost|NumCPUs|NumTasks|CPUs/Task|MinMemoryNode|Command|WorkDir|Comment|StdOut|StdErr|TresPerNode)=' |
        sed "s|$PWD||" | if [ "$RELEASE" -ge 2605 ]; then grep -v ^StdErr; else cat; fi # empty without -e
done
scontrol -o show job "$held" | wc -l
fails scontrol show job 999999
t scontrol show hostnames 'a[08-10],b'
t scontrol show hostlist a1,a2,b
t sinfo -o %P
t sinfo -h -o '%R %a %l %D %t %c %C %G'
t scancel "$waiting" "$held" "$running" "$fine" 999999
recorded "$running"
t sacct -nP -j "$running" -o jobid,state,exitcode | sed 's/ by [0-9]*//'
