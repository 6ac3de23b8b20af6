# shellcheck shell=bash
# The program knows its own commands and options, so this only asks it.
_tailfin() {
  local cur words cword answer
  # shellcheck disable=SC2034 # _init_completion sets it.
  local prev
  _init_completion -n =: || return
  mapfile -t answer < <("${words[0]/#\~\//$HOME/}" --complete "${words[@]:1:cword}" 2>/dev/null)
  [[ $cur != --*=* ]] || cur=${cur#*=}
  COMPREPLY=("${answer[@]:1}")
  COMPREPLY=("${COMPREPLY[@]%%$'\t'*}")
  case ${answer[0]-} in
    files) _filedir ;;
    folders) _filedir -d ;;
    command*)
      # COMP_WORDS, unlike words, is also split at = and :.
      local before offset=0 joined=
      printf -v before %s "${words[@]:0:${answer[0]#* }+1}"
      while ((${#joined} < ${#before} && offset < COMP_CWORD)); do joined+=${COMP_WORDS[offset++]}; done
      _command_offset "$offset"
      ;;
  esac
}
complete -F _tailfin tailfin tailfind
