# shellcheck shell=bash
# Erlang without distribution: scheduler threads, generated code on small stacks, and a fork server.

main() {
  busy beam.smp
  record erl -noshell -noinput +S 2 -eval '
    {ok, Gate} = file:open("gate", [read, raw]), file:read(Gate, 1),
    io:format("~p~n", [lists:sum([erlang:phash2(N) || N <- lists:seq(1, 2000000)])]),
    io:format("~s", [os:cmd("echo child")]),
    halt().'
  prints '^child$'
}
