#!/bin/bash
# Runs as root inside the virtual machine of scripts/test-vm, and nowhere else: it installs the
# package, adds a user and starts services. The checks build on one another, and stop at a failure.
# The user alice buys, and both her peer, `desk`, and the system's, `server`, sell.
# shellcheck disable=SC2016 # The jobs' shells expand their own variables.
[[ -e /etc/systemd/system/tests.service ]] || { echo "use scripts/test-vm" >&2; exit 1; }
PATIENCE_S=120
# shellcheck source=../system/lib.sh
source "$(dirname "$0")/../system/lib.sh"
scratch=$(mktemp -d)

SERVER_CGROUP=/sys/fs/cgroup/souk.service
DESK_CGROUP=/sys/fs/cgroup/user.slice/user-1000.slice/user@1000.service/app.slice/souk.service

alice() {
    setpriv --reuid 1000 --regid 1000 --init-groups env -C /home/alice HOME=/home/alice \
        XDG_RUNTIME_DIR=/run/user/1000 "$@"
}

desk() {
    alice souk "$@"
}

server() {
    setpriv --reuid souk --regid souk --init-groups env SOUK_HOME=/var/lib/souk souk "$@"
}

# on_seller COMMAND OPTION... -- JOB: `run` or `submit`, for the peer that $seller names.
on_seller() {
    desk "$1" --allow-seller "$seller_id" --deadline 2m "${@:2}"
}

choose_seller() {
    seller=$1 cgroup=$2 seller_id=$("$1" status --json | jq -r .id)
}

# counter FILE KEY
counter() {
    sed -n "s/^$2 //p" "$1"
}

the_package_installs_its_profile_and_starts_nothing() {
    useradd --create-home --uid 1000 alice
    dpkg --install /opt/souk.deb >/dev/null 2>"$scratch/err" || fail "$(cat "$scratch/err")"
    assert_exit 3 systemctl is-active souk
    local profile
    for profile in souk bwrap unpriv_bwrap; do
        grep -qx "$profile (enforce)" /sys/kernel/security/apparmor/profiles
    done
}

without_the_profile_doctor_gives_the_command_that_helps() {
    desk init >/dev/null
    apparmor_parser --remove /etc/apparmor.d/souk
    rm /etc/apparmor.d/souk
    local advice
    advice=$(desk doctor || true)
    assert_match "$advice" 'no sandbox can be made.*profile \((sudo [^)]*)\)'
    eval "${BASH_REMATCH[1]//sudo /}"
    assert_match "$(desk doctor || true)" 'sandbox[^[:alnum:]]+works'
    dmesg --clear
}

# The other end of the machine's only link is the namespace `world`.
both_units_start() {
    ip netns add world
    ip link add name wan up type veth peer name wan netns world
    ip address add 198.51.100.2/24 dev wan
    ip route add default via 198.51.100.1
    ip -n world -batch - <<<$'link set wan up\naddress add 198.51.100.1/24 dev wan
        address add 169.254.7.7/32 dev wan'
    echo "127.0.1.1 $HOSTNAME" >>/etc/hosts
    echo 'nameserver 127.0.0.53' >/etc/resolv.conf
    mkdir /etc/souk
    echo '{"sell": true, "slots": 2, "cpus": 4, "allow-network": true, "run-processes": 20}' \
        >/etc/souk/config.json

    loginctl enable-linger alice
    systemctl start user@1000
    desk config set name desk >/dev/null
    alice systemctl --user --quiet enable --now souk
    wait_until json_holds '.pid > 0' desk status

    install -d -o souk -g souk -m 700 /var/lib/souk
    desk invite 2>/dev/null | server join - >/dev/null
    server config set name server >/dev/null
    systemctl --quiet enable --now souk
    wait_until json_holds 'any(.name == "server" and .state == "selling")' desk peers
}

jobs_run_under_the_profile() {
    assert_equal "$(on_seller run -- cat /proc/self/attr/current /proc/self/cgroup)" \
        $'souk (enforce)\n0::/'
    assert_exit 1 on_seller run -- unshare --user true
    assert_exit 127 on_seller run -- no-such-program
    alice sh -c 'head -c 5M /dev/zero >large'
    assert_equal "$(on_seller run --input large -- sh -c 'echo >>large; stat -fc %T .')" overlayfs
}

