#!/bin/bash
# Sets Podman up on a light machine, as `docker`, with one image: localhost/empty. No registry is in
# reach, so the image has only folders and a profile, and a container mounts this computer's /usr.
set -euo pipefail
mkdir -p /etc/containers /run/bin /run/image/{etc,root,tmp,usr,var/spool}
ln -s "$(command -v podman)" /run/bin/docker

# Containers get no cgroups, which would outlive the machine. crun still wants to see one tree of them.
mount -t cgroup2 cgroup2 /sys/fs/cgroup
cat >/etc/containers/containers.conf <<CONF
[containers]
cgroups = "disabled"
default_ulimits = []
[engine]
runtime = "crun"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
CONF
printf '%s\n' '[storage]' 'driver = "vfs"' 'runroot = "/run/containers"' 'graphroot = "/var/spool/containers"' \
    >/etc/containers/storage.conf

cd /run/image
ln -s usr/{bin,lib,lib64,sbin} .
echo 'root:x:0:0::/root:/bin/bash' >etc/passwd
# As Debian's own does.
echo 'PATH=/usr/bin:/bin' >etc/profile
tar -c . | podman import --quiet - localhost/empty
