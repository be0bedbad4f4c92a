# shellcheck shell=bash disable=SC2016,SC2059
# Which #SBATCH lines count, how they are split, and what beats them.
try() {
    printf "$1" >job.sh
    shift
    echo "--- $(tr '\n\r\0' '|~0' <job.sh) $*"
    job=$(sbatch --parsable --hold "$@" job.sh 2>>stderr) || { echo refused; return; }
    squeue -h -j "$job" -o '%i [%j] [%k] %C %l %b'
    scancel "$job"
}
try '#!/bin/sh\n#SBATCH -J a # c\n\n  # x\n#SBATCH --comment="a b#c" -c2\ntrue\n#SBATCH -J late\n'
try '#!/bin/sh\n  #SBATCH -J indented\n# SBATCH -c2\n##SBATCH -c3\n#sbatch -c4\n'
try '#!/bin/sh\n#SBATCH-J glued\n#SBATCH --comment=a#b'
try '#!/bin/sh\n#SBATCH\t-J\n#SBATCH nextline\n'
try '#!/bin/sh\n#SBATCH --job=short --time 90:30 -n2 -c2 --gres=gpu:2\n'
try '#!/bin/sh\n#SBATCH --comment="a\\"b\\\\c" -J x\\#y\n'
try '#!/bin/sh\n#SBATCH -t 0:05 -t 1-2\n#SBATCH -N 1-3 --tasks-per-node=3\n'
try '#!/bin/sh\n#SBATCH -t 0:05 --mail-type=END --mail-user=me@example.org\n'
try '#!/bin/sh\n#SBATCH -J script -t 5 -c2 --mem=1G\n' -J typed -c3
SBATCH_JOB_NAME=variable SBATCH_TIMELIMIT=7 try '#!/bin/sh\n#SBATCH -J script -t 5\n' -t 9
if [ "$RELEASE" -ge 2411 ]; then # 22.05 refuses an escaped space
    try '#!/bin/sh\n#SBATCH --comment=a\\ b\n'
    try '#!/bin/sh\n#SBATCH -J a\\ \\ b\\\\ -c2\n'
fi
try '#!/bin/sh\n#SBATCH -J a word\n'
try '#!/bin/sh\n#SBATCH -J "open\n'
try '#!/bin/sh\n#SBATCH --nonsense\n'
try '#!/bin/sh\n#SBATCH --time = 5\n'
try '#!/bin/sh\n#SBATCH --mem=10 --mem-per-cpu=10\n'
try '#!/bin/sh\n#SBATCH -c 0\n'
try '#!/bin/sh\n#SBATCH --gres=fpga:1\n'
try '#!/bin/sh\r\n#SBATCH -J a\r\n'
try '\xef\xbb\xbf#!/bin/sh\n'
try '\n#!/bin/sh\n'
try '#!/bin/sh\n\0\n'
try ' \n'
try ''
fails sbatch absent.sh
fails sbatch --wrap true job.sh
