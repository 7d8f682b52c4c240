# shellcheck shell=bash
# Runs Ray's or ClearML's worker. Tasks inherit its user and its variables.

# with_flags COMMAND...: runs it with the pool's `worker_flags`. The pool's settings define this if
# there are any.
declare -F with_flags >/dev/null || with_flags() { "$@"; }

# worker_shell SCRIPT: becomes a shell of the kind that the worker runs in. A container replaces it.
worker_shell() { as_user "$1"; }

# as_worker FUNCTION ARGUMENTS...: becomes such a shell, which calls one of our functions. That sees
# only the variables that are exported.
as_worker() { worker_shell "$(declare -f use_own_python with_flags "$1"); $(printf '%q ' "$@")"; }

# need_worker PROGRAM: installs it, unless the worker's shell finds it already.
need_worker() {
    step "looking for $1"
    # A shell that can't start at all fails here, and not after a needless install.
    (worker_shell :)
    (worker_shell "command -v $1") || TMPDIR=/tmp install_daemon
}
