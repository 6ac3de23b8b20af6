# shellcheck shell=bash
# A process that confines itself without an exec: new namespaces, an empty root, and then work.

main() {
  busy perl Perl_runops_standard
  mkdir empty
  record perl gate <<'TEXT'
$| = 1;
sub burn { my $sum = 0; $sum += $_ for 1 .. 6_000_000; $sum }
print burn(), "\n";
my ($unshare, $new_user, $new_mounts, $new_pids) = (272, 0x10000000, 0x20000, 0x20000000);
syscall($unshare, $new_user | $new_mounts | $new_pids) == 0 or die "unshare: $!";
chroot 'empty' or die "chroot: $!";
my $child = fork // die "fork: $!";
if (!$child) { print "pid $$: ", burn(), "\n"; exit 7 }
waitpid $child, 0;
print "child: $?\n";
TEXT
  prints '^pid 1: '
}
