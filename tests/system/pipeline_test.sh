#!/bin/bash
# The bwa and samtools pipeline of examples/pipeline gives a local run's bytes, however it is run.
# shellcheck source=lib.sh
source "$(dirname "$0")/lib.sh"

example=$SOUK_SOURCE/examples/pipeline
# Or Snakemake looks at its jobs only every ten seconds.
export CI=true

need() {
    local program
    export XDG_CACHE_HOME=$scratch/cache
    for program; do
        command -v "$program" >/dev/null || skip "it needs $program"
    done
}

# Leaves its result in local/pipeline, and the same inputs in pipeline.
run_locally() {
    need bwa samtools make "$@"
    mkdir local pipeline
    assert_exit 0 env --chdir local "$example/run" local
    assert_match "$out" '2000 \+ 0 mapped'
    cp -r local/pipeline/{flow.json,samples.csv,ref.fa,reads} pipeline
}

assert_same_as_local() {
    cmp local/pipeline/all.bam pipeline/all.bam
}

assert_paid() {
    wait_until json_holds ".spent == $1" souk ledger
}

test_the_workflow_reruns_only_what_a_changed_sample_affects() {
    run_locally
    start_market 2
    assert_exit 0 "$example/run" workflow
    assert_same_as_local
    assert_equal "$(find pipeline -name '*.sam')" ''
    assert_paid 6

    (cd local/pipeline && "$example/make-data" lung 3 && make --always-make &>/dev/null)
    assert_exit 1 assert_same_as_local
    (cd pipeline && "$example/make-data" lung 3 && assert_exit 0 souk run --reuse flow.json)
    assert_same_as_local
    # The sample's alignment and sort, and the merge.
    assert_paid 9
}

test_the_workflow_outlives_its_buyer_and_a_seller_with_temporaries() {
    local job
    run_locally
    start_peer keeper
    start_peer laptop
    wait_until json_holds 'any(.name == "keeper")' on laptop peers
    # Only the second seller can sort, so the first still holds every SAM file when it is killed.
    jq '.steps.sort.require = "gate"' local/pipeline/flow.json >pipeline/flow.json
    job=$(on laptop submit pipeline/flow.json)
    stop_peer laptop
    start_peer first --sell --slots 1
    wait_until json_holds '.earned == 3' on first ledger
    kill_peer first
    mkdir gate
    start_peer second --sell --slots 1 --share "gate=$PWD/gate"
    wait_until job_has "$job" '.state == "succeeded"'
    # Both alignments again, the sorts and the merge.
    wait_until json_holds '.earned == 5' on second ledger

    restart_peer laptop
    on laptop wait "$job"
    on laptop fetch "$job" results
    cmp local/pipeline/all.bam results/all.bam
}

test_make_runs_each_recipe_on_the_market() {
    run_locally
    start_market 2
    assert_exit 0 "$example/run" make
    assert_same_as_local
    assert_paid 6
    make --question --silent -C pipeline
}

test_the_installed_snakemake_profile_runs_each_job_on_the_market() {
    run_locally snakemake
    start_market 2
    install_here
    assert_exit 0 "$installed/share/doc/souk/examples/pipeline/run" snakemake
    assert_same_as_local
    assert_paid 6
    grep -q 'bwa mem' pipeline/logs/lung.log
}

test_snakemake_reports_a_failed_job_and_one_that_cannot_be_sent() {
    need snakemake
    start_market 1
    mkdir 'a folder'
    cd 'a folder'
    cat >Snakefile <<'END'
shell.prefix("set -eo pipefail; word=prefixed;")
rule fails:
    output: "deep/a"
    log: "a.log"
    shell: "echo $word >{log}; false | cat >{output}"
rule python:
    output: "b"
    run: open("b", "w")
rule outside:
    output: "../c"
    shell: "touch {output}"
END
    assert_exit 1 snakemake --profile "$SOUK_SOURCE/packaging/snakemake" --keep-going \
        fails python outside
    assert_match "$err" 'Error in rule fails'
    assert_match "$err" 'the rule python has no shell command'
    assert_match "$err" '\.\./c must be a relative path inside'
    assert_equal "$(cat a.log)" prefixed
    [[ ! -e deep/a && ! -e b && ! -e ../c ]]
}

run_tests "$@"
