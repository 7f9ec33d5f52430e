# shellcheck shell=bash
# Completion for tpoolctl. Commands and options come from its --help, and names from the daemon.

# Offers the input's lines that start with the current word. Each is quoted, so that it stays text.
_tpoolctl_offer() {
    local line
    while IFS= read -r line; do
        printf -v line %q "$line"
        if [[ $line == "$current"* ]]; then COMPREPLY+=("$line"); fi
    done
}

_tpoolctl_ask() {
    "${COMP_WORDS[0]}" ${socket:+--socket "$socket"} "$@" 2>/dev/null
}

_tpoolctl_names() {
    case $1 in
    tasks | pools) _tpoolctl_ask "$1" --names ;;
    runs) _tpoolctl_ask runs | awk '$1 + 0 { print $1 } $2 + 0 { print $2 }' ;;
    failed) _tpoolctl_ask history --failed | awk '$3 + 0 { print $3 }' ;;
    alerts) _tpoolctl_ask alerts | awk 'NR > 1 { print $1 }' ;;
    hosts) _tpoolctl_ask fleet -n 1 | awk '!NF { exit } NR > 1 { print $1 }' ;;
    subjects) _tpoolctl_names tasks && _tpoolctl_names runs ;;
    commands) _tpoolctl_ask --help | awk '/^  [a-z]/ { print $1 }' ;;
    options) _tpoolctl_ask ${command:+"$command"} --help | sed -nE 's/^  (-.,|   ) (--[a-z-]+).*/\2/p' ;;
    esac
}

# Prints what the word stands for, such as POOL, if it is an option that takes a value.
_tpoolctl_value_of() {
    [[ $1 == -* ]] || return 0
    _tpoolctl_ask ${command:+"$command"} --help | awk -v option="$1" '
        $1 == option "," || $1 ~ /^-.,$/ && $2 == option { value = $3 }
        $1 == option { value = $2 }
        END { if (value ~ /^[A-Z][A-Z=]*$/) print value }'
}

_tpoolctl() {
    local current=${COMP_WORDS[COMP_CWORD]} command='' socket='' option='' value='' arguments=0 word kind
    local names_pools=''
    COMPREPLY=()
    [[ $current == = ]] && current=
    for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
        if [[ $word == = ]]; then
            continue
        elif [[ $value ]]; then
            [[ $option == --socket ]] && socket=$word
            value=
        elif [[ $word == -* && ($command != submit || $arguments == 0) ]]; then
            option=$word value=$(_tpoolctl_value_of "$word")
            [[ $word == -p || $word == --pool ]] && names_pools=pools
        elif [[ $command ]]; then
            arguments=$((arguments + 1))
        else
            command=$word
        fi
    done

    case $value:$command:$arguments:$current in
    POOL:*) kind=pools ;;
    RUN:*) kind=runs ;;
    ALERT:*) kind=alerts ;;
    TASK*) kind=tasks ;;
    PATH:* | FILE:* | DIR:* | :submit:[1-9]*) kind=files ;;
    [A-Z]*) return ;;
    :*:*:-*) kind=options ;;
    ::* | :help:0:*) kind=commands ;;
    :submit:*) kind=programs ;;
    :import-crontab:* | :backup:0:* | :restore:0:*) kind=files ;;
    :wait:*) kind=runs ;;
    :cancel:*) kind=${names_pools:-subjects} ;;
    :show:0:* | :history:0:* | :logs:0:*) kind=subjects ;;
    :drain:0:*) kind=hosts ;;
    :retry:*) kind=failed ;;
    :resize:0:*) kind=pools ;;
    :status:0:* | :run:0:* | :pause:* | :resume:* | :backfill:0:* | :edit:0:* | :next:0:* | :fleet:0:*)
        kind=tasks
        ;;
    *) return ;;
    esac

    case $kind in
    files) compopt -o default 2>/dev/null ;;
    programs) _tpoolctl_offer < <(compgen -c -- "$current") ;;
    *) _tpoolctl_offer < <(_tpoolctl_names "$kind") ;;
    esac
}

complete -F _tpoolctl tpoolctl
