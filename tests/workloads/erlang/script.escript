#!/usr/bin/env escript
main(Arguments) ->
    {_, Monitor} = spawn_monitor(timer, sleep, [30]),
    receive {'DOWN', Monitor, _, _, _} -> io:format("~p~n", [Arguments]) end.
