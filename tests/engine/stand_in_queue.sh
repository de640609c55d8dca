#!/usr/bin/env bash
# Acts as a command of Slurm, PBS, SGE, LSF or HTCondor, by the name that it is linked under.
# Jobs wait $QUEUE_WAIT seconds. Events are added to the file `events` beside the link.
home=$(dirname "$0") command=$(basename "$0")

run() {
  if [ "$command" = condor_submit ]; then
    # HTCondor expands "$(...)" itself. In its arguments, a doubled quote stands for one.
    arguments=$(sed -n "s/^Arguments = \"-c '\(.*\)'\"$/\1/p" "$1" |
      sed -e 's/\$([^)]*)//g' -e "s/''/'/g" -e 's/""/"/g')
    "$(sed -n 's/^Executable = //p' "$1")" -c "$arguments"
  elif grep -q '^#\$ ' "$1"; then
    # SGE ignores the first line, and takes the queue's own shell unless -S names another.
    shell=$(sed -n 's/^#\$ -S //p' "$1")
    "${shell:-tcsh}" "$1"
  else
    bash "$1"
  fi
}

case $command in
sbatch | qsub | bsub | condor_submit)
  number=1
  until mkdir "$home/$number" 2>/dev/null; do number=$((number + 1)); done
  cat "$@" >"$home/$number.sh"
  echo submitted >>"$home/events"
  set -m
  (
    sleep "$QUEUE_WAIT"
    echo started >>"$home/events"
    run "$home/$number.sh"
  ) </dev/null &>/dev/null &
  echo $! >"$home/$number.pid"
  echo "Job submitted to cluster $number."
  ;;
scancel | qdel | bkill | condor_rm) kill -- "-$(cat "$home/${1%.0}.pid")" ;;
squeue) cat "$home/answer" ;;
esac
