# Runs as an ordinary user of lab/gridengine, and leaves what mpidoctor says of each job in NAME.json.
set -eu
mkdir work; cd work; cp /run/takes .
submit() { # NAME CODE [OPTION...]
  printf '%s\n' "$2" >"$1"
  qsub -terse -cwd -V "${@:3}" "$1" | cut -d. -f1 >"$1.id"
}
explain() { mpidoctor explain --json --job "$(<"$1.id")${3:-}" >"${2:-$1}.json" || [[ $? == 1 ]]; }
has_ended() { ! qstat -j "$(<"$1.id")" && qacct -j "$(<"$1.id")"; } &>/dev/null
hold='import time; x = bytearray(90 << 20); time.sleep(600)'

submit watched 'mpidoctor run --out record -- mpirun.openmpi -np 2 ./takes 4000; mpidoctor explain --json record >run.json' \
  -pe mpi 2 -l h_vmem=1500M
submit vague 'mpidoctor run --out rough -- ./takes 4000 vaguely; mpidoctor explain --json rough >rough.json' -l h_vmem=1500M
submit inside 'mpidoctor run --out small -- ./takes 1; mpidoctor explain --json small >small.json
  python3 -c "from mpidoctor.schedulers.known import *; print(seconds_left(), allocated_nodes())" >left' \
  -pe mpi 2 -l h_vmem=1500M,h_rt=1:00:00
submit deleted 'echo started; sleep 600' -l h_vmem=200M,h_rt=600 -o 'own-$JOB_ID.log' -j y
submit slow 'sleep 600' -l h_vmem=200M,h_rt=2
submit together "for _ in 1 2 3; do python3 -c '$hold' & done; wait" -l h_vmem=200M,h_rt=600
submit refused "python3 -c 'bytearray(1 << 30)'" -l h_vmem=200M
submit healthy 'qrsh -inherit node01 true' -pe mpi 2 -l h_vmem=200M,h_rt=600
submit buggy "python3 -c '1 / 0'" -l h_vmem=200M
submit array "[ \$SGE_TASK_ID != 2 ] || python3 -c 'bytearray(1 << 30)'" -t 1-3 -l h_vmem=200M
submit misplaced true -o /absent/out

until [[ -s own-$(<deleted.id).log ]]; do sleep 0.2; done
explain deleted running
qdel "$(<deleted.id)"
for job in refused slow together deleted healthy buggy array; do
  until has_ended $job; do sleep 0.3; done
  explain $job
done
explain array array-task .3
until qstat -j "$(<misplaced.id)" | grep -q '^error reason'; do sleep 0.3; done
explain misplaced
for job in watched vague inside; do until has_ended $job; do sleep 0.3; done; done
mpidoctor explain --job 999 2>unknown || true
