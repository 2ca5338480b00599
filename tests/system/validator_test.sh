#!/bin/bash
# --validate: the buyer's own command decides which results count.
# shellcheck disable=SC2016 # Jobs' scripts are expanded by their own shells.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/lib.sh"

test_the_validator_sees_inputs_and_result_in_a_sandbox() {
    start_market 1
    echo 7 >question
    cat >check <<END
#!/bin/sh -e
[ ! -e "$SOUK_HOME" ]
[ "\$(cat - question result/stdout result/stderr result/files/answer | xargs)" = "\$1 7 \$1 note 49" ]
END
    chmod +x check
    local id
    id=$(souk submit --array 1-3 --input question --output answer \
        --validate './check {}' -- sh -c 'echo $SOUK_TASK; echo note >&2; echo 49 >answer')
    souk wait "$id"
    job_has "$id" '.paid == 3' >/dev/null
}

test_a_refused_result_is_not_paid() {
    start_market 1
    local id
    id=$(souk submit --array 1-2 --mac 1 --validate 'grep -qx 2' -- echo {})
    assert_exit 1 souk wait "$id"
    job_has "$id" '.paid == 1 and .tasks.failed == 1' >/dev/null
}

test_results_that_differ_make_a_quorum_if_both_are_valid() {
    start_market 2
    local id
    id=$(souk submit --award quorum:2 --validate 'test -s result/stdout' -- head -c 16 /dev/urandom)
    souk wait "$id"
    job_has "$id" '.paid == 2' >/dev/null
}

test_a_validator_that_cannot_start_fails_the_job() {
    start_market 1
    printf '#!/no/such/interpreter\n' | install /dev/stdin check
    assert_exit 1 souk wait "$(souk submit --validate ./check -- true)"
    job_has last '.paid == 0' >/dev/null
}

run_tests "$@"
