# shellcheck shell=bash
# ClearML on the local head. Its server is our stand-in, src/clearml, which runs outside the head
# but listens on a socket inside it. So there is nothing to install, only two ways to call it.

install_scheduler() { :; }

# submit [--tasks COUNT] SCRIPT: puts tasks that run a shell script in the queue `batch`.
submit() {
    local tasks=1 script
    if [ "${1:-}" = --tasks ]; then tasks=$2 && shift 2; fi
    script=$(realpath -e "${1:?name a shell script}") || return
    for _ in $(seq "$tasks"); do
        curl -fsS --data-raw "$script" http://10.77.0.1:8008/_submit/batch || return
    done
}

# Prints the id of each worker that the server lists.
workers() { curl -fsS http://10.77.0.1:8008/_workers; }
