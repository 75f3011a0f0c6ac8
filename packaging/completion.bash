# shellcheck shell=bash
# Completion for whywait. Commands and flags come from its own help.

_whywait() {
    local program=${COMP_WORDS[0]} command=${COMP_WORDS[1]} word=${COMP_WORDS[COMP_CWORD]}
    local choices='' i
    for ((i = 2; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            if declare -F _command_offset >/dev/null; then _command_offset $((i + 1)); fi
            return
        fi
    done
    if ((COMP_CWORD == 1)); then
        choices=$("$program" --help | sed -nE 's/^  ([a-z]+) +[A-Z].*/\1/p')
    elif [[ $word == -* ]]; then
        choices=$("$program" "$command" --help 2>/dev/null | sed -nE 's/^  (-.,|   ) (--[a-z-]+).*/\2/p')
    else
        case ${COMP_WORDS[COMP_CWORD - 1]} in
        -f | --format) choices='dag dot perfetto folded html' ;;
        --request) choices='slowest p99 p50' ;;
        --locks) choices='all contended' ;;
        --counters) choices='auto hardware software none' ;;
        --by) choices='class caller thread address owner type' ;;
        --sort) choices='path total count max average tries' ;;
        esac
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _whywait whywait
