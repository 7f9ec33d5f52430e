# shellcheck shell=bash
# Sourced by the scripts here that take the PREFIX of an installed copy.
set -euo pipefail
prefix=$(realpath "${1:?usage: $0 PREFIX}")
cd "$(dirname "$0")/../.."
work=$(mktemp -d)
daemon=
trap '[[ -z $daemon ]] || { kill "$daemon"; wait; }; rm -rf "$work"' EXIT
export PATH=$prefix/bin:$prefix/sbin:$PATH TPOOLD_SOCKET=$work/control LC_ALL=C.UTF-8

fail() {
    echo "FAIL  manual/${0##*/}: $*" >&2
    exit 1
}

# await_log TEXT
await_log() {
    until grep -qsF -- "$1" "$work/log"; do
        ((SECONDS < 60)) || fail "the daemon never logged '$1': $(cat "$work/log")"
        sleep 0.05
    done
}

# start_daemon < CONFIG
start_daemon() {
    cat >"$work/tpoold.conf"
    tpoold -c "$work/tpoold.conf" --state-dir "$work/state" --log=text 2>"$work/log" &
    daemon=$!
    await_log 'is ready'
}
