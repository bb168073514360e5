# The checks, as root in the guest. Two terminals' device numbers stand in for GPUs.
home=/var/lib/rota
export PATH=$home/bin:$PATH ROTA_HOME=$home
cd /tmp || exit
failures=0

explain() {
    journalctl --no-pager -n 20 -u 'rota*'
    timeout 60 sh -c 'squeue; sinfo -R'
}
expect() { # WHAT PATTERN TEXT
    if [[ $3 == $2 ]]; then
        echo "ok      $1"
    else
        printf 'FAILED  %s\n        wanted: %s\n        got: %s\n' "$1" "$2" "$3"
        failures=$((failures + 1))
        explain
    fi
}
as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"; }
run() { as bob timeout 120 srun --quiet "$@" 2>&1; }
await() {
    for _ in {1..60}; do "$@" && return; sleep 2; done
    expect "$*" "true within two minutes" false
    exit 1
}
cpus_of() { taskset -cp "$1" | sed 's/.*: //'; }
main_pid() { systemctl show -P MainPID "$1"; }
shown() { scontrol show job "$1" | grep -o 'JobState=[A-Z_]*'; }

# NAME USER OPTIONS...: starts a job that lasts until NAME.go exists. Sets $job and $pid.
hold() {
    job=$(as "$2" sbatch --parsable -o /dev/null "${@:3}" \
        --wrap "echo \$\$ >$1.pid; until [ -e $1.go ]; do sleep 2; done")
    await test -s "$1.pid"
    pid=$(<"$1.pid")
}

# While ann holds GPU 0. bob also has a process outside any job.
gpus_are_confined() {
    local how=$1 error=$2 seen
    seen=$(run --gres=gpu:1 env -i /bin/sh -c "
        true </dev/gpu1 && echo own
        for path in /dev/gpu0 /dev/twin /var/twin /proc/$outside/root/dev/gpu0; do
            (true <\$path) 2>&1 | grep -q '$error' && echo closed
        done")
    expect "$how: a job opens its GPU, and another's by no path" \
        "own closed closed closed closed" "$(echo $seen)"
}

memory_is_enforced() {
    local seen
    seen=$(run --mem=50 sh -c 'cat "/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)/memory.max"
        exec dd if=/dev/zero of=/dev/null bs=200M count=1')
    expect "$1: the kernel ends a job that outgrows its memory" \
        "*$((50 << 20))*Out Of Memory*" "$seen"
}

echo "$(uname -sr), $(systemctl --version | head -1)"
for name in dev/gpu0:21 dev/gpu1:22 dev/twin:21 var/twin:21; do
    mknod -m 666 "/${name%:*}" c 4 "${name#*:}"
done
mkdir -p $home
echo 'Name=gpu File=/dev/gpu[0-1]' >$home/gres.conf
cat >$home/slurm.conf <<END
NodeName=guest CPUs=2 RealMemory=1000 Gres=gpu:2
PartitionName=main Nodes=ALL Default=YES
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
SchedulerParameters=batch_sched_delay=0
PluginTimeout=300
MessageTimeout=300
MemoryPollInterval=3600
# An agent finds no cards here, and would be drained for it.
SlurmdParameters=config_overrides
END
as bob sh -c 'echo $$ >outside.pid; exec sleep infinity' &
await test -s outside.pid
outside=$(<outside.pid)

systemctl start rota
expect "rota.service starts" active "$(systemctl is-active rota)"
hold first ann --gres=gpu:1
first=$job first_pid=$pid
said=$(rota status)
echo "$said"
expect "rota status says what is enforced" \
    "*cpus*by the kernel*memory*by the kernel*gpus*device filter*" "$said"
expect "a job has a cgroup" "*/rota-jobs.service/job-*" "$(</proc/$first_pid/cgroup)"
gpus_are_confined "device filter" "not permitted"
memory_is_enforced rota.service
expect "/dev/shm counts as memory" "*Out Of Memory*" \
    "$(run --mem=50 dd if=/dev/zero of=/dev/shm/big bs=1M count=200)"
shared_mb() { awk '/^Shmem:/ {print int($2 / 1024)}' /proc/meminfo; }
before=$(shared_mb)
during=$(run --mem=200 sh -c 'head -c 100M /dev/zero >/dev/shm/left; grep ^Shmem: /proc/meminfo')
expect "what a job leaves there is freed" "1 1" \
    "$((${during//[^0-9]/} / 1024 > before + 90)) $(($(shared_mb) < before + 10))"

systemctl restart rota
expect "rota.service restarts beside its job" "active JobState=RUNNING" \
    "$(systemctl is-active rota) $(shown "$first")"
expect "the next job has the other CPU, and cannot leave it" "0 *: 1" \
    "$(cpus_of "$first_pid") $(run taskset -c 0,1 sh -c 'taskset -cp $$')"

hold second bob
second_pid=$pid
scontrol suspend "$first"
hold third bob
touch second.go
await test ! -e "/proc/$second_pid"
await scontrol resume "$first"
moved() { [ "$(cpus_of "$first_pid")" = 1 ]; }
await moved
expect "a job whose CPU was taken resumes in another cpuset" "1 0" \
    "$(cat "/sys/fs/cgroup$(cut -d: -f3 /proc/$first_pid/cgroup)/cpuset.cpus") $(cpus_of "$pid")"
touch third.go

# This kernel has no Landlock scopes, so a user namespace closes /proc.
echo CgroupRoot=/nowhere >$home/rota.conf
systemctl reload rota
gpus_are_confined "no cgroup" "Permission denied"
rm $home/rota.conf

# The same host as a node of its own, whose agent takes over the job.
for command in init "enroll guest" "join guest.rota-host" stop; do rota hosts $command || exit; done
systemctl start rota-agent
gpus_are_confined rota-agent.service "not permitted"
first_agent=$(main_pid rota-agent)
systemctl restart rota-agent
memory_is_enforced "rota-agent.service, restarted"
expect "the unit had an agent, and now has another" "active 1" \
    "$(systemctl is-active rota-agent) $((first_agent > 0 && $(main_pid rota-agent) != first_agent))"
expect "rota status has the host's word" "*cpus*by the kernel*memory*" "$(rota status)"
expect "the restarted agent samples the first job" "$first.batch|[1-9]*" \
    "$(sstat -nP -j "$first.batch" -o JobID,MaxRSS 2>/dev/null)"
touch first.go
ended() { [[ $(shown "$first") != *ING ]]; }
await ended
expect "the first job has outlived all of that" JobState=COMPLETED "$(shown "$first")"
expect "no job's cgroup is left" "" \
    "$(find /sys/fs/cgroup/system.slice/rota-jobs.service -name 'job-*' 2>&1)"

# rota's own commands stand in for Slurm's.
ln -s $home/bin/s* /usr/local/bin/
sacctmgr -Qi add user slurm account=root adminlevel=operator
mkdir /etc/slurm
cat >/etc/slurm/policy.py <<END
from rota.api import hookimpl

@hookimpl
def rota_priority_factor(jobs):
    return 1e9 * (jobs.time_limit <= 300)
END
hold blocker ann -n 2
for minutes in 60 2; do short=$(as ann sbatch --parsable -o /dev/null -t $minutes --wrap true); done
factor() { echo $(sprio -h -j "$short" -o %S); }
advised() { (($(factor) > 0)); }
systemctl start rota-advise
await advised
systemctl stop rota-advise
expect "rota-advise.service advises, and takes it back when stopped" "0 success" \
    "$(factor) $(systemctl show -P Result rota-advise)"

[ $failures = 0 ] && echo "All checks passed"
