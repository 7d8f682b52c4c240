# shellcheck shell=bash
# Sets up Slurm on the local head, and starts and stops its daemon, slurmctld. init.sh sources this.
# Nodes fetch the configuration from slurmctld. They fetch the key for munge, with which Slurm's
# daemons authenticate each other, from SSM.

install_scheduler() {
    mkdir -p /etc/slurm /etc/munge /var/spool/slurmctld
    cat >/etc/slurm/slurm.conf <<CONF
ClusterName=local
SlurmctldHost=head($ADDRESS)
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
SlurmdSpoolDir=/var/spool/slurmd
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
Licenses=solver:2
MaxJobCount=30000
# These machines' CPUs and memory are invented.
SlurmdParameters=config_overrides
CONF
    # The rest is the example that users are given, so that the tests cover it.
    sed 's/^MaxNodeCount=.*/MaxNodeCount=4096/' "$HERE/../../infra/examples/slurm.conf" >>/etc/slurm/slurm.conf
    # init.sh makes this device on every machine.
    echo "Name=gpu Type=t4 File=/run/gpu0" >/etc/slurm/gres.conf
    touch /etc/slurm/plugstack.conf
    # Keep slurmd away from this computer's cgroups. 22.05 lacks the setting, and doesn't need it.
    [[ $(slurmctld -V) = *' 22.05.'* ]] || echo CgroupPlugin=disabled >/etc/slurm/cgroup.conf

    mungekey --create --keyfile=/etc/munge/munge.key
    systemctl start munge
    aws ssm put-parameter --name /headcount/local/munge --type SecureString \
        --value "$(base64 -w0 /etc/munge/munge.key)"
    start_scheduler
}

start_scheduler() {
    setsid slurmctld -D >>/var/log/slurmctld.log 2>&1 </dev/null &
    echo $! >/run/scheduler.pid
    until scontrol ping | grep -q UP; do
        kill -0 $! || { tail /var/log/slurmctld.log >&2 && return 1; }
        sleep 0.2
    done
}

stop_scheduler() {
    kill "$(cat /run/scheduler.pid)"
    while kill -0 "$(cat /run/scheduler.pid)" 2>/dev/null; do sleep 0.1; done
}

# configure LINE...: adds lines to slurm.conf, where they replace earlier ones, and restarts.
configure() {
    printf '%s\n' "$@" >>/etc/slurm/slurm.conf
    stop_scheduler
    start_scheduler
}

# start_accounting [LINE...]: starts the database that holds QOS and associations, and has Slurm
# enforce their limits. root's jobs count against the account `lab`, which is beneath `faculty`.
start_accounting() {
    mkdir -p /run/mysqld/data
    # slurmdbd stores procedures, which need MariaDB's own tables.
    printf '%s;\n' 'create database mysql' 'use mysql' | cat - /usr/share/m[ay]*/m*_system_tables.sql >/run/mysqld/init.sql
    setsid mariadbd --no-defaults --user=root --datadir=/run/mysqld/data --init-file=/run/mysqld/init.sql \
        --socket=/run/mysqld/mysqld.sock --skip-networking --skip-grant-tables \
        --innodb-log-file-size=8M --innodb-use-native-aio=0 >>/var/log/mariadb.log 2>&1 </dev/null &
    until [ -S /run/mysqld/mysqld.sock ]; do
        kill -0 $! || { tail /var/log/mariadb.log >&2 && return 1; }
        sleep 0.1
    done
    (umask 077 && printf '%s\n' DbdHost=head SlurmUser=root StorageType=accounting_storage/mysql \
        StorageHost=localhost StorageUser=root >/etc/slurm/slurmdbd.conf)
    MYSQL_UNIX_PORT=/run/mysqld/mysqld.sock setsid slurmdbd -D >>/var/log/slurmdbd.log 2>&1 </dev/null &
    printf '%s\n' AccountingStorageType=accounting_storage/slurmdbd AccountingStorageHost=head \
        AccountingStorageEnforce=limits,qos AccountingStorageTRES=gres/gpu >>/etc/slurm/slurm.conf
    until sacctmgr -i add cluster local >/dev/null 2>&1; do
        kill -0 $! || { tail /var/log/slurmdbd.log >&2 && return 1; }
        sleep 0.2
    done
    {
        sacctmgr -i add account faculty
        sacctmgr -i add account lab parent=faculty
        sacctmgr -i add user root account=lab
        sacctmgr -i modify user root set defaultaccount=lab
    } >/dev/null
    # The cluster now has the database's id, and slurmctld refuses state that has another.
    stop_scheduler
    rm -f /var/spool/slurmctld/clustername
    printf '%s\n' "$@" >>/etc/slurm/slurm.conf
    start_scheduler
}
