#compdef tailfin tailfind
# The program knows its own commands and options, so this only asks it.
local -a answer offers
local result=1
answer=("${(@f)$(${~words[1]} --complete "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)}")
if [[ $answer[1] == command* ]]; then
  local skipped=$((${answer[1]#* } + 1))
  shift $skipped words
  ((CURRENT -= skipped))
  _normal
  return
fi
compset -P 1 '--[^=]#='
offers=("${(@)${(@)answer[2,-1]%$'\t'}/$'\t'/:}")
_describe argument offers && result=0
case $answer[1] in
  files) _files && result=0 ;;
  folders) _files -/ && result=0 ;;
esac
return result
