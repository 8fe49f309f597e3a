#!/bin/bash
# Runs a command beside a one-node Slurm that lives in its own namespaces. Needs root.
set -euo pipefail
[[ -n ${LUCFLOW_PRIVATE_NETWORK:-} ]] || LUCFLOW_PRIVATE_NETWORK=1 exec unshare --net --mount bash "$0" "$@"

ip link set lo up
ip address add 127.0.0.2/8 dev lo # name look-ups need an address besides 127.0.0.1
home=$(mktemp -d)
chmod 755 "$home"
trap 'kill $(jobs -p) 2>/dev/null; wait; rm -rf "$home"' EXIT

# Snakemake clears SLURM_CONF, so the file must be in its usual place.
mount --types tmpfs none /etc/slurm
cat >/etc/slurm/slurm.conf <<CONF
ClusterName=lucflow
SlurmctldHost=$(hostname -s)(127.0.0.1)
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=2 RealMemory=8000
PartitionName=test Nodes=ALL Default=YES
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0
ProctrackType=proctrack/linuxproc
AuthInfo=socket=$home/socket
StateSaveLocation=$home/state
SlurmdSpoolDir=$home/spool
SlurmctldPidFile=$home/controller.pid
SlurmdPidFile=$home/node.pid
MinJobAge=3600
MailProg=/bin/true
CONF
mkdir "$home/state" "$home/spool"

wait_for() { timeout 60 bash -c "until $1; do sleep 0.2; done" || { tail "$home"/*.log; exit 1; }; }
mungekey --keyfile "$home/key"
munged -F --key-file "$home/key" -S "$home/socket" --pid-file "$home/munge.pid" \
    --seed-file "$home/seed" &>"$home/munge.log" &
wait_for "test -S $home/socket"
slurmctld -D &>"$home/controller.log" &
slurmd -D &>"$home/node.log" &
wait_for "sinfo --noheader --format %T 2>/dev/null | grep -q idle"
"$@"
