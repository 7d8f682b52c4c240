#!/bin/bash
# Runs on every boot. The pool's settings and the scheduler's `join` follow, then a call of `main`.
set -euo pipefail

LOG=/var/log/headcount-boot.log
STATE=/var/lib/headcount
SECRET_VALUES=()
STEP=starting

metadata() {
    local base=${AWS_EC2_METADATA_SERVICE_ENDPOINT:-http://169.254.169.254} token
    local curl=(curl -fsS --noproxy '*' --max-time 5 --retry 5)
    token=$("${curl[@]}" -X PUT -H 'X-aws-ec2-metadata-token-ttl-seconds: 60' "${base%/}/latest/api/token")
    "${curl[@]}" -H "X-aws-ec2-metadata-token: $token" "${base%/}/latest/meta-data/$1"
}

cloud() { aws --region "$REGION" --output text "$@"; }

# tell EVENT [LOG]. The log travels as base64, so that nothing in it needs quoting.
tell() {
    local queue body
    printf -v body '{"source":"headcount.node","event":"%s","instance_id":"%s","time":"%s","log_base64":"%s"}' \
        "$1" "$HEADCOUNT_INSTANCE_ID" "$(date -u +%FT%TZ)" "$(printf %s "${2:-}" | base64 -w0)"
    queue=$(cloud sqs get-queue-url --queue-name "headcount-$HEADCOUNT_CLUSTER-events" --query QueueUrl)
    cloud sqs send-message --queue-url "$queue" --message-body "$body" >/dev/null
}

report_failure() {
    local status=$? text secret line
    ((status)) || return 0
    set +e
    text=$(tail -n 20 "$LOG")
    for secret in ${SECRET_VALUES[@]+"${SECRET_VALUES[@]}"}; do
        while IFS= read -r line; do
            [ -z "$line" ] || text=${text//"$line"/[secret]}
        done <<<"$secret"
    done
    tell failed "$(tail -c 2000 <<<"$text")"$'\n'"$STEP failed with status $status"
}

# mount_at PATH MOUNT-ARGUMENTS...
mount_at() {
    local path=$1
    shift
    STEP="mounting $path"
    mkdir -p "$path"
    mountpoint -q "$path" || mount "$@" "$path"
}

# secret NAME AWS-ARGUMENTS...
secret() {
    local name=$1 value
    shift
    STEP="fetching the secret $name"
    value=$(cloud "$@")
    SECRET_VALUES+=("$value")
    SECRET_NAMES+=("$name")
    export "$name=$value"
}

# run LABEL COMMAND
run() {
    STEP=$1
    bash -eo pipefail -c "$2"
}

# What the machine has, if that is less than its type is advertised with.
usable_memory_mib() {
    awk -v most="$HEADCOUNT_MEMORY_MIB" '/^MemTotal:/ { m = int($2 / 1024); print (m < most ? m : most) }' /proc/meminfo
}

# A daemon hands its environment on to other people's jobs.
forget_secrets() { unset ${SECRET_NAMES[@]+"${SECRET_NAMES[@]}"}; }

main() {
    SECRET_NAMES=()
    export HOME=${HOME:-/root}
    mkdir -p "$STATE"
    (umask 077 && : >"$LOG")
    exec >>"$LOG" 2>&1 </dev/null
    HEADCOUNT_INSTANCE_ID=$(metadata instance-id)
    REGION=$(metadata placement/region)
    trap report_failure EXIT
    settings
    HEADCOUNT_ADDRESS=$(metadata local-ipv4)
    HEADCOUNT_MEMORY_MIB=$(usable_memory_mib)
    export HEADCOUNT_INSTANCE_ID HEADCOUNT_ADDRESS HEADCOUNT_MEMORY_MIB

    mounts
    secrets
    # By instance, since an image made from a node carries this folder along.
    if [ ! -e "$STATE/set-up-$HEADCOUNT_INSTANCE_ID" ]; then
        setup_commands
        touch "$STATE/set-up-$HEADCOUNT_INSTANCE_ID"
    fi
    tell ready &
    STEP="joining the scheduler"
    join
}
