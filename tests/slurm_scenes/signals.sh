# shellcheck shell=bash disable=SC2016,SC2059
cat >listen.py <<'END'
import os, signal, sys, time
name = sys.argv[1]
for number in signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP:
    signal.signal(number, lambda got, _: print(signal.Signals(got).name, file=open(name, "a")))
open(name, "w").close()
if name == "script":
    os.spawnlp(os.P_NOWAIT, "python3", "python3", "listen.py", "child")
    os.spawnlp(os.P_NOWAIT, "srun", "srun", "/usr/bin/env", "-i", sys.executable, "listen.py", "step")
time.sleep(600)
END
job=$(sbatch --parsable --wrap 'exec python3 listen.py script')
await '[ -e script ] && [ -e child ] && [ -e step ]'
t scancel --signal SIGUSR1 "$job"
await 'grep -q USR1 step'
t scancel -b -s USR2 "$job"
await 'grep -q USR2 script'
tail script child step
t scancel -f -s HUP "$job"
await 'grep -q HUP script && grep -q HUP child'
t scancel "$job"
is "$job" CANCELLED
