# Bash completion for dnntrain. Where it offers nothing, bash completes file names.

_dnntrain() {
    local help=("${1/#\~/$HOME}") word=$2 previous=$3 choices=
    local commands='check eval predict export convert'
    if [[ $previous == --set ]]; then
        choices='data. net. layer. train. parallel. output.'
        compopt -o nospace 2>/dev/null
    elif [[ $word == -* ]]; then
        [[ " $commands " != *" ${COMP_WORDS[1]} "* ]] || help+=("${COMP_WORDS[1]}")
        choices=$("${help[@]}" --help 2>/dev/null | grep -oE -- '--[a-z][a-z-]*' | sort -u)
    elif ((COMP_CWORD == 1)); then
        choices=$commands
        compopt -o filenames 2>/dev/null
    fi
    mapfile -t COMPREPLY < <(
        compgen -W "$choices" -- "$word"
        ((COMP_CWORD > 1)) || compgen -f -- "$word"
    )
}

complete -o default -F _dnntrain dnntrain
