#!/bin/bash
# The first process of a light machine, in fresh namespaces: init.sh DISK NAME ADDRESS [PACKAGES]
#
# It mounts the machine's own folders from DISK, and then runs the one line that src/machine.rs
# sends it, which calls start_head or start_instance. It exits when its standard input closes, and
# the kernel then kills every other process in the machine. PACKAGES is a folder from unpack.sh.
set -euo pipefail
DISK=$1 NAME=$2 ADDRESS=$3 PACKAGES=${4:-}
HERE=$(dirname "$0")

hostname "$NAME"
ip link set lo up
# The machine sees this computer's /etc and /var/lib, but what it writes there goes to its disk.
mkdir -p "$DISK"/{etc,.etc,var/log,var/spool,var/lib/{headcount,munge}}
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$DISK/etc,workdir=$DISK/.etc" /etc
mkdir -p "$DISK"/{var/lib,.lib}
mount -t overlay overlay -o "lowerdir=/var/lib,upperdir=$DISK/var/lib,workdir=$DISK/.lib" /var/lib
mount --bind "$DISK/var/log" /var/log
mount --bind "$DISK/var/spool" /var/spool
mount -t tmpfs -o mode=755 tmpfs /run
# If this computer is on GCP or Azure, a pool with `scratch` would find its local disks here.
[ ! -d /dev/disk ] || mount -t tmpfs tmpfs /dev/disk
# A stand-in for a GPU. Every Slurm node gets the same gres.conf, which names this device, and
# slurmd dies if it is missing.
mknod /run/gpu0 c 1 3

if [ ! -e "$DISK/installed" ]; then
    # Hide this computer's own host names, keys and settings from the machine, and turn DNS off.
    rm -rf /etc/hosts /etc/nsswitch.conf /etc/resolv.conf /etc/slurm /etc/munge /etc/condor
    echo "127.0.0.1 localhost" >/etc/hosts
    printf 'passwd: files\ngroup: files\nhosts: files\nservices: files\n' >/etc/nsswitch.conf
fi
[ -z "$PACKAGES" ] || mount -t overlay overlay -o "lowerdir=$PACKAGES/usr:/usr" /usr
if [ -d "$PACKAGES/etc/condor" ] && [ -n "$PACKAGES" ]; then
    bash "$HERE/htcondor-package.sh" "$PACKAGES"
elif [ -n "$PACKAGES" ]; then
    # If this computer has a Slurm of its own, its plugins must not show through.
    for plugins in "$PACKAGES"/usr/lib/*/slurm-wlm; do mount --bind -o ro "$plugins" "${plugins#"$PACKAGES"}"; done
    # The user that munge's package would have made.
    sed -i '/^munge:/d' /etc/passwd /etc/group
    echo 'munge:x:64031:64031::/nonexistent:/usr/sbin/nologin' >>/etc/passwd
    echo 'munge:x:64031:' >>/etc/group
fi
PATH=/run/bin:$HERE/bin:$PATH

# start_head SCRIPT: makes the bridge that the nodes are plugged into, and sets up the scheduler of
# SCRIPT. The copy in /run gives later commands on the head the script's functions.
start_head() {
    # Without a MAC address of its own, a bridge takes that of one of its ports, and changes it as
    # machines come and go.
    ip link add br0 address 02:00:00:00:00:01 type bridge
    ip addr add "$ADDRESS/16" dev br0
    ip link set br0 up
    echo "$ADDRESS $NAME" >>/etc/hosts
    cp "$HERE/$1" /run/scheduler.sh
    # shellcheck source=/dev/null
    . /run/scheduler.sh
    install_scheduler
    touch /run/ready
}

# start_instance METADATA-PORT MEMORY-KIB CLOUD: boots as an instance with that much memory.
start_instance() {
    ip addr add "$ADDRESS/16" dev eth0
    ip link set eth0 up
    local metadata=http://127.0.0.1:$1
    export AWS_EC2_METADATA_SERVICE_ENDPOINT=$metadata GCE_METADATA_HOST=127.0.0.1:$1 AZURE_METADATA_ENDPOINT=$metadata
    export HEADCOUNT_ENDPOINT_GCP=$metadata HEADCOUNT_ENDPOINT_AZURE=$metadata
    # The machine's /dev is this computer's.
    export HEADCOUNT_CONSOLE=$DISK/console
    [ "$3" != gcp ] || echo "$ADDRESS $NAME.c.local.internal $NAME  # Added by Google" >>/etc/hosts
    sed "s/^MemTotal:.*/MemTotal: $2 kB/" /proc/meminfo >/run/meminfo
    mount --bind /run/meminfo /proc/meminfo

    # As cloud-init and systemd would, run the boot script on the first boot, and the units that it
    # enabled on later ones.
    if [ -e "$DISK/installed" ]; then
        systemctl default
    else
        touch "$DISK/installed"
        bash "$DISK/user-data"
    fi
}

touch /run/powered
read -r line
eval "$line" </dev/null &
read -r _ || true
