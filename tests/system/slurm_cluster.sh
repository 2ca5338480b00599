# shellcheck shell=bash
# A real one-node Slurm for one script, with its own key, settings and state in a temporary folder.
# It uses no cgroups. The script calls `enter_namespace "$@"` and then `start_cluster`.

NODE_CPUS=${NODE_CPUS:-4}

# enter_namespace ARGUMENT...: starts the script again, with only loopback for a network.
enter_namespace() {
    # With a pid namespace too, no daemon or job outlives the script however it ends.
    local unshare=(unshare --net --pid --kill-child --mount-proc)
    PATH=$PATH:/usr/sbin
    if [[ -z ${IN_NAMESPACE:-} ]]; then
        hash slurmctld slurmd sbatch munged ip || skip "Slurm is not installed"
        { ((EUID == 0)) && "${unshare[@]}" true; } || skip "starting Slurm needs root"
        IN_NAMESPACE=1 exec "${unshare[@]}" bash "$0" "$@"
    fi
    unset "${!SLURM_@}" "${!SBATCH_@}"
    # Slurm resolves no IPv4 address while 127.0.0.1 is the only one.
    ip link set lo up && ip address add 127.0.0.2/8 dev lo || exit 1
}

write_slurm_settings() {
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket=$cluster/munge.socket
StateSaveLocation=$cluster/state
SlurmdSpoolDir=$cluster/spool
SlurmctldPidFile=$cluster/slurmctld.pid
SlurmdPidFile=$cluster/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
GresTypes=gpu
NodeName=node NodeAddr=127.0.0.1 NodeHostname=$(hostname -s) CPUs=$NODE_CPUS RealMemory=2000 Gres=gpu:2
PartitionName=main Nodes=node Default=YES
PartitionName=short Nodes=node MaxTime=1-00:30:00
END
    # Two harmless devices stand in for GPUs.
    printf 'Name=gpu File=%s\n' /dev/zero /dev/full >"$cluster/gres.conf"
}

# start_daemon COMMAND...: they are stopped in the reverse order.
start_daemon() {
    "$@" >"$cluster/$1.log" 2>&1 &
    daemons=("$!" "${daemons[@]}")
}

node_is_idle() {
    [[ $(sinfo --noheader --partition main --format %T) == idle ]]
}

queue_is_empty() {
    local jobs
    jobs=$(squeue --noheader) && [[ -z $jobs ]]
}

empty_the_queue() {
    scancel --user root
    wait_until queue_is_empty
}

stop_cluster() {
    local pid
    (PATIENCE_S=10 empty_the_queue)
    for pid in "${daemons[@]}"; do
        kill "$pid" && wait "$pid"
    done
    rm -rf "$cluster"
}

start_cluster() {
    cluster=$(mktemp -d) daemons=()
    # shellcheck disable=SC2034 # For wait_until.
    scratch=$cluster
    export SLURM_CONF=$cluster/slurm.conf
    trap stop_cluster EXIT
    chmod 755 "$cluster"
    mkdir "$cluster/state" "$cluster/spool"
    write_slurm_settings
    mungekey --create --keyfile "$cluster/munge.key"
    start_daemon munged --foreground --key-file "$cluster/munge.key" \
        --socket "$cluster/munge.socket" --pid-file "$cluster/munge.pid" \
        --seed-file "$cluster/munge.seed"
    wait_until munge --no-input --socket "$cluster/munge.socket"
    start_daemon slurmctld -D
    start_daemon slurmd -D -N node
    (wait_until node_is_idle) || fail "Slurm did not start: $(tail -n 20 "$cluster"/*.log)"
}
