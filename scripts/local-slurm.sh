#!/usr/bin/env bash
# Runs a command beside a one-node Slurm cluster that listens only on loopback, and then stops the cluster.
# It needs Debian's slurmctld, slurmd, slurm-client and munge, and uses none of the system's own Slurm files.
#
#   scripts/local-slurm.sh bash
set -euo pipefail
PATH=$PATH:/usr/sbin

# Slurm listens on the address of the host's name, or else on every address.
host=$(hostname -s)
if [[ $(getent ahostsv4 "$(hostname)") != 127.* ]]; then
  echo "the name $(hostname) must resolve to a loopback address; map it to 127.0.0.1 in /etc/hosts" >&2
  exit 1
fi

folder=$(mktemp -d)
chmod 755 "$folder"
daemons=()
stop() {
  scancel --full --signal=KILL --user="$(id -un)" 2>/dev/null || true
  for _ in {1..50}; do [ -n "$(squeue --noheader 2>/dev/null)" ] && sleep 0.2 || break; done
  kill "${daemons[@]}" 2>/dev/null || true
  wait
  rm -rf "$folder"
}
export SLURM_CONF=$folder/slurm.conf

port=$((20000 + RANDOM % 5000 * 2))
cat >"$SLURM_CONF" <<CONF
ClusterName=local
SlurmctldHost=$host($(getent ahostsv4 "$(hostname)" | awk 'NR == 1 { print $1 }'))
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=$port
SlurmdPort=$((port + 1))
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
KillWait=10
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=$(hostname) CPUs=4 RealMemory=4000
PartitionName=local Nodes=ALL Default=YES State=UP
PartitionName=other Nodes=ALL State=UP
CONF
mkdir "$folder/state" "$folder/spool"
trap stop EXIT

wait_for() {
  for _ in {1..150}; do "$@" && return || sleep 0.2; done
  tail "$folder"/*.log >&2
  exit 1
}
node_is_idle() { [ "$(sinfo --noheader --format=%T 2>/dev/null)" = idle ]; }

mungekey --create --keyfile="$folder/munge.key"
munged --foreground --socket="$folder/munge.socket" --key-file="$folder/munge.key" \
  --pid-file="$folder/munge.pid" --seed-file="$folder/munge.seed" &>"$folder/munged.log" &
daemons+=($!)
wait_for test -S "$folder/munge.socket"
slurmctld -D &>"$folder/slurmctld.log" &
daemons+=($!)
slurmd -D -N "$host" &>"$folder/slurmd.log" &
daemons+=($!)
wait_for node_is_idle

"$@"
