# shellcheck shell=bash
# A market with standbys, for tests that have sourced lib.sh.

# start_keepers FAILOVER STANDBY...: `founder`, its standbys, and a `laptop` that knows them all.
start_keepers() {
    local peer
    start_peer founder --failover "$1"
    for peer in "${@:2}"; do
        start_peer "$peer" --keep --failover "$1"
    done
    start_peer laptop
    wait_until json_holds "map(select(.keeps)) | length == $#" on laptop peers
    (($# == 1)) || souk config set standby "${@:2}" 2>/dev/null
    on laptop peers >/dev/null
}

# add_gated_seller NAME [OPTION_OF_UP...]
add_gated_seller() {
    # shellcheck disable=SC2154 # From lib.sh.
    mkdir -p "$scratch/gates/$1"
    start_peer "$1" --sell --share "gate=$scratch/gates/$1" "${@:2}"
}

# peer_sees PEER JOB JQ_CONDITION
peer_sees() {
    json_holds "$3" on "$1" status "$2"
}

# has_earned SELLER CREDITS
has_earned() {
    json_holds ".earned == $2" on "$1" ledger
}

# is_cleared PEER JOB: a change of settings starts a round of clearing.
is_cleared() {
    on "$1" config set verbose no
    ! on "$1" status "$2"
}
