# shellcheck shell=bash
# Perl with a handler for every signal, an alarm, a fork and threads.
# Tags: quick

main() {
  busy perl Perl_runops_standard
  busy perl start_thread
  record perl gate <<'TEXT'
use strict; use threads; use POSIX; use Time::HiRes 'ualarm';
$| = 1;
sub burn { my $sum = 0; $sum += $_ for 1 .. 3_000_000; $sum }
my %seen;
for my $name (grep { !/^(KILL|STOP|CHLD|CLD|NUM32|NUM33|__)/ } keys %SIG) {
  $SIG{$name} = sub { $seen{$_[0]}++ };
}
print burn(), "\n";
sigaction(SIGUSR2, POSIX::SigAction->new(sub { $seen{action}++ }, POSIX::SigSet->new, SA_SIGINFO));
kill USR2 => $$;
ualarm(50_000);
burn() until $seen{ALRM};
my $child = fork // die "fork: $!";
if (!$child) { burn(); POSIX::_exit(7) }
waitpid $child, 0;
print "child: $?\n";
print $_->join, "\n" for map { threads->create(\&burn) } 1 .. 2;
print "sleep: ", scalar select(undef, undef, undef, 0.05), "\n";
print "signals: @{[map { qq($_=$seen{$_}) } sort keys %seen]}\n";
TEXT
  prints '^signals: '
}
