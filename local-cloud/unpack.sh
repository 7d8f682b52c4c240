#!/bin/bash
# Unpacks a scheduler of a Debian suite, with its libraries: unpack.sh slurm|htcondor SUITE FOLDER
#
# Nothing is installed on this computer: each local machine lays FOLDER/usr over its own /usr.
# Without root or apt-get it does nothing, and the local cloud later says what is missing.
set -euo pipefail
SCHEDULER=$1 SUITE=$2 FOLDER=$(realpath -m "$3")
if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then exit 0; fi

# Checkouts may share their tools.
mkdir -p "${FOLDER%/*}"
exec 9>"$FOLDER.lock"
flock 9
case $SCHEDULER in
slurm) PACKAGES=(slurmctld slurmd slurmdbd slurm-client munge) ;;
htcondor) PACKAGES=(condor) ;;
esac
[ "$(cat "$FOLDER/packages" 2>/dev/null)" != "${PACKAGES[*]}" ] || exit 0

echo "Unpacking the $SCHEDULER of Debian $SUITE into $FOLDER"
# FOLDER appears only when it is whole, so an interrupted run can't pass for a finished one.
work=$FOLDER.part
rm -rf "$work" "$FOLDER"
trap 'rm -rf "$work"' EXIT
mkdir -p "$work"/{lists/partial,archives/partial,root/usr/lib,root/usr/lib64}
ln -s usr/lib usr/lib64 "$work/root"

mirror=$(apt-get indextargets --format "\$(REPO_URI)" 'Label: Debian' | sed -n 1p)
keys=/usr/share/keyrings/debian-archive-keyring.gpg
echo "deb [signed-by=$keys] ${mirror:-http://deb.debian.org/debian} $SUITE main" >"$work/sources.list"
# Told that nothing is installed, apt fetches every library.
: >"$work/status"
# This computer's proxy still applies, but not its hooks, which would write outside the folder.
cat >"$work/apt.conf" <<CONF
#clear APT::Update;
#clear Acquire::IndexTargets::deb::DEP-11;
Dir { State "$work"; State::Status "$work/status"; Cache "$work"; };
Dir::Etc { SourceList "$work/sources.list"; SourceParts "/dev/null"; };
Acquire { Languages "none"; Retries "3"; };
APT::Sandbox::User "root";
CONF
apt-get -c "$work/apt.conf" -qq update --error-on=any
apt-get -c "$work/apt.conf" -qq install --download-only --no-install-recommends "${PACKAGES[@]}"

# is_outdated FILE: whether this computer has a later version of the package.
is_outdated() {
    local package own
    package=$(dpkg-deb -f "$1" Package):$(dpkg-deb -f "$1" Architecture)
    own=$(dpkg-query -W -f '${Version}' "$package" 2>/dev/null) &&
        dpkg --compare-versions "$own" gt "$(dpkg-deb -f "$1" Version)"
}

# This computer's own programs must still run beneath these files. So they get no other suite's
# perl, passwd or PAM, and no library that is older than their own.
for file in "$work"/archives/*.deb; do
    case ${file##*/} in
    *slurm* | *munge* | condor_* | openssl-provider-*) ;;
    libpam-* | lib*perl* | libpython*) continue ;;
    # The database for Slurm's accounting is this computer's MariaDB, and so is its library.
    libmariadb*) continue ;;
    lib* | zlib*) ! is_outdated "$file" || continue ;;
    *) continue ;;
    esac
    dpkg-deb --fsys-tarfile "$file" | tar -x --keep-directory-symlink -C "$work/root"
done
# As update-alternatives would.
for file in "$work"/root/usr/sbin/*-wlm; do
    [ ! -e "$file" ] || ln -s "${file##*/}" "${file%-wlm}"
done
dpkg-deb -f "$work/archives/${PACKAGES[0]}"_*.deb Version | grep -oE '[0-9]+\.[0-9]+\.[0-9]+' | sed -n 1p >"$work/root/version"
echo "${PACKAGES[*]}" >"$work/root/packages"
mv "$work/root" "$FOLDER"
