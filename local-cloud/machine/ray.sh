# shellcheck shell=bash
# Starts and stops Ray on the local head, and submits work to it. init.sh sources this.

export RAY_ADDRESS=10.77.0.1:6379

install_scheduler() {
    # Only init.sh knows $HERE, and later commands on the head need the same files.
    ln -s "$HERE" /run/machine
    start_scheduler
}

# start_scheduler [SYSTEM-CONFIG]
#
# The head has no CPUs, so that every task needs a node. --no-monitor turns Ray's own autoscaler
# off. With Ray's own keep-alive, a driver takes seven minutes to give up on a machine that has lost
# its power.
start_scheduler() {
    local keepalive='{"grpc_client_keepalive_time_ms": 10000, "grpc_client_keepalive_timeout_ms": 10000}'
    /run/machine/bin/ray start --head --num-cpus=0 --no-monitor --include-dashboard=false --disable-usage-stats \
        --node-ip-address=10.77.0.1 --system-config="${1:-$keepalive}" >>/var/log/ray.log 2>&1 </dev/null
}

# Kills every process that runs a program of Ray's. The head's /proc lists only the head's own.
stop_scheduler() {
    local process
    for process in /proc/[0-9]*; do
        ! grep -qs "^$HEADCOUNT_TOOLS/ray/" "$process/cmdline" || kill -KILL "${process#/proc/}"
    done
    sleep 1
}

# Runs ray_driver.py, which has its own usage.
drive() { /run/machine/bin/ray python -u /run/machine/ray_driver.py "$@"; }

# submit [--tasks COUNT] [--nodes COUNT] SCRIPT: returns once the tasks are submitted. Ray cancels
# the tasks of a program that exits, so the driver stays in the background until they are done.
submit() {
    local submitted
    submitted=$(mktemp -u -p /run)
    drive submit --then-touch "$submitted" "$@" >>/var/log/drivers.log 2>&1 </dev/null &
    while kill -0 $! 2>/dev/null && [ ! -e "$submitted" ]; do sleep 0.1; done
    [ -e "$submitted" ] || { tail -n 3 /var/log/drivers.log >&2 && return 1; }
}
