#!/bin/bash
# Runs a command in a cgroup of its own, which systemd needs: power.sh COMMAND...
#
# Once standard input closes, everything in the cgroup is killed, and the cgroup is removed, since it
# would outlive the machine's namespaces.
set -euo pipefail
own=$(findmnt -nf -t cgroup2 -o TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)
group=$(mktemp -d "$own/headcount-XXXXXXXX")
# The machine's users read it as their /sys/fs/cgroup.
chmod 755 "$group"

# This has a session of its own, so that it isn't killed along with the command.
# shellcheck disable=SC2016 # It is for the other shell to expand.
setsid -f bash -c 'read -r _
    echo 1 >"$0/cgroup.kill"
    until grep -q "populated 0" "$0/cgroup.events"; do sleep 0.1; done
    find "$0" -depth -type d -delete' "$group"

echo 0 >"$group/cgroup.procs"
exec "$@" </dev/null