a_job_brings_its_software() {
    alice install -D /usr/bin/expr tools/bin/calculate
    assert_equal "$(on_seller run --software tools -- calculate 6 '*' 7)" 42
}

a_shell_in_a_tasks_sandbox_has_a_terminal() {
    local id
    id=$(on_seller submit -- true)
    assert_match "$(alice script -qec "souk shell $id -- sh -c 'test -t 0 && pwd'" /dev/null)" /job
}

many_short_runs_leave_few_cgroups() {
    on_seller run --array 1-100 -- true
    (($(find "$cgroup" -name 'run-*' | wc -l) <= 12)) || fail "$(ls -d "$cgroup"/run-*)"
}

# Each run is process 2 of its namespace, whether that is new or has served the run before.
a_run_in_reused_namespaces_has_its_own_limits() {
    local show='readlink /proc/self/ns/pid; echo $$; cat /proc/self/cgroup'
    assert_exit 0 on_seller run --array 1-6%1 --ram 40M -- sh -c "$show"
    (($(grep pid: <<<"$out" | sort -u | wc -l) < 6)) || fail "no namespace was reused: $out"
    assert_equal "$(grep -v pid: <<<"$out" | sort -u | xargs)" '0::/ 2'
    on_seller run --ram 200M -- sh -c 'head -c 60M /dev/zero | tail >/dev/null'
}

