#!/bin/bash
# Does on a light machine what HTCondor's package does as it is installed: htcondor-package.sh PACKAGES
set -euo pipefail

# HTCondor takes no job from root, so every machine also has the user `tester`.
sed -i '/^condor:/d; /^tester:/d' /etc/passwd /etc/group
printf '%s\n' condor:x:64032:64032::/var/lib/condor:/usr/sbin/nologin tester:x:64033:64033::/:/bin/sh >>/etc/passwd
printf '%s\n' condor:x:64032: tester:x:64033: >>/etc/group
install -d -o condor -g condor /run/condor /run/lock/condor /var/{log,spool,lib}/condor /var/lib/condor/execute
[ -e /etc/condor ] || cp -r "$1/etc/condor" /etc/
install -d -m 700 /etc/condor/{passwords,tokens}.d

cat >/etc/condor/config.d/10-local.conf <<'CONF'
# The machine shares this computer's kernel, and its work folder is under /tmp.
BASE_CGROUP =
ENABLE_KERNEL_TUNING = false
DISCARD_SESSION_KEYRING_ON_STARTUP = false
MOUNT_UNDER_SCRATCH =
RUNBENCHMARKS = false
MAIL = /bin/true
CONDOR_DEVELOPERS_COLLECTOR = NONE
ENABLE_IPV6 = false
# A client proves who it is by making a file here, so no other machine may see it.
FS_LOCAL_DIR = /run/condor-fs
CREATE_LOCKS_ON_LOCAL_DISK = false
CONF
install -d -m 1777 /run/condor-fs

# Stands in for the program that finds the GPUs. Each is a T4.
cat >/run/gpu-discovery <<'SCRIPT'
#!/bin/bash
gpus=$(seq -f 'GPU-%08.0f' "${HEADCOUNT_GPUS:-0}")
[ -n "$gpus" ] || { echo DetectedGPUs=0 && exit; }
echo "DetectedGPUs=\"$(paste -sd, <<<"$gpus")\""
echo 'Common=[ Capability=7.5; DeviceName="Tesla T4"; GlobalMemoryMb=14931; MaxSupportedVersion=12040; ]'
for gpu in $gpus; do echo "${gpu/-/_}=[ id=\"$gpu\"; ]"; done
SCRIPT
chmod +x /run/gpu-discovery
mount --bind /run/gpu-discovery /usr/libexec/condor/condor_gpu_discovery
