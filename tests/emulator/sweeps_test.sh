#!/bin/bash
# Sweeps, their files, and their division among cores, shards and sittings.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

SWEEP=(--scheduler central --peers '20,30' --rate '3,5' --duration 4h)

cells() {
    souk emulate "$@" --json | jq .cells
}

test_cells_do_not_depend_on_the_cores_used() {
    local one
    one=$(cells "${SWEEP[@]}" --precision 0.5% --jobs 1)
    assert_equal "$(cells "${SWEEP[@]}" --precision 0.5% --jobs 7)" "$one"
    assert_json "$one" 'map(.params | [.peers, .rate]) == [[20, 3], [20, 5], [30, 3], [30, 5]]'
    assert_json "$one" '.[1] | (.stable | not) and .queue_s == null and .permanence_s == null'
    assert_json "$one" 'map(select(.stable)) | any(.runs > 5) and
        all(.precision_reached and .permanence_s.ci95 <= 0.005 * .permanence_s.mean)'
}

test_runs_that_share_the_cores_in_slices_come_out_the_same() {
    local sweep=(--peers '250,400,300' --duration 1h)
    assert_equal "$(cells "${sweep[@]}" --jobs 2)" "$(cells "${sweep[@]}" --jobs 1)"
}

test_many_runs_tell_slight_overload_from_heavy_load() {
    assert_json "$(cells --scheduler central --peers 25 --rate 4.75,5.1 --runs 30)" \
        'map(.stable) == [true, false] and .[1].unstable_runs < 30 and .[1].permanence_s == null'
}

test_results_can_be_run_again() {
    mkdir study
    printf 'submit,runtime\n0,10\n1,20\n' >study/jobs.csv
    echo '{"scheduler": ["central", "dedicated"], "seed": 9, "runs": 2, "sweep": {"peers": [5, 6]},
           "hosts": {"speed": {"distribution": "uniform", "min": 1, "max": 2}},
           "classes": {"arrivals": {"file": "jobs.csv"}}}' >study/scenario.json
    local first
    first=$(cells study/scenario.json --peers 1,2 --out out)
    assert_json "$first" 'map(.params.peers) == [1, 2, 1, 2]'
    assert_equal "$(jq .cells out/results.json)" "$first"
    assert_equal "$(cd / && cells "$OLDPWD/out/results.json")" "$first"
    assert_json "$(<out/results.json)" '.details[0] | .seeds[0] == 9 and .defaults["hosts.cores"] == 1'
    # Any one run can be had again from its seed.
    assert_json "$(cells out/results.json --runs 1 --seed "$(jq '.details[0].seeds[1]' out/results.json)")" \
        ".[0].permanence_s.mean == $(jq '.details[0].runs.permanence_s[1]' out/results.json)"
}

test_shards_merge_into_the_single_machine_result() {
    local repeats shard
    for repeats in --runs=3 --precision=1%; do
        rm -rf whole merged part*
        souk emulate "${SWEEP[@]}" "$repeats" --per-job --out whole >/dev/null
        for shard in 1 2 3 4 5; do
            souk emulate "${SWEEP[@]}" "$repeats" --per-job --shard $shard/5 --out part$shard >/dev/null
        done
        assert_exit 1 souk emulate --merge part1 part3 part4 part5
        assert_match "$err" 'shard 2/5 is missing'
        souk emulate --merge part5 part3 part1 part2 part4 --out merged >/dev/null
        diff -r whole merged
    done
    souk emulate "${SWEEP[@]}" --seed 2 --shard 2/5 --out other >/dev/null
    assert_exit 1 souk emulate --merge part1 other
    assert_match "$err" 'different sweeps'
}

test_shards_of_an_earlier_version_merge_but_not_with_others() {
    souk emulate "${SWEEP[@]}" --runs 2 --shard 1/2 --out part1 >/dev/null
    souk emulate "${SWEEP[@]}" --runs 2 --shard 2/2 --out part2 >/dev/null
    sed -i '1s/"version":"[^"]*"/"version":"0.1.0"/' part1/runs-*
    assert_exit 1 souk emulate --merge part1 part2
    assert_match "$err" 'from 0.1.0; run every shard with one version'
    sed -i '1s/"version":"[^"]*"/"version":"0.1.0"/' part2/runs-*
    assert_json "$(souk emulate --merge part1 part2 --json)" '.version == "0.1.0"'
}

test_an_interrupted_sweep_resumes() {
    # What a kill leaves behind: some whole lines, and part of one.
    souk emulate "${SWEEP[@]}" --runs 2 --shard 1/1 --out out >/dev/null
    local journal=(out/runs-*.jsonl)
    head -n 5 "${journal[0]}" | head -c -100 >partial
    cp partial "${journal[0]}"
    assert_exit 0 souk emulate "${SWEEP[@]}" --runs 2 --out out --json
    assert_match "$err" 'Resuming after 3 finished runs'
    assert_equal "$(jq .cells <<<"$out")" "$(cells "${SWEEP[@]}" --runs 2)"
    [[ ! -e ${journal[0]} ]] || fail "the journal outlived its sweep"

    sed '1s/"program":"/&another build/' partial >"${journal[0]}"
    assert_exit 0 souk emulate "${SWEEP[@]}" --runs 2 --out out
    assert_equal "$err" ""
}

