# The program knows its own commands and options, so this only asks it.
function __tailfin_complete
    set -l words (commandline -opc)
    set -l typed (commandline -ct)
    set -l program (string replace -r '^~/' $HOME/ -- $words[1])
    set -l answer ($program --complete $words[2..] "$typed" 2>/dev/null)
    set -l option (string match -r -- '^--[^=]+=' "$typed")
    set -l value (string replace -r -- '^--[^=]+=' '' "$typed")
    set -l offers $answer[2..]
    switch "$answer[1]"
        case files
            set -a offers (__fish_complete_path "$value")
        case folders
            set -a offers (__fish_complete_directories "$value")
        case 'command *'
            set -l first (math (string split ' ' $answer[1])[2] + 2)
            set offers (complete -C (string join ' ' -- (string escape -- $words[$first..]) "$typed"))
    end
    string join \n -- "$option"$offers
end

for program in tailfin tailfind
    complete -c $program -e
    complete -c $program -f -a '(__tailfin_complete)'
end
