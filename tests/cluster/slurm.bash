# A real Slurm of one node, which listens on loopback only and keeps all its files in one folder.

# wait_until COMMAND...
wait_until() {
    local deadline=$((SECONDS + 120))
    until "$@"; do
        if ((SECONDS > deadline)); then
            echo "gave up waiting for: $*" >&2
            return 1
        fi
        sleep 0.1
    done
}

# Below the ports that the kernel hands out by itself.
free_port() {
    local port
    while port=$((20000 + RANDOM % 10000)) && [[ -n $(ss -Htan "sport = :$port") ]]; do :; done
    echo $port
}

write_slurm_config() {
    local folder=$1 host
    host=$(hostname -s)
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=$host(127.0.0.1)
SlurmctldPort=$(free_port)
SlurmdPort=$(free_port)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
MailProg=/bin/true
MessageTimeout=60
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=16
PartitionName=all Nodes=ALL Default=YES
END
}

# start_daemon FOLDER COMMAND...: bats waits for whatever holds descriptor 3.
start_daemon() {
    local folder=$1
    shift
    "$@" </dev/null &>"$folder/$1.log" 3>&- &
    echo $! >>"$folder/daemons"
}

has_ended() {
    [[ $(ps -o state= -p "$1") != [^Z]* ]]
}

node_is_idle() {
    [[ $(timeout 5 sinfo --noheader --format=%T 2>/dev/null) == idle ]]
}

# unless_a_daemon_ended FOLDER COMMAND...: spares the wait for what can no longer come.
unless_a_daemon_ended() {
    local daemon
    while read -r daemon; do
        ! has_ended "$daemon" || return 0
    done <"$1/daemons"
    "${@:2}"
}

# slurm_start FOLDER
slurm_start() {
    local folder=$1
    # None of a real cluster's settings may reach the test, whose commands would then go there.
    unset "${!SLURM_@}" "${!SBATCH_@}" "${!SRUN_@}" "${!SQUEUE_@}" "${!SCANCEL_@}" "${!SINFO_@}"
    export SLURM_CONF=$folder/slurm.conf PATH=$PATH:/usr/sbin
    mkdir -p "$folder/state" "$folder/spool"
    write_slurm_config "$folder"
    mungekey --create --keyfile="$folder/munge.key" || return
    start_daemon "$folder" munged --foreground --force --key-file="$folder/munge.key" \
        --socket="$folder/munge.socket" --pid-file="$folder/munged.pid" \
        --seed-file="$folder/munge.seed"
    wait_until unless_a_daemon_ended "$folder" test -S "$folder/munge.socket" || return
    start_daemon "$folder" slurmctld -D
    start_daemon "$folder" slurmd -D
    wait_until unless_a_daemon_ended "$folder" node_is_idle && node_is_idle
}

queue_is_empty() {
    [[ -z $(squeue --noheader) ]]
}

cancel_all_jobs() {
    scancel --partition=all
    wait_until queue_is_empty
}

# slurm_stop FOLDER
slurm_stop() {
    local daemon
    [[ -f $1/daemons ]] || return 0
    for daemon in $(tac "$1/daemons"); do
        kill "$daemon" 2>/dev/null || continue
        wait_until has_ended "$daemon" || kill -KILL "$daemon"
    done
}
