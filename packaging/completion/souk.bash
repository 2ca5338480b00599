# shellcheck shell=bash
# Commands and options are read from souk's own help.
_souk() {
    local word=${COMP_WORDS[COMP_CWORD]} command=${COMP_WORDS[1]} choices=
    if ((COMP_CWORD == 1)); then
        choices=$(souk --help | awk '/^  [a-z]/ { print $1 }')
    elif [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " == *" -- "* ]]; then
        :
    elif [[ $word == -* ]]; then
        choices=$(souk "$command" --help 2>/dev/null | grep -oE '^  --[a-z-]+')
    elif ((COMP_CWORD == 2)) && souk "$command" --help 2>/dev/null | grep -qE '^Usage:.*\] \[?JOB\b'; then
        choices="last $(souk jobs --limit 50 2>/dev/null | awk 'NR > 1 { print $1 }')"
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}
complete -o default -F _souk souk
