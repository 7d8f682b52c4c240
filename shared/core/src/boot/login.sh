# shellcheck shell=bash disable=SC2016,SC2154
# Runs scripts in a login shell, for a pool that has `run_as` or a `container`.

# log_in SCRIPT COMMAND...: becomes COMMAND, whose further arguments run the script in a login shell.
#
# The shell is interactive, because most ~/.bashrc files stop early in any other, before the part
# that defines `conda`. It has no terminal, and its complaint about that is dropped. /etc/profile
# may reset PATH, so what was on it before is put back. At the first SHLVL, `exit` would run the part
# of Debian's ~/.bash_logout that fails without a terminal.
log_in() {
    exec "${@:2}" bash -c 'HEADCOUNT_PATH=$PATH exec bash -lic "$0" 2>/dev/null' 'exec 2>&1; SHLVL=2
PATH=${HEADCOUNT_POOL_PATH:+$HEADCOUNT_POOL_PATH:}$PATH:$HEADCOUNT_PATH
[ ! -e ~/.bashrc ] || . ~/.bashrc
set -eo pipefail
'"$1"
}

# setpriv keeps the variables, and so the secrets, without any showing in the list of processes. The
# user may not open root's log again as /dev/stdout, and so gets a pipe to it.
as_user() {
    [ -n "${HEADCOUNT_USER:-}" ] || exec bash -eo pipefail -c "$1"
    HEADCOUNT_ENTRY=$(getent passwd "$HEADCOUNT_USER") ||
        fail "This image has no user $HEADCOUNT_USER. Change run_as, or put the user in the image." || exit
    IFS=: read -r USER _ _ HEADCOUNT_GROUP _ HOME _ <<<"$HEADCOUNT_ENTRY"
    export USER HOME LOGNAME=$USER SHELL=/bin/bash
    cd "$HOME" || true
    log_in "exec > >(trap '' TERM; cat) 2>&1"$'\n'"$1" setpriv --reuid="$USER" --regid="$HEADCOUNT_GROUP" --init-groups
}
