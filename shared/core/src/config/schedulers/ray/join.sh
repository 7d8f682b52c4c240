# shellcheck shell=bash disable=SC2034,SC2154
# Joins Ray, and stays out of it once the agent has drained this node.

logs_a_drain() { grep -qs 'AUTOSCALER_DRAIN' "$1"/logs/raylet*.out; }

was_drained() {
    local session
    session=$(grep -om1 '/[^ ]*/session_[^ /]*' /run/headcount/ray.log) && (as_worker logs_a_drain "$session")
}

# A container replaces this.
prepare_ray() { need_worker ray; }

start_ray() {
    # Our Python has the head's minor version, but maybe not its patch, which Ray can do without.
    ! use_own_python ray || export RAY_DEFAULT_PYTHON_VERSION_MATCH_LEVEL=minor
    with_flags exec ray start --block --disable-usage-stats --address="$HEADCOUNT_HEAD" --node-ip-address="$HEADCOUNT_ADDRESS" \
        --num-cpus="$HEADCOUNT_CPUS" --num-gpus="$HEADCOUNT_GPUS" --memory="$HEADCOUNT_TASK_MEMORY" \
        ${HEADCOUNT_OBJECT_STORE:+"--object-store-memory=$HEADCOUNT_OBJECT_STORE"} \
        --resources="$HEADCOUNT_RESOURCES" --labels="$HEADCOUNT_LABELS"
}

# A Ray node takes work as soon as it registers. If systemd started a drained one again, work could
# land on a machine that is about to be ended. The mark is in /run, so it lasts until the next boot.
join() {
    [ ! -e /run/headcount/drained ] || return 0
    locate
    export RAY_CLOUD_INSTANCE_ID=$HEADCOUNT_INSTANCE_ID RAY_NODE_TYPE_NAME=$HEADCOUNT_POOL
    export RAY_CLOUD_INSTANCE_TYPE_NAME=$HEADCOUNT_INSTANCE_TYPE
    export RAY_NODE_ZONE=$HEADCOUNT_ZONE RAY_NODE_MARKET_TYPE=$HEADCOUNT_MARKET
    prepare_ray
    step "running ray start"
    HEADCOUNT_STATUS=0
    as_worker start_ray 2>&1 | tee /run/headcount/ray.log || HEADCOUNT_STATUS=$?
    was_drained || return "$HEADCOUNT_STATUS"
    touch /run/headcount/drained
}