the_cgroup_fails_only_a_workers_task_that_passes_its_limit() {
    local kills id
    kills=$(counter "$cgroup/memory.events" oom_kill)
    id=$(on_seller submit --worker --mac 1 --array 1-5%1 --ram 64M -- sh -c '
        while read -r _ task _ <&3; do
            [ "$task" != 3 ] || tail /dev/zero
            printf %s "$((served += 1))"
            echo 0 0 >&4
        done')
    desk wait "$id" >/dev/null 2>&1 || true
    assert_json "$(desk status "$id" 3 --json)" '.result.outcome == "memory_limit"'
    assert_equal "$(for task in 1 2 4 5; do desk logs "$id" "$task"; done)" 1212
    (($(counter "$cgroup/memory.events" oom_kill) > kills)) || fail "the kernel killed nothing"
}

python_calls_run_from_the_package() {
    assert_equal "$(alice python3 -c 'import souk
with souk.Executor() as pool:
    print(sum(pool.map(lambda x: x * x, range(10))))')" 285
}

the_cgroup_stops_a_memory_hog() {
    local kills id
    kills=$(counter "$cgroup/memory.events" oom_kill)
    id=$(on_seller submit --ram 64M -- sh -c 'tail /dev/zero & sleep 600')
    desk wait "$id" >/dev/null 2>&1 || true
    assert_match "$(desk status "$id")" 'reached the memory limit.*64 MiB'
    (($(counter "$cgroup/memory.events" oom_kill) > kills)) || fail "the kernel killed nothing"
    dmesg | grep -F 'memory: usage' | tail -n 1
}

files_may_be_larger_than_the_memory_limit() {
    on_seller run --ram 32M -- sh -c 'head -c 80M /dev/zero >/tmp/large && cksum /tmp/large' >/dev/null
}

a_run_killed_for_the_sellers_lack_of_memory_is_tried_again() {
    local id
    systemctl set-property --runtime souk MemoryMax=100M
    id=$(on_seller submit --ram 300M -- sh -c 'head -c 200M /dev/zero | tail | wc -c')
    wait_until json_holds 'tostring | contains("the seller ran out of memory")' desk status "$id"
    systemctl set-property --runtime souk MemoryMax=90%
    desk wait "$id" >/dev/null
}

a_run_with_too_many_processes_ends() {
    local id
    id=$(on_seller submit -- sh -c 'while :; do sleep 600 & done')
    desk wait "$id" >/dev/null 2>&1 || true
    assert_match "$(desk status "$id")" 'reached the limit on processes'
    on_seller run -- true
}

# cpu_used CGROUP...: the microseconds that each uses in the same five seconds.
cpu_used() {
    local group before=() index=0
    for group; do before+=("$(counter "$group/cpu.stat" usage_usec)"); done
    sleep 5
    for group; do echo $(($(counter "$group/cpu.stat" usage_usec) - before[index++])); done | xargs
}

# busy_group PROCESSES: prints the run's cgroup that holds so many.
busy_group() {
    grep -lx "$1" "$cgroup"/run-*/pids.current | sed 's,/pids.current,,' | grep .
}

runs_share_the_cpu_by_what_they_reserved() {
    local small large
    on_seller submit --cpus 1 -- sh -c 'for i in 1 2 3 4; do while :; do :; done & done; wait' >/dev/null
    on_seller submit --cpus 3 -- sh -c 'while :; do :; done' >/dev/null
    wait_until busy_group 5
    wait_until busy_group 1
    assert_equal "$(cat "$(busy_group 5)/pids.max")" 21
    read -r small large < <(cpu_used "$(busy_group 5)" "$(busy_group 1)")
    echo "four processes with --cpus 1 used $small us, and one with --cpus 3 used $large us"
    ((large > 2 * small && large < 4 * small)) || fail "the shares are not about 1 to 3"
}

runs_give_way_to_a_users_program() {
    local runs user
    alice systemd-run --user --quiet --unit busy sh -c 'while :; do :; done'
    read -r runs user < <(cpu_used "$cgroup" "${DESK_CGROUP%/*}/busy.service")
    alice systemctl --user stop busy
    echo "the seller used $runs us, and the user's program $user us"
    ((user > 5 * runs)) || fail "the runs did not give way"
    desk cancel --all >/dev/null
}

a_frozen_run_is_saved_and_goes_on() {
    local id
    id=$(on_seller submit --checkpoint state --checkpoint-every 1s -- \
        sh -c 'echo saved >state; sleep 600')
    wait_until alice sh -c "souk fetch --partial $id partial-$id; grep -r saved partial-$id"
    desk cancel "$id" >/dev/null
}

# Nothing listens in `world`, so it answers each attempt that reaches it with a reset.
a_network_job_reaches_only_other_hosts() {
    resets() { ip netns exec world awk '/^Tcp: [0-9]/ { print $15 }' /proc/net/snmp; }
    local port before
    port=$(desk status --json | jq -r '.listening | split(":")[-1]')
    before=$(resets)
    on_seller run --network -- bash -c "for host in 127.0.0.1 198.51.100.2 169.254.7.7; do
        ! (: >/dev/tcp/\$host/$port) 2>/dev/null || exit; done"
    assert_equal "$(resets)" "$before"
    assert_exit 1 on_seller run --network -- bash -c ": >/dev/tcp/198.51.100.1/$port"
    (($(resets) > before)) || fail "the job did not reach the other host: $err"
    wait_until processes_number 0 'pasta.* --config-net .*'
}

the_unit_reloads_and_restarts() {
    local control=(systemctl)
    [[ $seller == server ]] || control=(alice systemctl --user)
    "${control[@]}" reload souk
    "${control[@]}" daemon-reload
    the_cgroup_stops_a_memory_hog
    "${control[@]}" restart souk
    wait_until json_holds '.pid > 0' "$seller" status
    the_cgroup_stops_a_memory_hog
}

an_upgrade_restarts_the_service() {
    local before
    before=$(server status --json | jq .pid)
    dpkg --install /opt/souk.deb >/dev/null
    wait_until json_holds ".pid > $before" server status
    on_seller run -- true
}

a_peer_leaves_a_cgroup_alone_that_is_not_delegated() {
    alice systemctl --user stop souk
    local line
    # The second shares its cgroup with a shell.
    for line in 'exec souk up --foreground' 'SOUK_CGROUP=delegated souk up --foreground; true'; do
        alice systemctl --user stop plain 2>/dev/null || true
        alice systemd-run --user --quiet --collect --unit plain sh -c "$line"
        wait_until json_holds '.pid > 0' desk status
        on_seller run -- true
        assert_equal "$(find "${DESK_CGROUP%/*}/plain.service" -mindepth 1 -type d)" ''
    done
    grep -q 'only sampled.*holds other processes' /home/alice/.local/state/souk/peer.log
}

a_peer_of_root_uses_a_delegated_cgroup() {
    root() { SOUK_HOME=/root/souk souk "$@"; }
    desk invite 2>/dev/null | root join - >/dev/null
    systemd-run --quiet --unit root -p Delegate=yes -E SOUK_CGROUP=delegated \
        souk up --foreground --home /root/souk
    wait_until json_holds '.pid > 0' root status
    choose_seller root /sys/fs/cgroup/system.slice/root.service
    the_cgroup_stops_a_memory_hog
    a_network_job_reaches_only_other_hosts
    root config set sandbox none >/dev/null
    the_cgroup_stops_a_memory_hog
    assert_match "$(on_seller run -- cat /proc/self/cgroup)" '/root.service/run-[0-9]+$'
    systemctl stop root
}

apparmor_denied_nothing() {
    assert_equal "$(dmesg | grep -F 'apparmor="DENIED"' || true)" ''
}

# As after an install from source on Debian 13, where only pasta has a profile.
a_network_job_works_under_pastas_own_profile() {
    apparmor_parser --remove /etc/apparmor.d/souk /etc/apparmor.d/bwrap-userns-restrict
    grep -qx 'pasta (enforce)' /sys/kernel/security/apparmor/profiles
    systemctl restart souk
    wait_until json_holds '.pid > 0' server status
    choose_seller server "$SERVER_CGROUP"
    a_network_job_reaches_only_other_hosts
}

removing_the_package_stops_the_service_and_keeps_its_home() {
    dpkg --purge souk >/dev/null
    assert_exit 2 ls -d "$SERVER_CGROUP" /etc/apparmor.d/souk /var/lib/souk/market.json \
        /etc/systemd/system/multi-user.target.wants/souk.service
    assert_equal "$out" /var/lib/souk/market.json
}

check() {
    local began=$SECONDS
    "$1" 2> >(sed '/^souk: [0-9]* task/d' >&2)
    echo "ok      ${seller:+$seller: }${1//_/ } ($((SECONDS - began))s)"
}

check_seller() {
    choose_seller "$@"
    check jobs_run_under_the_profile
    check a_job_brings_its_software
    check many_short_runs_leave_few_cgroups
    check a_run_in_reused_namespaces_has_its_own_limits
    check the_cgroup_stops_a_memory_hog
    check the_cgroup_fails_only_a_workers_task_that_passes_its_limit
    check files_may_be_larger_than_the_memory_limit
    check a_run_with_too_many_processes_ends
    check runs_share_the_cpu_by_what_they_reserved
    check runs_give_way_to_a_users_program
    check a_frozen_run_is_saved_and_goes_on
    check a_network_job_reaches_only_other_hosts
    check the_unit_reloads_and_restarts
}

main() {
    trap 'echo "${BASH_SOURCE[0]##*/}:$LINENO: failed: $BASH_COMMAND" >&2' ERR
    trap 'journalctl --no-pager --lines 30 | cat' EXIT
    set -eE
    check the_package_installs_its_profile_and_starts_nothing
    check without_the_profile_doctor_gives_the_command_that_helps
    check both_units_start
    check_seller server "$SERVER_CGROUP"
    check a_run_killed_for_the_sellers_lack_of_memory_is_tried_again
    check an_upgrade_restarts_the_service
    check_seller desk "$DESK_CGROUP"
    check a_shell_in_a_tasks_sandbox_has_a_terminal
    check python_calls_run_from_the_package
    check a_peer_leaves_a_cgroup_alone_that_is_not_delegated
    check a_peer_of_root_uses_a_delegated_cgroup
    seller=''
    check apparmor_denied_nothing
    check a_network_job_works_under_pastas_own_profile
    check removing_the_package_stops_the_service_and_keeps_its_home
    trap - EXIT
    echo "All tests passed."
}

[[ ${BASH_SOURCE[0]} != "$0" ]] || main