test_the_report_names_the_best_mac_and_marks_unstable_cells() {
    souk emulate --mode classic --peers 8 --rate 1 --mean 150 --sd 60 --duration 1h \
        --mac 1,2,6 --cooldown 20,1m --out out >shown
    grep -q 'Best MAC for cooldown 20: 2,' shown
    grep -q 'Best MAC for cooldown 20: 2,' out/report.html
    assert_json "$(<out/results.json)" '.best_mac[0] | .mac == 2 and .params.cooldown == 20'
    assert_equal "$(grep -c '>unstable</text>' out/heat-map.svg)" 2
    [[ -s out/permanence-time-against-mac.svg && -s out/backlog-over-time.svg ]]
    assert_equal "$(wc -l <out/results.csv)" 7
    assert_exit 1 grep -E 'src=|href=|<script' out/report.html
}

test_one_slow_cell_does_not_flatten_the_plot() {
    souk emulate --scheduler central --duration 2h --set hosts.speed=0.1,1,2,4 --out out >/dev/null
    assert_equal "$(grep -c '>↑</text>' out/permanence-time-against-hosts-speed.svg)" 1
    assert_equal "$(grep -c '<circle' out/permanence-time-against-hosts-speed.svg)" 3
}

test_crowded_plots_stay_readable() {
    souk emulate --scheduler central --duration 2h --peers "$(seq -s, 100 140)" --rate 1,2 --out out >/dev/null
    assert_equal "$(grep -c '>1[0-4][0-9]</text>' out/heat-map.svg)" 14
    souk emulate --scheduler central,dedicated --duration 2h --mean 100,200 --out out >/dev/null
    grep -q '>central</text>' out/execution-time-against-mean-run-time-s.svg
    grep -q '>dedicated (hidden)</text>' out/execution-time-against-mean-run-time-s.svg
}

test_named_cells_own_plots_and_text_that_stays_text() {
    echo '{"name": "<script>alert(1)</script>", "scheduler": "central", "show": ["cost"],
           "hosts": [{"name": "old", "count": 40}, {"name": "new", "count": 1, "price": 2}],
           "cells": [{"name": "=1+1", "set": {"hosts.new.count": 0}},
                     {"name": "a & b", "set": {"hosts.*.price": 1}}],
           "plots": [{"title": "../Cost", "y": "cost"}, {"title": "Load", "y": "busy_cores"}]}' >s.json
    assert_json "$(cells s.json --out out)" '.[0].name == "=1+1" and .[0].cost == 0 and
        (.[1] | (.cost - .tasks * 300 / 3600 | fabs) < 1e-6)'
    assert_exit 1 grep '<script' out/report.html
    grep -q 'a &amp; b' out/cost.svg
    grep -q 'a &amp; b' out/load.svg
    assert_match "$(sed -n 2p out/results.csv)" "^\"'=1\+1\""
}

test_a_misspelt_figure_is_pointed_out() {
    assert_exit 0 souk emulate --scheduler central --set show=cost,cots --set 'plots={"y": "backlog"},{"y": "bakclog"}'
    assert_equal "$(grep -o 'value for "[a-z]*"' <<<"$out" | xargs)" 'value for cots value for bakclog'
}

test_rows_of_tasks_add_up_to_the_cell() {
    local mean
    mean=$(cells --scheduler central --peers 28 --per-job --out out | jq '.[0].permanence_s.mean')
    assert_json "$(awk -F, '$7 == "true" { sum += $12; n++ } END { printf "%.9f", sum / n }' \
        out/jobs/cell-1-run-1.csv)" "(. - $mean | fabs) < 1e-6"
}

test_mistakes_are_named_with_their_place() {
    local status message arguments
    printf '{\n  "duration": "1h",\n}\n' >comma.json
    echo '{"hosts": [{"name": "a"}, {"name": "b", "sped": 2}]}' >typo.json
    while IFS='|' read -r status message arguments; do
        # shellcheck disable=SC2086 # Several arguments.
        assert_exit "$status" souk emulate $arguments
        assert_match "$err" "$message"
    done <<'END'
1|comma.json:3:|comma.json
1|typo.json: hosts.1.sped: unknown key; did you mean "speed"|typo.json
1|there are 2 hosts|typo.json --peers 5
1|no file paper-set-9.*paper-set-1|paper-set-9
2|with peers many: hosts.count: expected a whole number|--peers 5,many
2|a value is missing|--peers 5,
2|scheduler: expected one of .*central|--scheduler best
2|write 1% or 0.01|--precision 1
2|--shard needs --out|--shard 1/2
2|I from 1 to N|--shard 0/2 --out out
2|KEY=VALUE|--set speed
2|Unknown option --peer|--peer 5
END
}

run_tests "$@"
