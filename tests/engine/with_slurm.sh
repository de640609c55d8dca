#!/usr/bin/env bash
# Runs a command beside a one-node Slurm, which keeps its files in the folder named first.
# Expects fresh network, host-name and process namespaces.
set -euo pipefail
ip link set lo up
# The resolver wants one address besides 127.0.0.1 before it answers for IPv4.
ip address add 127.0.0.2/8 dev lo
hostname localhost
home=$1
shift
mkdir -p "$home"/{state,spool}
head -c 1024 /dev/urandom >"$home/key"
chmod 400 "$home/key"
munged --force --key-file "$home/key" --socket "$home/munge" --pid-file "$home/munged.pid" \
  --log-file "$home/munged.log" --seed-file "$home/seed"
export SLURM_CONF=$home/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket=$home/munge
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/slurmctld.pid
SlurmdPidFile=$home/slurmd.pid
SlurmctldLogFile=$home/slurmctld.log
SlurmdLogFile=$home/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=32000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
slurmctld
slurmd
for _ in $(seq 60); do
  [ "$(sinfo --noheader --format=%t)" = idle ] && break
  sleep 1
done
"$@"
