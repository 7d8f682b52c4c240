# shellcheck shell=bash disable=SC2034,SC2154
# Joins Slurm as a dynamic node, named by its instance id.

# Slurm's daemons prove who they are to each other through munge, with a key that they share. munge
# is restarted once in each boot, since a setup command may have replaced the key too. After that
# jobs may be using it, so only a new key is worth a restart.
start_munge() {
    step "starting munge"
    if [ -n "${MUNGE_KEY:-}" ] && ! printf %s "$MUNGE_KEY" | base64 -d | cmp -s - /etc/munge/munge.key; then
        rm -f /run/headcount/munge
        mkdir -p /etc/munge
        (umask 077 && printf %s "$MUNGE_KEY" | base64 -d >/etc/munge/munge.key)
        chown munge: /etc/munge/munge.key
    fi
    if [ -e /run/headcount/munge ]; then systemctl start munge; else systemctl restart munge; fi
    touch /run/headcount/munge
}

# An announcement is a line for /etc/hosts in a munge credential. It counts only if root made it, or
# any user could send a node's name to a machine of their choice.
read_announcement() {
    text=$(unmunge --keys=UID) && awk 'NR == 1 && !/^UID: .*\(0\)$/ { exit } NR > 2' <<<"$text"
}

# The machine's own names stay first, so that `hostname -f` gives what it did.
own_host_line() { printf '%s\n' "$HEADCOUNT_ADDRESS" "$(hostname -f 2>/dev/null)" "$(hostname)" "$HEADCOUNT_INSTANCE_ID" | uniq | xargs; }

# Swaps names with the other nodes once Slurm lists this one. The comment tells the agent that a job
# may now span them.
meet_peers() {
    until scontrol show node "$HEADCOUNT_INSTANCE_ID" >/dev/null 2>&1; do sleep 0.3; done
    peers=$(sinfo --all -hN -o '%o %n %N %f' | awk -v own="$HEADCOUNT_ADDRESS" '$1 != own && $4 ~ /(^|,)headcount-/ { print $1, $2, $3 }')
    add_hosts <<<"$peers"
    cut -d' ' -f1 <<<"$peers" | sort -u | announce "$(own_host_line | munge)"
    scontrol show node "$HEADCOUNT_INSTANCE_ID" | grep -q '^ *Comment=[^(]' ||
        scontrol update "nodename=$HEADCOUNT_INSTANCE_ID" 'comment=headcount: its name resolves'
}

# Slurm gives out whole cores once it knows of threads, which would halve the one-CPU jobs that a
# node holds. So only a node that was launched for a job which asks about them tells it.
hardware() {
    if [ -n "${HEADCOUNT_TOPOLOGY:-}" ]; then
        threads=$(LC_ALL=C lscpu | awk '/^ *Thread/ { print $NF }')
        ((threads && HEADCOUNT_CPUS % threads == 0)) || threads=1
        echo -n " Sockets=1 CoresPerSocket=$((HEADCOUNT_CPUS / threads)) ThreadsPerCore=$threads"
    fi
    # Slurm drains a node that claims more than it has, and df rounds up.
    df -Pm "${HEADCOUNT_SCRATCH:-}" 2>/dev/null | awk 'NR == 2 && $2 { printf " TmpDisk=%d", $2 * 0.99 }'
}

# The node registers drained, so no job starts here until the agent opens it.
join() {
    command -v slurmd >/dev/null || TMPDIR=/tmp install_daemon
    start_munge
    forget_secrets
    own_host_line | add_hosts live
    if [ ! -e "${SLURM_CONF:-/etc/slurm/slurm.conf}" ]; then
        # Slurm's commands look for what slurmd has fetched, unless they are told of a file.
        unset SLURM_CONF
        set -- --conf-server "$HEADCOUNT_HEAD"
    fi
    if command -v scontrol sinfo >/dev/null; then
        # This feature has the agent wait for `meet_peers`.
        HEADCOUNT_FEATURES+=,headcount_hosts
        listen_for_peers
        meet_peers &
    fi
    step "running slurmd"
    # Slurm fills the nodes of lowest weight first: the small ones, and those with no GPU.
    slurmd -D -Z -N "$HEADCOUNT_INSTANCE_ID" "$@" --conf "CPUs=$HEADCOUNT_CPUS$(hardware) Weight=$HEADCOUNT_CPUS${HEADCOUNT_GRES:+000} RealMemory=$HEADCOUNT_MEMORY_MIB State=DRAIN Feature=$HEADCOUNT_FEATURES${HEADCOUNT_GRES:+ Gres=$HEADCOUNT_GRES}"
}

# A slurmstepd that outlived its job at a shutdown would report it as failed or even as completed,
# and it would never run again. So those go first, and the job is requeued with the node's eviction.
before_stop() { [ "$(systemctl is-system-running)" != stopping ] || pkill -KILL -x slurmstepd; }
