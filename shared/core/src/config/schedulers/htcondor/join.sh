# shellcheck shell=bash disable=SC2034,SC2154
# Joins HTCondor with one partitionable slot, under the name INSTANCE@headcount-CLUSTER.

# The token lets this node into the pool. It is also the key that signed the agent's token, so the
# node can check the agent without holding a key that the pool trusts.
store_token() {
    [ -n "${CONDOR_TOKEN:-}" ] || fail "The pool has no secret CONDOR_TOKEN, without which a node can't join."
    install -d -m 700 /run/headcount/condor
    (umask 077 && echo "${CONDOR_TOKEN//[[:space:]]/}" >/run/headcount/condor/headcount)
}

# The agent opens a node by setting HeadcountOpen in its ad, which a startd forgets when it ends. So
# a node is closed whenever its daemon starts. STARTD.START outranks a START in any later file.
#
# Whoever may write to a startd can change its ad. So only the agent's token may, and not local users.
configure() {
    local name=$HEADCOUNT_INSTANCE_ID@headcount-$HEADCOUNT_CLUSTER
    cat <<CONF
CONDOR_HOST = $HEADCOUNT_HEAD
DAEMON_LIST = MASTER STARTD
NETWORK_INTERFACE = $HEADCOUNT_ADDRESS
MASTER_NAME = $name
STARTD_NAME = $name
NUM_CPUS = $HEADCOUNT_CPUS
MEMORY = $HEADCOUNT_MEMORY_MIB
use feature : PartitionableSlot
STARTD.START = MY.HeadcountOpen =?= true && (\$(START))
UPDATE_INTERVAL = 30
MASTER_NEW_BINARY_RESTART = NO
use security : strong
TRUST_DOMAIN = headcount
SEC_DEFAULT_AUTHENTICATION_METHODS = IDTOKENS
SEC_READ_AUTHENTICATION = REQUIRED
SEC_TOKEN_SYSTEM_DIRECTORY = /run/headcount/condor
SEC_PASSWORD_DIRECTORY = /run/headcount/condor
CONF
    printf 'ALLOW_%s = condor@headcount\n' READ WRITE DAEMON NEGOTIATOR ADMINISTRATOR
    ((HEADCOUNT_GPUS == 0)) || echo 'use feature : GPUs'
    if [ -n "${HEADCOUNT_SCRATCH:-}" ]; then
        install -d -o condor "$HEADCOUNT_SCRATCH/condor"
        echo "EXECUTE = $HEADCOUNT_SCRATCH/condor"
    fi
    echo "$HEADCOUNT_CONF"
}

# A daemon would only note a bad token in its own log. A central manager that is down is waited for.
check_token() {
    local answer
    step "trying the token on $HEADCOUNT_HEAD"
    answer=$(condor_ping -type collector -verbose ADVERTISE_STARTD 2>&1) || true
    [[ $answer != *AUTHENTICATE:1003:* ]] || fail "The central manager does not accept CONDOR_TOKEN. $answer"
}

join() {
    command -v condor_master >/dev/null || TMPDIR=/tmp install_daemon
    systemctl mask --now condor.service
    store_token
    forget_secrets
    configure >/etc/condor/config.d/99-headcount.conf
    check_token
    step "running condor_master"
    condor_master -f
}

# A fast shutdown has HTCondor requeue the jobs at once, however they would exit on a gentler signal.
# The master leaves our process group, and misses a signal while it starts.
before_stop() {
    while pkill -QUIT -x condor_master && ((SECONDS < 45)); do sleep 0.2; done
    pkill -KILL -x condor_master
}
