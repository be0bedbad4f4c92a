# shellcheck shell=bash disable=SC2016,SC2059
# What is run, where, and with which files.
mkdir sub
printf '#!/bin/bash\n#SBATCH -o out-%%x-%%j-%%4j-%%u-%%%%.txt\nprintf "[%%s]" "$@" "${PWD##*/}"; echo; echo e >&2\n' >job.sh
job=$(sbatch --parsable --hold job.sh 'a b' --hold '')
echo 'echo changed' >job.sh
t scontrol release "$job"
printf '#!/usr/bin/python3\n#SBATCH -J piped\nprint("python")\n' | t sbatch
t sbatch -o itself --wrap 'basename "$0"; test -f "$(realpath "$0")" && echo is a file'
echo typed >sub/in
t sbatch -D sub -i in -o o -e e --wrap 'cat; echo "${PWD##*/} ${SLURM_SUBMIT_DIR##*/}" >&2'
echo old | tee kept >lost
t sbatch -Q -o kept --open-mode=append --wrap 'echo new'
t sbatch --wait -o lost --wrap 'echo new; exit 7'
await '[ -z "$(squeue -h)" ]'
tail out-* slurm-*.out sub/o sub/e kept lost itself
