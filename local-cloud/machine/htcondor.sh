# shellcheck shell=bash
# Sets up HTCondor on the local head, which is its central manager and its access point, and starts
# and stops the daemons. init.sh sources this. Nodes fetch their token from SSM.

install_scheduler() {
    # The rest is what users are told to do, so that the tests cover it.
    printf '%s\n' "CONDOR_HOST = $ADDRESS" 'DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD' \
        {UID,FILESYSTEM,TRUST}'_DOMAIN = local' >/etc/condor/config.d/20-head.conf
    cp "$HERE/../../infra/examples/htcondor.conf" /etc/condor/config.d/90-headcount.conf
    # With quicker cycles still, a parallel job is given the same slot twice, and may wait for minutes.
    printf '%s\n' NEGOTIATOR_{INTERVAL,CYCLE_DELAY,MIN_INTERVAL}' = 4' 'SCHEDD_MIN_INTERVAL = 2' \
        'SCHEDD_INTERVAL = 8' \
        'DAGMAN_USE_STRICT = 0' >/etc/condor/config.d/95-quick.conf
    start_scheduler
    bash -e "$HERE/../../shared/core/src/config/schedulers/htcondor/tokens.sh"
    aws ssm put-parameter --name /headcount/local/condor-token --type SecureString \
        --value "$(cat /etc/condor/headcount/headcount)"
    chmod 755 "$DISK/.."
    chmod 777 "$DISK/../work"
}

start_scheduler() {
    setsid condor_master -f >>/var/log/condor_master.log 2>&1 </dev/null &
    echo $! >/run/scheduler.pid
    until condor_status -schedd -af Name 2>/dev/null | grep -q .; do
        kill -0 $! || { tail /var/log/condor_master.log /var/log/condor/MasterLog >&2 && return 1; }
        sleep 0.3
    done
}

# A fast shutdown leaves the jobs running on their nodes.
stop_scheduler() {
    kill -QUIT "$(cat /run/scheduler.pid)"
    while kill -0 "$(cat /run/scheduler.pid)" 2>/dev/null; do sleep 0.1; done
}

# configure LINE...: adds settings, where they replace earlier ones, and has the daemons read them.
configure() {
    printf '%s\n' "$@" >>/etc/condor/config.d/96-changes.conf
    condor_reconfig >/dev/null
}

as_user() { setpriv --reuid=tester --regid=tester --clear-groups "$@"; }

# submit [ARGUMENT...] SCRIPT: submits it as the user, with those arguments of `condor_submit`.
submit() {
    local script=${*: -1} queue=(-queue 1)
    chmod a+rx "$script"
    [[ " $* " != *' -queue '* ]] || queue=()
    as_user condor_submit -terse "executable=$script" "${@:1:$#-1}" "${queue[@]}" </dev/null
}
