#compdef whywait
# Commands and flags come from whywait's own help.

local -a choices
local rest=${words[(i)--]}
if ((rest < CURRENT)); then
    shift $rest words
    ((CURRENT -= rest))
    _normal
elif ((CURRENT == 2)); then
    choices=(${(f)"$($words[1] --help | sed -nE 's/^  ([a-z]+) +([A-Z].*)/\1:\2/p')"})
    _describe command choices
elif [[ $PREFIX == -* ]]; then
    choices=(${(f)"$($words[1] $words[2] --help 2>/dev/null |
        sed -nE 's/^  (-.,|   ) (--[a-z-]+) [^ ]* +(.*)/\2:\3/p')"})
    _describe flag choices
else
    case $words[CURRENT-1] in
    -f | --format) compadd dag dot perfetto folded html ;;
    -p | --pid) _pids ;;
    --request) compadd slowest p99 p50 ;;
    --locks) compadd all contended ;;
    --counters) compadd auto hardware software none ;;
    --by) compadd class caller thread address owner type ;;
    --sort) compadd path total count max average tries ;;
    *) _files ;;
    esac
fi
