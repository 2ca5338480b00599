# Commands and options are read from souk's own help.
function __souk_help
    souk (commandline -opc)[2] --help 2>/dev/null
end

complete -c souk -n __fish_use_subcommand -f \
    -a '(souk --help | string replace -rf "^  ([a-z-]+) +" "\$1"\t)'
complete -c souk -n 'not __fish_use_subcommand; and string match -q -- "-*" (commandline -ct)' -f \
    -a '(__souk_help | string replace -rf "^  (--[a-z-]+).*  +" "\$1"\t)'
complete -c souk -n 'not __fish_use_subcommand; and __souk_help | string match -qr "^Usage:.*\] \[?JOB\b"' \
    -a 'last (souk jobs --limit 50 2>/dev/null | string match -r "^[0-9a-f]{12}")'
