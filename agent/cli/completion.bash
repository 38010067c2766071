# Bash completion for bindctl. Verbs and flags come from its help, and ids from the agent.
# shellcheck shell=bash

# Offers those lines of standard input that begin with $1. Unlike compgen -W, it expands nothing.
_bindctl_offer() {
  local line quoted
  while IFS= read -r line; do
    printf -v quoted %q "$line"
    [[ -n $line && ($line == "$1"* || $quoted == "$1"*) ]] && COMPREPLY+=("$quoted")
  done
  return 0
}

# Arguments: the flag, the name of its value in the help, the word so far, and how to run bindctl.
_bindctl_value() {
  local flag=$1 value=$2 word=$3 choices=
  shift 3
  case $flag:$value in
    job:* | parent:*)
      choices=$("$@" -deadline 1 -json status | grep -o '"job":"[^"\\]*"' | cut -d'"' -f4)
      ;;
    *:*\|*) choices=${value//|/$'\n'} ;;
    bunit:*) choices=$(printf '%s\n' thread core l2 l3 numa socket T C Y X S N ET E EY EX ES EN) ;;
    bsort:* | bstart:* | bstop:*) choices=$(printf '%s\n' core l2 l3 numa socket) ;;
    bmem:*) choices=$(printf '%s\n' none preferred interleave local hbm) ;;
    cores:* | bgpus:*) choices=all ;;
    counted_unit:*) choices=$(printf '%s\n' core thread) ;;
    format:FORMAT) choices=$(printf '%s\n' shell plain rankfile hydra omp run) ;;
    bpolicy:*) choices=$("$1" config | sed -n 's/^policies\.\([^.]*\)\..*/\1/p' | uniq) ;;
    *:USER) choices=$(compgen -u) ;;
    *:FILE | *:\[FILE\] | *:PATH | *:DIR | *:SOURCE) compopt -o default ;;
  esac
  _bindctl_offer "$word" <<<"$choices"
} 2>/dev/null

_bindctl() {
  local word=${COMP_WORDS[COMP_CWORD]} agent=("${COMP_WORDS[0]}")
  local verb='' flag='' value='' help i each
  COMPREPLY=()
  [[ $word == = ]] && word=
  help=$("${agent[0]}" -help 2>/dev/null)

  # Reads the words before the cursor. `value` is set while `flag` awaits one.
  for ((i = 1; i < COMP_CWORD; ++i)); do
    each=${COMP_WORDS[i]}
    [[ $value == \[* && $each == -* ]] && value= # an optional value was left out
    if [[ $each == = ]]; then
      continue
    elif [[ $value ]]; then
      [[ $flag == socket ]] && agent+=(-socket "$each")
      value=
    elif [[ $each == -- ]]; then
      if ((i + 1 == COMP_CWORD)); then
        _bindctl_offer "$word" < <(compgen -c -- "$word")
      fi
      compopt -o default 2>/dev/null
      return 0
    elif [[ $each =~ ^--?([a-z_-]+)$ ]]; then
      flag=${BASH_REMATCH[1]//-/_}
      [[ $flag == user ]] && agent+=(-user)
      value=$(sed -n "s/^  -$flag \([^ ]\+\).*/\1/p" <<<"$help")
    elif [[ ! $verb && $each != help ]]; then
      verb=$each
      help=$("${agent[0]}" help "$verb" 2>/dev/null)
    fi
  done

  if [[ $value && ($value != \[* || $word != -*) ]]; then
    _bindctl_value "$flag" "$value" "$word" "${agent[@]}"
  elif [[ $verb || $word == -* ]]; then
    local dashes=-
    [[ $word == --* ]] && dashes=--
    _bindctl_offer "$word" < <(sed -n "s/^  -\([a-z_]\+\).*/$dashes\1/p" <<<"$help")
  else
    _bindctl_offer "$word" < <(sed -n '/^Verbs:/,/^$/s/^  \([a-z]\+\).*/\1/p' <<<"$help")
  fi
}

complete -F _bindctl bindctl
