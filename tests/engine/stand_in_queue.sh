#!/usr/bin/env bash
# Acts as sbatch, scancel, squeue, qsub or qdel, by the name that it is linked under.
# Jobs wait $QUEUE_WAIT seconds. Events are added to the file `events` beside the link.
home=$(dirname "$0")
case $(basename "$0") in
sbatch | qsub)
  echo submitted >>"$home/events"
  number=$(grep -c submitted "$home/events")
  cp "$1" "$home/$number.sh"
  set -m
  (
    sleep "$QUEUE_WAIT"
    echo started >>"$home/events"
    bash "$home/$number.sh"
  ) </dev/null &>/dev/null &
  echo $! >"$home/$number.pid"
  echo "$number"
  ;;
scancel | qdel) kill -- "-$(cat "$home/$1.pid")" ;;
squeue) cat "$home/answer" ;;
esac
