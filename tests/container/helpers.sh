# shellcheck shell=bash
# Sourced by every script in checks/. A check runs inside the container, as root, in an empty
# folder. tpoold is installed and stopped, with the shipped config, no state and an empty journal.
# A check passes if it exits 0.
set -Eeuo pipefail
trap 'echo "line $LINENO failed: $BASH_COMMAND" >&2' ERR

fail() {
    echo "$*" >&2
    exit 1
}

# configure < TEXT: replaces /etc/tpoold.conf.
configure() {
    cat >/etc/tpoold.conf
}

# start_with < TEXT: starts the unit on that config.
start_with() {
    configure
    systemctl restart tpoold
}

# eventually COMMAND...: waits until the command succeeds.
eventually() {
    local deadline=$((SECONDS + 45))
    until "$@" >/dev/null; do
        ((SECONDS < deadline)) || fail "never true: $*"
        sleep 0.05
    done
}

# refute COMMAND...: the command must fail. (set -e ignores a plain "! COMMAND".)
refute() {
    if "$@"; then fail "should have failed: $*"; fi
}

# expect_equal EXPECTED ACTUAL
expect_equal() {
    [[ $1 == "$2" ]] || fail "line ${BASH_LINENO[0]}: expected '$1', got '$2'"
}

# field FIELD MATCH...: that field of each matching journal entry, one a line.
#   field TPOOLD_LINE TPOOLD_EVENT=output TPOOLD_TASK=backup
field() {
    journalctl --quiet --all --output=cat --output-fields="$1" "${@:2}"
}

# logged_times N MATCH...: at least N journal entries match.
logged_times() {
    (($(field TPOOLD_EVENT "${@:2}" | wc -l) >= $1))
}

# await MATCH...: waits for a matching journal entry.
await() {
    eventually logged_times 1 "$@"
}

# property NAME: a property of the unit, such as MainPID.
property() {
    systemctl show --value --property="$1" tpoold
}

# override SETTING: adds a line to the unit's [Service] section.
override() {
    mkdir -p /etc/systemd/system/tpoold.service.d
    printf '[Service]\n%s\n' "$1" >>/etc/systemd/system/tpoold.service.d/check.conf
    systemctl daemon-reload
}

# A task that runs `flock -s /run/gate true` blocks while the gate is closed.
close_gate() {
    exec 9>/run/gate
    flock 9
}

open_gate() {
    flock --unlock 9
}
