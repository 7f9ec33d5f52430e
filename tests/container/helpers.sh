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

# is NAME VALUE: the unit's property has that value.
is() { [[ $(property "$1") == "$2" ]]; }

# sleeping SECONDS: prints the id of the process `sleep SECONDS`, if there is one.
sleeping() {
    pgrep --exact --full "sleep $1"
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

# events MATCH...: how many events the matching journal entries stand for.
events() {
    field TPOOLD_COUNT "$@" | awk '{ sum += $1 } END { print sum + 0 }'
}

# counted N MATCH...: they stand for exactly N.
counted() {
    (($(events "${@:2}") == $1))
}

# counter NAME: one of the daemon's counts, such as due.
counter() {
    tpoolctl status --json | tr -d ' \n' | sed -E "s/.*\"counts\":\{[^}]*\"$1\":([0-9]+).*/\1/"
}

is_drained() { (($(counter unfinished) == 0)); }

journal_accounts_for() {
    (($1 == $(events TPOOLD_EVENT={finished,skipped,missed}) + $(events TPOOLD_DROPPED=true)))
}

# Ends every schedule. Then the journal must account for each due time. For tasks with no retries.
close_books() {
    echo '# no more runs' | configure
    tpoolctl reload >/dev/null
    eventually is_drained
    eventually journal_accounts_for "$(counter due)"
    expect_equal 0 "$(property NRestarts)"
}

# await_more N MATCH...: waits for N further events.
await_more() {
    local goal=$(($(events "${@:2}") + $1))
    eventually has_events $goal "${@:2}"
}

has_events() { (($(events "${@:2}") >= $1)); }

# local_time_in MOMENT SECONDS: gives the container a zone whose clock reads MOMENT (in seconds since
# 1970) that soon, so that nothing has to wait for a real minute. Start daemons afterwards.
local_time_in() {
    local offset=$(($1 - EPOCHSECONDS - $2)) sign=
    ((offset >= 0)) || sign=- offset=$((-offset))
    printf 'Zone Soon %s%d:%02d:%02d - SOON\n' "$sign" $((offset / 3600)) $((offset / 60 % 60)) $((offset % 60)) | zic -
    ln -sf /usr/share/zoneinfo/Soon /etc/localtime
}
