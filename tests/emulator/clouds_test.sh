#!/bin/bash
# Volunteer and desktop clouds from the command line: the papers' scenarios, comparisons and files.
# shellcheck source=tests/system/lib.sh
source "$(dirname "$0")/../system/lib.sh"

cells() {
    souk emulate "$@" --json | jq .cells
}

# A tenth of the paper's volunteers and load.
TENTH=(avocloudy --runs 2 --set classes.small.arrivals.every=2 --set classes.large.arrivals.every=6)

test_more_volunteers_hit_more_and_wait_less() {
    assert_json "$(cells "${TENTH[@]}" --set hosts.volunteers.count=100,500,1000)" '
        (map(.hit_rate.mean) | . == sort and .[0] < 0.2 and .[2] > 0.6 and .[2] < 0.8) and
        (map(.["small.waiting_s"].mean) | reverse == sort) and all(.hit_rate.ci95 > 0)'
}

test_the_market_runs_on_the_volunteer_cloud() {
    assert_json "$(cells "${TENTH[@]}" --set hosts.volunteers.count=100 --duration 5m \
        --scheduler market,avocloudy-random)" '.[0].tasks == .[1].tasks and all(.hit_rate.mean > 0.3)'
}

test_the_market_finishes_what_desktops_lose() {
    assert_json "$(cells desktop-market --runs 1 --peers 30 --set desktop.vms=42 \
        --set classes.tasks=42)" 'all(.tasks == 840) and .[0].done_share < 0.98 and
        (map(select(.params.scheduler == "market")) | length == 2 and all(.done_share >= 0.99))'
}

# A dedicated server wins each of 8 runs, for a p of 2 / 2^8; the other two are the same schedule.
test_schedulers_are_compared_run_by_run() {
    local compare=(--scheduler 'dedicated,central,desktop-first-fit' --peers 26 --duration 2h)
    assert_match "$(souk emulate "${compare[@]}" --runs 8 --out out)" \
        "permanence \(s\) over 8 paired runs. Friedman's χ²\(2\) = 16.00, p < 0.001.*dedicated +central .* 0.023 +yes"
    assert_json "$(<out/results.json)" '.comparisons[0] | (.rivals | map(.mean_rank)) == [1, 2.5, 2.5] and
        (.wilcoxon | map([.p_bonferroni, .differ])) == [[6 / 256, true], [6 / 256, true], [1, false]]'
    assert_match "$(<out/report.html)" 'Do the schedulers differ.*<td>0.023</td>'
    assert_match "$(souk emulate "${compare[@]}" --runs 3)" 'takes --runs 7 or more'
    assert_json "$(souk emulate "${compare[@]}" --runs 2 --rate 4,5 --json)" \
        '.comparisons | map(.params.rate) == [4, 5]'
    assert_match "$(souk emulate "${compare[@]}" --runs 2 --set compare=done_shares)" \
        'Cannot compare done shares.*not every scheduler has'
    assert_match "$(souk emulate --scheduler central,dedicated --peers 25 --rate 5.1 --runs 30)" \
        'unstable.*Cannot compare permanence'
}

# Two sites of three make two triangles. The mobile knows one of them, and the supernodes each other.
test_the_overlay_is_written_for_gephi_and_pajek() {
    echo '{"scheduler": "avocloudy-random", "duration": "1h", "buyers": {"sites": 2},
           "hosts": {"name": "<a&b>", "count": 6, "sites": 2}}' >cloud.json
    souk emulate cloud.json --overlay --out out >/dev/null
    assert_equal "$(sed -n '1,/Edges/p' out/overlay/cell-1.net | cut -d' ' -f2 | tr -d '"' | xargs)" \
        '7 supernode supernode desktop desktop desktop desktop mobile *Edges'
    assert_equal "$(sed '1,/Edges/d' out/overlay/cell-1.net | sort | tr ' ' - | xargs)" \
        '1-2 1-3 1-5 1-7 2-4 2-6 3-5 3-7 4-6 5-7'
    assert_equal "$(grep -c '<edge ' out/overlay/cell-1.graphml)" 10
    assert_match "$(<out/overlay/cell-1.graphml)" '"group">&lt;a&amp;b&gt;<.*</graphml>$'
    assert_exit 2 souk emulate --scheduler central --overlay --out none
}

# Over 450 s, one machine is busy for 150 + 15 s. The other's one sample repeats, and gives 90 s.
test_planetlab_loads_become_work() {
    mkdir loads
    printf '50\n10\n100\n' >loads/a
    printf '20\r\n' >loads/b
    echo '{"scheduler": "dedicated", "classes": {"arrivals": {"process": "once"}, "tasks": 2,
           "runtime": 450, "load": {"file": "loads"}}}' >load.json
    assert_json "$(cells load.json)" '.[0].execution_s | .p50 == 90 and .p99 == 165'
    printf '20\n101\n' >loads/b
    assert_match "$(souk emulate load.json 2>&1 || true)" 'loads/b.*2.*from 0 to 100 percent'
}

test_an_offset_starts_later_in_a_trace() {
    printf 'host,start,end\na,0,10\na,70,100\n' >up.csv
    assert_json "$(cells --scheduler central --availability up.csv --set classes.runtime=5 \
        --set 'classes.arrivals={"process": "once"}' --set hosts.availability.offset=0,30,150)" \
        'map(.queue_s.mean) == [0, 40, 20]'
}

test_bad_keys_are_named() {
    local setting message
    while IFS='|' read -r message setting; do
        assert_match "$(souk emulate avocloudy --set "$setting" 2>&1 || true)" "$message"
    done <<'END'
listed before this one|classes.small.after=large
remove those keys|classes.large.after=small
not both|classes.small.deadline=60
not both|hosts.volunteers.bandwidth=1M
wifi-g|hosts.volunteers.link=modem
at most "busy"|hosts.volunteers.watts={"idle": 9, "busy": 5}
a second or more|avocloudy.ants.period=0
END
}

run_tests "$@"
