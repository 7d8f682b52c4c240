# shellcheck shell=bash
# Sets up Grid Engine on the local head, and starts and stops its daemon, qmaster. init.sh sources
# this. Nodes see the head's SGE_ROOT, which holds the cluster's settings, as they would over NFS.

install_scheduler() {
    export SGE_ROOT=$DISK/sge SGE_CELL=default PATH=/usr/lib/gridengine:$PATH
    local common=$SGE_ROOT/default/common share=/usr/share/gridengine spool=/var/spool/qmaster
    mkdir -p "$common" "$spool/job_scripts"
    ln -s /var/lib/gridengine/{bin,lib,util,utilbin} "$SGE_ROOT/"
    # Debian runs this script before every command, and it takes longer than most of them.
    printf '#!/bin/sh\necho %s\n' "$("$share/util/arch")" >/run/arch
    chmod +x /run/arch
    mount --bind /run/arch "$share/util/arch"
    echo head >"$common/act_qmaster"
    echo '-now n' >"$common/sge_request"
    cat >"$common/bootstrap" <<CONF
admin_user none
default_domain none
ignore_fqdn true
spooling_method classic
spooling_lib libspoolc
spooling_params $common;$spool
binary_path /usr/lib/gridengine
qmaster_spool_dir $spool
security_mode none
listener_threads 2
worker_threads 2
scheduler_threads 1
CONF
    # Let root run jobs, send no mail, and have hosts report often.
    sed -E -e 's|^(execd_spool_dir) .*|\1 /var/spool|' -e 's|^(mailer) .*|\1 /bin/true|' \
        -e 's|^(min_[ug]id) .*|\1 0|' -e 's|^(login_shells) .*|\1 none|' \
        -e 's|^(load_report_time) .*|\1 00:00:02|' "$share/default-configuration" >/run/global
    # Fill qmaster's database with the defaults, as Grid Engine's installer would.
    spoolinit classic libspoolc "$common;$spool" init
    spooldefaults configuration /run/global
    spooldefaults complexes "$share/util/resources/centry"
    spooldefaults usersets "$share/util/resources/usersets"
    spooldefaults managers root

    start_scheduler
    # Let the head submit jobs, and schedule them within a second or two, on the fullest host.
    qconf -as head
    qconf -ssconf | sed -E -e 's/^(schedule_interval) .*/\1 0:0:2/' -e 's/^(flush_(submit|finish)_sec) .*/\1 1/' \
        -e 's/^(load_formula) .*/\1 slots/' >/run/object
    qconf -Msconf /run/object
    add_environment smp "\$pe_slots"
    add_environment fill "\$fill_up"
    add_environment robin "\$round_robin"
    add_environment four 4
    # Make the queue, with no hosts. It has no load threshold, since every machine reports this
    # computer's load, and Grid Engine would stop using them all when that is high.
    qconf -sq | sed -E -e 's/^(qname) .*/\1 batch/' -e 's/^(load_thresholds) .*/\1 NONE/' \
        -e 's/^(pe_list) .*/\1 smp fill robin four/' -e 's|^(shell) .*|\1 /bin/sh|' -e 's|^(tmpdir) .*|\1 /run|' >/run/object
    qconf -Aq /run/object
    # A second queue, for pools that serve two.
    sed -i 's/^qname .*/qname long/' /run/object
    qconf -Aq /run/object
}

# add_environment NAME ALLOCATION-RULE: adds a parallel environment, which a job names to get
# several slots. Its rule puts them on one host ($pe_slots), on any hosts ($fill_up and
# $round_robin), or so many on each.
add_environment() {
    printf '%s\n' "pe_name $1" "slots 9999" "user_lists NONE" "xuser_lists NONE" "start_proc_args NONE" \
        "stop_proc_args NONE" "allocation_rule $2" "control_slaves FALSE" "job_is_first_task TRUE" \
        "urgency_slots min" "accounting_summary FALSE" "qsort_args NONE" >/run/object
    qconf -Ap /run/object
}

start_scheduler() {
    # SGE_ND keeps qmaster from forking into the background, so that $! is its id.
    SGE_ND=1 setsid /usr/lib/gridengine/sge_qmaster >>/var/log/qmaster.log 2>&1 </dev/null &
    echo $! >/run/scheduler.pid
    until qconf -sh >/dev/null 2>&1; do sleep 0.2; done
}

# Kills qmaster, since a clean shutdown takes a minute if a host has died.
stop_scheduler() {
    kill -KILL "$(cat /run/scheduler.pid)"
    while kill -0 "$(cat /run/scheduler.pid)" 2>/dev/null; do sleep 0.1; done
}
