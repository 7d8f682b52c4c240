#!/bin/bash
# Installs the system packages that real schedulers need on the local cloud: packages.sh
# SCHEDULER... Without root or apt-get it does nothing, and the local cloud later says what is
# missing.
set -euo pipefail

wanted=()
for scheduler in "$@"; do
    case $scheduler in
    # Slurm and HTCondor are not installed. unpack.sh checks their downloads with these keys.
    slurm | oldslurm) wanted+=(debian-archive-keyring iproute2 curl python3 procps mariadb-server-core libmariadb3) ;;
    htcondor) wanted+=(debian-archive-keyring iproute2 curl python3 procps) ;;
    gridengine) wanted+=(gridengine-master gridengine-exec gridengine-client iproute2 curl python3 procps) ;;
    ray | clearml) wanted+=(iproute2 curl python3 procps) ;;
    containers) wanted+=(podman crun) ;;
    images) wanted+=(mmdebstrap apt-utils debian-archive-keyring) ;;
    esac
done
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then exit 0; fi

missing=()
for package in ${wanted[@]+"${wanted[@]}"}; do
    dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
done
((${#missing[@]})) || exit 0

echo "About to install these system packages with apt-get, without starting their services:"
echo "    ${missing[*]}"
if [ -t 0 ]; then
    echo "Press Ctrl-C within five seconds to stop."
    sleep 5
fi
# Debian starts a package's services as it installs them, unless this script forbids it.
if [ ! -e /usr/sbin/policy-rc.d ]; then
    printf '#!/bin/sh\nexit 101\n' >/usr/sbin/policy-rc.d
    chmod +x /usr/sbin/policy-rc.d
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
fi
# Nor should the package set up a Grid Engine cluster on this computer.
echo 'gridengine-master shared/gridengineconfig boolean false' | debconf-set-selections
apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}"
