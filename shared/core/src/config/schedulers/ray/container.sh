# shellcheck shell=bash disable=SC2154
# Runs Ray's worker in the pool's container. The container only idles, and each command enters it.

engine() { command -v docker || command -v podman; }

# The variables go by name, so that no secret shows in the list of processes. The container keeps
# its own PATH, and the login shell puts the pool's before it.
worker_shell() {
    mapfile -t HEADCOUNT_OPTIONS < <(with_variables printf '%s\n' "${!HEADCOUNT_@}" "${!RAY_@}" | sed '/^PATH$/d; s/^/--env=/')
    log_in "$1" "$(engine)" exec "${HEADCOUNT_OPTIONS[@]}" headcount
}

run_in_container() {
    step "$1"
    (worker_shell "$2")
}

# Ray keeps its objects in shared memory, of which a container gets 64 MB by default.
create_container() {
    step "pulling the container's image, and starting it"
    "$(engine)" rm --force headcount >/dev/null 2>&1 || true
    set -- --name=headcount --network=host --shm-size=$((HEADCOUNT_MEMORY_MIB / 2))m --env=LANG=C.UTF-8
    if ((HEADCOUNT_GPUS)); then
        case $(engine) in
        */docker) set -- "$@" --gpus=all ;;
        *) set -- "$@" --device=nvidia.com/gpu=all ;;
        esac
    fi
    with_image "$(engine)" run --detach --interactive "$@"
    set_up_container
    echo "$HEADCOUNT_INSTANCE_ID" >/var/lib/headcount/container
}

# A container that has been set up is used again after a restart or a stop.
prepare_ray() {
    step "starting the container"
    engine >/dev/null || fail "This image has neither docker nor podman. Put one in the image, or install it in setup_commands."
    before_stop || true
    if ! grep -qsx "$HEADCOUNT_INSTANCE_ID" /var/lib/headcount/container || ! "$(engine)" start headcount; then
        create_container
    fi
    step "looking for ray in the container"
    (worker_shell 'command -v ray') || fail "The container has no ray. Use an image that has it, or install it in container.setup_commands."
}

# What runs in the container is in none of our process groups.
before_stop() { "$(engine)" stop -t 0 headcount >/dev/null 2>&1; }
