#!/bin/bash
# The files that a workflow's tasks pass to each other, between real sellers.
# shellcheck source=tests/system/lib.sh
# shellcheck disable=SC2016 # Single quotes hold the tasks' own scripts.
source "$(dirname "$0")/lib.sh"

MIB=$((1 << 20))

# add_seller NAME [OPTION_OF_UP...]: a step can choose it with "require": NAME.
add_seller() {
    mkdir -p "$scratch/gates/$1"
    start_peer "$1" --sell --slots 1 --share "gate=$scratch/gates/$1" \
        --share "$1=$scratch/gates/$1" "${@:2}"
}

# metric PEER JQ_PATH
metric() {
    on "$1" metrics --json | jq "$2"
}

received() {
    metric "$1" .souk_file_bytes_total.received
}

# has_files COUNT FOLDER PEER...
has_files() {
    local peer folders=()
    for peer in "${@:3}"; do
        folders+=("$(home_of "$peer")/files/$2")
    done
    [[ $(find "${folders[@]}" -type f | wc -l) == "$1" ]]
}

# same_content FOLDER NAME NAME: each is one file, somewhere in the folder.
same_content() {
    cmp "$(find "$1" -type f -name "$2")" "$(find "$1" -type f -name "$3")"
}

succeeded() {
    job_has "$job" ".tasks.succeeded == $1"
}

# Its first step makes 1 MiB of noise, and its second can run only on `right`.
write_pair() {
    cat >flow.json <<'END'
{"mac": 1, "steps": {
  "make": {"require": "left", "temporary": "t", "output": "made",
           "command": "head -c 1M /dev/urandom >t; cksum <t >made"},
  "read": {"require": "right", "input": "t", "output": "read", "command": "cksum <t >read"}}}
END
}

test_a_diamond_passes_its_temporaries_from_seller_to_seller_and_deletes_them() {
    start_peer buyer
    add_seller left
    add_seller right
    # Temporaries of every size: in the manifest, in a pack, and a blob of their own.
    cat >flow.json <<'END'
{"mac": 1, "steps": {
  "top": {"require": "left", "temporary": "t",
          "command": "mkdir t; echo 1 >t/tiny; seq 9000 >t/small; seq 300000 >t/large"},
  "near": {"require": "left", "input": "t/large", "temporary": "near", "command": "tac t/large >near"},
  "far": {"require": "right", "input": "t", "temporary": "far", "command": "cat t/* >far"},
  "end": {"require": "right", "input": ["near", "far"], "output": "sum",
          "command": "cat near far | cksum >sum"}}}
END
    souk run flow.json >/dev/null
    assert_equal "$(<sum)" "$( (seq 300000 -1 1 && seq 300000 && seq 9000 && echo 1) | cksum)"
    assert_equal "$(received buyer) $(received left)" '0 0'
    assert_equal "$(metric right .souk_swarm_bytes_total.taken)" \
        "$( (seq 300000 && seq 300000 && seq 9000) | wc -c)"
    wait_until has_files 0 held left right
}

test_a_chain_runs_at_a_keeper_while_its_buyer_is_off() {
    start_peer keeper
    start_peer laptop
    wait_until json_holds 'any(.name == "keeper")' on laptop peers
    write_pair
    job=$(on laptop submit flow.json 2>/dev/null)
    kill_peer laptop
    add_seller left
    add_seller right
    wait_until job_has "$job" '.state == "succeeded"'
    restart_peer laptop
    on laptop wait "$job" >/dev/null
    on laptop fetch "$job" results >/dev/null
    same_content results made read
    assert_equal "$(received laptop) $(received keeper)" '0 0'
}

