#!/bin/bash
# What `meson install` puts in place works on its own, for an ordinary user.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

# as_ordinary_user SCRIPT: it must succeed, and has a folder and a $SOUK_HOME of its own.
as_ordinary_user() {
    install_here
    local as_user=()
    ((EUID != 0)) || as_user=(setpriv --reuid 65534 --regid 65534 --clear-groups)
    mkdir -m 777 mine
    cd mine
    assert_exit 0 "${as_user[@]}" env SOUK_HOME="$PWD/home" sh -ec "$1"
}

test_an_ordinary_user_runs_jobs_the_page_and_a_scenario() {
    # shellcheck disable=SC2016 # The user's shell expands these.
    as_ordinary_user '
        souk init
        souk up --listen 127.0.0.1:0 --sell --slots 1
        trap "souk down" EXIT
        souk run -- expr 6 "*" 7
        curl --silent --noproxy "*" "$(souk ui --json | jq -r .url)"
        souk emulate paper-set-1 --duration 20m --mac 3'
    assert_match "$out" $'\n42\n.*<title>souk</title>.*[Pp]ermanence'
}

test_an_ordinary_seller_reuses_a_read_only_input_after_a_restart() {
    as_ordinary_user '
        head -c 5M /dev/zero >large
        chmod 444 large
        souk init
        trap "souk down; souk down --home seller" EXIT
        souk up --listen 127.0.0.1:0
        souk invite | souk join --home seller -
        for round in first second; do
            souk down --home seller
            souk up --home seller --listen 127.0.0.1:0 --sell --slots 1
            souk run --deadline 60s --input large -- stat -c %a large
        done'
    assert_match "$out" $'\n444\n.*\n444\n'
}

test_the_manual_and_completion_know_every_command_and_option() {
    install_here
    local command
    for command in run submit take-back emulate; do
        grep -qx ".SS souk $command" "$installed/share/man/man1/souk.1"
    done
    grep -qF 'allow\-network' "$installed/share/man/man1/souk-peer.1"

    # shellcheck source=/dev/null
    source "$installed/share/bash-completion/completions/souk"
    completions() {
        COMP_WORDS=(souk "$@") COMP_CWORD=$#
        _souk || true
        echo "${COMPREPLY[*]}"
    }
    assert_equal "$(completions su)" submit
    assert_equal "$(completions run --time)" --time-limit
    assert_equal "$(completions up --slo)" --slots
    assert_equal "$(completions fetch la)" last
}

run_tests "$@"
