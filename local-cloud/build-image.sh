#!/bin/bash
# Builds a stock Debian image for the machines that really boot: build-image.sh SUITE FOLDER
#
# FOLDER/root gets systemd, cloud-init and curl, and no scheduler. The machines have no route out,
# so FOLDER/packages gets what they may install, and the image knows of no other source.
# Without root or mmdebstrap it does nothing, and the local cloud later says what is missing.
set -euo pipefail
suite=$1 folder=$(realpath -m "$2") pins=$(dirname "$0")/../tools
work=$folder.part
if [ "$(id -u)" != 0 ] || ! command -v mmdebstrap >/dev/null; then exit 0; fi

# The image is built again whenever this script or the pins change.
recipe=$(cat "$0" "$pins"/{ray,clearml}.txt | sha256sum)
[ "$(cat "$folder/recipe" 2>/dev/null)" != "$recipe" ] || exit 0

case $suite in
bookworm) packages='slurmd slurm-client munge gridengine-exec gridengine-client python3-venv git' ;;
*) packages='slurmd slurm-client munge slurmctld nfs-kernel-server python3-boto3 needrestart condor' ;;
esac

echo "Building an image of Debian $suite in $folder"
mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Label: Debian' | sed -n 1p)
rm -rf "$work" "$folder"
mkdir -p "$work/packages"
unshare --mount mmdebstrap --quiet --mode=root --variant=apt --dpkgopt=force-unsafe-io --aptopt='Acquire::Retries 3' \
    --include=systemd-sysv,dbus,cloud-init,curl,iproute2,netbase,procps \
    --customize-hook="APT_CONFIG=\$MMDEBSTRAP_APT_CONFIG apt-get -qq install --download-only \
        -o Dir::Cache::Archives='$work/packages' -o APT::Sandbox::User=root nfs-common $packages" \
    "$suite" "$work/root" "${mirror:-http://deb.debian.org/debian}"
(cd "$work/packages" && apt-ftparchive packages . >Packages && apt-ftparchive release . >../Release && mv ../Release .)
if [ "$suite" = bookworm ]; then
    "$HEADCOUNT_TOOLS/ray/bin/pip" download -q -d "$work/packages/wheels" pip uv 'ray[default]' \
        -r "$pins/ray.txt" -r "$pins/clearml.txt"
fi
echo "$recipe" >"$work/recipe"
mv "$work" "$folder"