test_a_holder_serves_again_after_restarts_but_not_to_a_member_without_the_seat() {
    start_peer buyer
    add_seller left
    start_peer idler
    write_pair
    job=$(souk submit flow.json 2>/dev/null)
    wait_until json_holds '.earned == 1' on left ledger
    assert_equal "$(metric left .souk_claims)" 0
    local blob address
    blob=$(basename "$(home_of left)"/files/held/*) address=$(<"$scratch/homes/left.address")
    ask_left() {
        souk-test-ask "$(home_of "$1")" "$(home_of left)" "${address##*:}" \
            "$(souk status "$job" --json | jq -r .id)" "${blob##*-}" $MIB
    }
    assert_equal "$(ask_left idler)" 'refused 0'
    assert_equal "$(ask_left buyer)" 'answered 65536' # So the request itself is good.

    on left down --drain >/dev/null
    wait_until process_gone "$(pid_of left)"
    kill_peer buyer
    restart_peer buyer
    restart_peer left
    add_seller right
    souk wait "$job" >/dev/null
    job_has "$job" '.paid == 2' >/dev/null
    assert_equal "$(received buyer) $(metric left .souk_swarm_bytes_total.given)" "0 $MIB"
    wait_until has_files 0 held left
}

test_a_holder_that_does_not_upload_is_reached_through_the_keeper() {
    start_peer keeper
    start_peer laptop
    wait_until json_holds 'any(.name == "keeper")' on laptop peers
    add_seller left --upload-limit 0
    add_seller right
    write_pair
    job=$(on laptop submit flow.json 2>/dev/null)
    on laptop wait "$job" >/dev/null
    on laptop fetch "$job" results >/dev/null
    same_content results made read
    assert_equal "$(received laptop) $(received keeper) $(received right)" "0 $MIB $MIB"
    job_has "$job" '.paid == 2' >/dev/null
    wait_until has_files 0 cache keeper right
}

test_a_killed_holders_file_is_made_again_and_its_reader_runs_again() {
    start_peer buyer
    add_seller left --share "maker=$scratch/gates"
    add_seller early
    cat >flow.json <<'END'
{"mac": 1, "steps": {
  "make": {"require": "maker", "temporary": "t", "command": "head -c 200K /dev/urandom >t"},
  "first": {"require": "early", "input": "t", "output": "first", "command": "cksum <t >first"},
  "second": {"require": "late", "input": "t", "output": "second", "command": "cksum <t >second"}}}
END
    job=$(souk submit flow.json 2>/dev/null)
    wait_until succeeded 2
    kill_peer left
    stop_peer early # Or it would pass on its copy.
    add_seller late --share "maker=$scratch/gates" --share "early=$scratch/gates"
    souk wait "$job" >/dev/null
    job_has "$job" '.paid == 5' >/dev/null
    souk fetch "$job" results >/dev/null
    same_content results first second
}

test_a_small_temporary_that_a_crash_has_damaged_is_made_again() {
    start_peer buyer
    add_seller left
    write_pair
    sed -i 's/1M/20K/' flow.json
    job=$(souk submit flow.json 2>/dev/null)
    wait_until json_holds '.earned == 1' on left ledger
    kill_peer left
    head -c 20K /dev/zero >"$(echo "$(home_of left)"/files/held/*)"
    printf '%s\0' --share "right=$scratch/gates" >>"$scratch/homes/left.options"
    restart_peer left
    souk wait "$job" >/dev/null
    job_has "$job" '.paid == 3' >/dev/null
    souk fetch "$job" results >/dev/null
    same_content results made read
}

test_a_keeper_that_sells_runs_quorums_and_validators_on_other_tasks_files() {
    start_peer buyer --sell --slots 1 --share "buyer=$scratch/work"
    add_seller other
    echo earlier >own
    cat >flow.json <<'END'
{"steps": {
  "agree": {"award": "quorum:2", "mac": 2, "temporary": "t", "stdout": "said",
            "command": "seq 50000 >t; echo said"},
  "there": {"require": "other", "input": "t", "temporary": "u", "command": "tac t >u"},
  "here": {"require": "buyer", "input": ["u", "said", "own"], "output": "all",
           "command": "cat own bound said u >all; test u -nt said -a said -nt own",
           "validate": "test -e said -a ! -e u"}}}
END
    souk run --output bound -- sh -c 'echo bound >bound' && rm bound
    souk run --from last flow.json >/dev/null
    cmp all <(printf 'earlier\nbound\nsaid\n' && seq 50000 -1 1)
    wait_until has_files 0 held buyer other
}

run_tests "$@"
