"""`kubesched completion`. Each script asks `kubesched __complete`, and else completes files."""

import argparse

_SCRIPTS = {
    "bash": r"""
_kubesched() {
    local line=${COMP_LINE:0:COMP_POINT} words candidate _
    read -ra words <<<"$line"
    [[ $line == *' ' ]] && words+=('')
    COMPREPLY=()
    while IFS=$'\t' read -r candidate _; do
        [[ $candidate == :* ]] || COMPREPLY+=("$candidate")
    done < <(kubesched __complete "${words[@]:1}" 2>/dev/null)
}
complete -o default -F _kubesched kubesched
""",
    "zsh": r"""
#compdef kubesched
_kubesched() {
    local -a lines=("${(@f)$(kubesched __complete "${(@)words[2,CURRENT]}" 2>/dev/null)}")
    lines=("${(@)${(@)lines[1,-2]//:/\\:}/$'\t'/:}")
    compset -P '-*='
    if (( ${#lines} )) && [[ -n $lines[1] ]]; then _describe kubesched lines; else _files; fi
}
compdef _kubesched kubesched
""",
    "fish": r"""
function __kubesched
    set -l current (commandline -ct)
    set -l lines (kubesched __complete (commandline -opc)[2..] "$current" 2>/dev/null)
    set -l flag (string match -r -- '^-[^=]*=' "$current")
    if test (count $lines) -gt 1
        printf '%s\n' "$flag"$lines[1..-2]
    else
        __fish_complete_path "$current"
    end
end
complete -c kubesched -f -a '(__kubesched)'
""",
}


async def run(options: argparse.Namespace) -> int:
    print(_SCRIPTS[options.shell].strip())
    return 0
