# shellcheck shell=bash
# Completion for muster. Commands and options come from its own help.

_muster() {
  local muster=${COMP_WORDS[0]} word=${COMP_WORDS[COMP_CWORD]} choices='' depth=1
  local objects='hwthread core l1cache l2cache l3cache numa package'
  case ${COMP_WORDS[COMP_CWORD - 1]} in
    -*map-by) choices="slot node seq ppr: $objects" ;;
    -*bind-to) choices="none $objects" ;;
    -*rank-by) choices='slot node fill span' ;;
    -*stdin) [[ ${COMP_WORDS[1]} == attach ]] || choices='0 all none' ;;
    -*pmi) choices='auto shim openpmix pmi none' ;;
    *)
      [[ ${COMP_WORDS[1]} == certs || ${COMP_WORDS[1]} == store ]] && depth=2
      if ((COMP_CWORD <= depth)); then
        choices=$("$muster" "${COMP_WORDS[@]:1:COMP_CWORD-1}" --help | sed -nE 's/^  ([a-z]+) .*/\1/p')
      elif [[ $word == -* ]]; then
        choices=$("$muster" "${COMP_WORDS[@]:1:depth}" --help 2>/dev/null |
          sed -nE 's/^  (-[^ ]+(, -[^ ]+)?).*/\1/p' | tr , ' ')
      fi
      ;;
  esac
  mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _muster muster
