# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_lockstep_global_optspecs
    string join \n h/help V/version
end

function __fish_lockstep_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_lockstep_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_lockstep_using_subcommand
    set -l cmd (__fish_lockstep_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c lockstep -n "__fish_lockstep_needs_command" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_needs_command" -s V -l version -d 'Print version'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "info" -d 'Show this install\'s version, fingerprints, features and dependencies'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "verify" -d 'Check every file of an install against its manifest'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "diff" -d 'Explain how two installs or tarballs differ'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "ship" -d 'Copy a release to hosts, verify it on all, and then switch all to it'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "rollback" -d 'Switch hosts back to the install that they had before'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "installs" -d 'List the installs that were shipped to hosts'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "prune" -d 'Remove shipped installs, but for the current, the previous and those in use'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "doctor" -d 'Check that hosts can run a job together, and say how to repair those that cannot'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "assemble" -d 'Complete the install that `lockstep ship` has begun around this executable'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "relay" -d 'Start ssh connections for another host\'s `lockstep ship`'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "probe" -d 'Be one rank of the job with which `lockstep doctor` tries the network'
complete -c lockstep -n "__fish_lockstep_needs_command" -f -a "daemon" -d 'Serve one host of a job. Every release keeps this name, so that any mpiexec can greet it'
complete -c lockstep -n "__fish_lockstep_using_subcommand info" -l json -d 'Print JSON'
complete -c lockstep -n "__fish_lockstep_using_subcommand info" -l settings -d 'List the LOCKSTEP_* variables instead'
complete -c lockstep -n "__fish_lockstep_using_subcommand info" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand verify" -l key -d 'Also require that the manifest was signed with this minisign public key' -r -F
complete -c lockstep -n "__fish_lockstep_using_subcommand verify" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand diff" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand ship" -s H -l hosts -d 'Hosts, as in a,b,node[01-16]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand ship" -s f -l hostfile -d 'A file that lists hosts, as for mpiexec' -r -F
complete -c lockstep -n "__fish_lockstep_using_subcommand ship" -l to -d 'The folder on each host; DIR/current is the active install [default: the one that this install was shipped to, or ~/.lockstep]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand ship" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand rollback" -s H -l hosts -d 'Hosts, as in a,b,node[01-16]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand rollback" -s f -l hostfile -d 'A file that lists hosts, as for mpiexec' -r -F
complete -c lockstep -n "__fish_lockstep_using_subcommand rollback" -l to -d 'The folder on each host; DIR/current is the active install [default: the one that this install was shipped to, or ~/.lockstep]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand rollback" -l release -d 'Switch to the install of this release instead, as `lockstep installs` lists it' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand rollback" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand installs" -s H -l hosts -d 'Hosts, as in a,b,node[01-16]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand installs" -s f -l hostfile -d 'A file that lists hosts, as for mpiexec' -r -F
complete -c lockstep -n "__fish_lockstep_using_subcommand installs" -l to -d 'The folder on each host; DIR/current is the active install [default: the one that this install was shipped to, or ~/.lockstep]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand installs" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand prune" -s H -l hosts -d 'Hosts, as in a,b,node[01-16]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand prune" -s f -l hostfile -d 'A file that lists hosts, as for mpiexec' -r -F
complete -c lockstep -n "__fish_lockstep_using_subcommand prune" -l to -d 'The folder on each host; DIR/current is the active install [default: the one that this install was shipped to, or ~/.lockstep]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand prune" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand doctor" -s H -l hosts -d 'Hosts, as in a,b,node[01-16]' -r
complete -c lockstep -n "__fish_lockstep_using_subcommand doctor" -s f -l hostfile -d 'A file that lists hosts, as for mpiexec' -r -F
complete -c lockstep -n "__fish_lockstep_using_subcommand doctor" -l json -d 'Print JSON'
complete -c lockstep -n "__fish_lockstep_using_subcommand doctor" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand assemble" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand relay" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand probe" -s h -l help -d 'Print help'
complete -c lockstep -n "__fish_lockstep_using_subcommand daemon" -s h -l help -d 'Print help'
