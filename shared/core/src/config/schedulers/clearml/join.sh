# shellcheck shell=bash disable=SC2034,SC2154
# Joins ClearML by running a worker, or one for each of the lists of GPUs in HEADCOUNT_GPU_LISTS.

# ClearML reads one file only, so the pool's text goes after a copy of the user's own.
write_conf() {
    cat "${CLEARML_CONFIG_FILE:-$HOME/clearml.conf}" 2>/dev/null || true
    printf '\n%s\n' "$HEADCOUNT_CONF"
} >/run/headcount/clearml.conf

# The worker polls a queue of its own, the gate, ahead of the real ones. It can't start until the
# agent has made the gate, and it exits between two tasks once the gate has been deleted.
start_worker() {
    use_own_python clearml-agent || true
    [ -z "${HEADCOUNT_CONF:-}" ] || export CLEARML_CONFIG_FILE=/run/headcount/clearml.conf
    mapfile -t HEADCOUNT_ARGUMENTS <<<"$HEADCOUNT_QUEUES"
    [ -z "${CLEARML_DOCKER_IMAGE:-}" ] || HEADCOUNT_ARGUMENTS+=(--docker "$CLEARML_DOCKER_IMAGE")
    with_flags exec clearml-agent daemon ${1:+"--gpus=$1"} --queue "$HEADCOUNT_GATE" "${HEADCOUNT_ARGUMENTS[@]}"
}

# end_task GROUP: ends what a worker that has died was running. The agent puts that task back in its
# queue, and it must not run twice at once. torchrun's processes leave the group, but keep the variable.
end_task() {
    # shellcheck disable=SC2046 # They are numbers.
    kill -KILL -- "-$1" $(grep -lzxF "CLEARML_WORKER_ID=$CLEARML_WORKER_ID" /proc/[0-9]*/environ | cut -d/ -f3) || true
    docker ps -qf "label=clearml-worker-id=$CLEARML_WORKER_ID" | xargs -r docker kill || true
} 2>/dev/null

# keep_worker [GPUS]: starts the worker again whenever it exits, unless it fails three times running.
keep_worker() {
    export CLEARML_WORKER_ID=headcount-$HEADCOUNT_CLUSTER:$HEADCOUNT_POOL:$HEADCOUNT_INSTANCE_TYPE:$HEADCOUNT_INSTANCE_ID${1:+:gpu$1}
    HEADCOUNT_FAILURES=0
    while ((HEADCOUNT_FAILURES < 3)); do
        HEADCOUNT_BEGAN=$SECONDS
        set -m
        as_worker start_worker "$1" &
        set +m
        echo $! >"/run/headcount/group-$1"
        wait $! || true
        # If `stop` has ended the worker, it ends us in this pause, and gives the task time to exit.
        sleep 2
        end_task $!
        rm -f "/run/headcount/group-$1"
        ((SECONDS < HEADCOUNT_BEGAN + 60)) || HEADCOUNT_FAILURES=0
        [[ $(tail -n 3 "/run/headcount/worker-$1.log") == *"Could not find queue"*"$HEADCOUNT_GATE"* ]] || ((++HEADCOUNT_FAILURES))
    done
}

join() {
    export HEADCOUNT_GATE=headcount-$HEADCOUNT_CLUSTER-gate-$HEADCOUNT_INSTANCE_ID CLEARML_AGENT_CRASH_ON_EXCEPTION=1
    [ "${HEADCOUNT_GPU_LISTS-all}" ] || fail "This machine has fewer GPUs than gpus_per_worker."
    need_worker clearml-agent
    if [ -n "${HEADCOUNT_CONF:-}" ]; then
        install -m 600 -o "${HEADCOUNT_USER:-root}" /dev/null /run/headcount/clearml.conf
        (as_worker write_conf)
    fi
    step "running clearml-agent"
    while read -r HEADCOUNT_GPU_LIST; do
        keep_worker "$HEADCOUNT_GPU_LIST" </dev/null 2>&1 | tee "/run/headcount/worker-$HEADCOUNT_GPU_LIST.log" &
    done <<<"${HEADCOUNT_GPU_LISTS:-}"
    # One worker's failure must not end the others' tasks.
    wait
    return 1
}

# A worker that outlived its task would report it as failed, aborted or even completed, and it would
# never run again. So the workers go first, without a word, and the agent requeues their tasks.
before_stop() { cat /run/headcount/group-* | xargs -r bash -c 'kill -KILL "$@"' bash; }
