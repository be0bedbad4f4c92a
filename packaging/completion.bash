# shellcheck shell=bash
# Bash completion for freshet and freshetd. It reads their --help, so it lists no command or option.

# Prints the long options in the help of the given words, with `=` and its name after any value.
_freshet_options() {
    "$@" --help 2>/dev/null | sed -nE 's/^  (-., )?(--[a-z0-9-]+)([= ]([^ ]+))?.*/\2=\4/p'
}

_freshet_commands() {
    "$1" --help 2>/dev/null | sed -nE '/^Commands:/,/^$/s/^  ([a-z][a-z-]*).*/\1/p'
}

_freshet() {
    # shellcheck disable=SC2034 # _init_completion sets them all.
    local cur prev words cword split
    _init_completion -s || return

    local program=${words[0]/#\~/$HOME} command='' commands options value i
    commands=$(_freshet_commands "$program")
    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            _command_offset $((i + 1))
            return
        elif [[ -z $command && $'\n'$commands$'\n' == *$'\n'"${COMP_WORDS[i]}"$'\n'* ]]; then
            command=${COMP_WORDS[i]}
        fi
    done

    options=$(_freshet_options "$program" ${command:+"$command"})
    value=$(awk -F= -v name="$prev" '$1 == name { print $2 }' <<<"$options")
    if [[ $value == FILE || $value == PATH ]]; then
        _filedir
    elif [[ $value == DIR || $value == FOLDER ]]; then
        _filedir -d
    elif [[ $value ]]; then
        [[ $value != *'|'* ]] || mapfile -t COMPREPLY < <(compgen -W "${value//|/ }" -- "$cur")
    elif [[ $cur == -* || -z $commands ]]; then
        options=$({ cut -d= -f1 <<<"$options" && echo --help; } | sort -u)
        mapfile -t COMPREPLY < <(compgen -W "$options" -- "$cur")
    elif [[ -z $command ]]; then
        mapfile -t COMPREPLY < <(compgen -W "$commands" -- "$cur")
    else
        _filedir
    fi
}

complete -F _freshet freshet freshetd
