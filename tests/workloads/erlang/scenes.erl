%% Scenes for tests/live/test_erlang.py: erl -noshell -run scenes main SCENE...
%% Each runs in a process that is registered under its name.
-module(scenes).
-behaviour(gen_server).
-export([main/1, call/2, backend/1, caller/1, init/1, handle_call/3, handle_cast/2]).

main(Names) ->
    [await(spawn_monitor(fun() -> play(list_to_atom(Name)) end)) || Name <- Names],
    halt().

play(Name) ->
    register(Name, self()),
    scene(Name).

await({Pid, Monitor}) ->
    receive {'DOWN', Monitor, process, Pid, Reason} -> normal = Reason end.

scene(fan_out) ->
    Ports = [{listen(), Ms} || Ms <- [8, 12, 41, 15, 9, 14, 15]],
    {Parallel, Serial} = lists:split(5, Ports),
    Calls = [spawn(?MODULE, call, [self(), Call]) || Call <- Parallel],
    [receive {Pid, done} -> ok end || Pid <- Calls],
    [fetch(Call) || Call <- Serial];
scene(backlog) ->
    call_together([serve({local, ledger}) || _ <- [once]], 8);
scene(spread) ->
    call_together([serve(anonymous) || _ <- lists:seq(1, 8)], 1);
scene(timers) ->
    Self = self(),
    %% Neither a message that is not wanted nor a cancelled timer ends a wait.
    spawn(fun() -> [begin timer:sleep(5), Self ! unwanted end || _ <- [1, 2, 3]] end),
    receive never -> ok after 40 -> ok end,
    erlang:cancel_timer(erlang:send_after(10, Self, tick)),
    erlang:send_after(50, Self, tick),
    receive tick -> ok end,
    Timer = erlang:start_timer(60, Self, tock),
    receive {timeout, Timer, tock} -> ok end;
scene(signals) ->
    Victims = [spawn_monitor(fun() ->
                                 register(Name, self()),
                                 process_flag(trap_exit, Traps),
                                 receive {'EXIT', _, _} -> ok end
                             end) || {Name, Traps} <- [{trapping, true}, {killed, false}]],
    [begin
         timer:sleep(20),
         exit(Pid, shutdown),
         receive {'DOWN', Monitor, _, _, _} -> ok end
     end || {Pid, Monitor} <- Victims];
scene(linked) ->
    {_, Monitor} = spawn_monitor(fun() ->
                                     register(bystander, self()),
                                     spawn_link(fun() -> timer:sleep(20), exit(failed) end),
                                     receive never -> ok end
                                 end),
    receive {'DOWN', Monitor, _, _, _} -> ok end;
scene(selective) ->
    Self = self(),
    spawn(fun() -> register(early, self()), Self ! {second, <<"a secret payload">>} end),
    Table = ets:new(table, []),
    spawn(fun() -> register(late, self()), timer:sleep(80), selective ! {first, Table} end),
    receive {first, _} -> ok end,
    receive {second, _} -> ok end;
scene(table) ->
    %% Hashing this key keeps the table's lock for much longer than a rival spins.
    Table = ets:new(table, [public]),
    Double = fun(_, Half) -> {Half, Half} end,
    Read = fun() -> ets:member(Table, lists:foldl(Double, leaf, lists:seq(1, 25))) end,
    Write = fun Write() -> ets:insert(Table, {key}), Write() end,
    Writer = spawn_opt(Write, [{scheduler, 2}]),
    register(writer, Writer),
    await(spawn_opt(Read, [monitor, {scheduler, 1}])),
    exit(Writer, kill);
scene(own_tracer) ->
    Worker = spawn(fun() -> receive {From, go} -> From ! done end, receive never -> ok end end),
    erlang:trace(Worker, true, ['receive']),
    Worker ! {self(), go},
    receive done -> ok end,
    Delivered = erlang:trace_delivered(Worker),
    receive {trace_delivered, _, Delivered} -> ok end,
    {messages, Traces} = process_info(self(), messages),
    io:format("~p~n", [{[element(3, Trace) || Trace <- Traces], erlang:trace_info(Worker, flags),
                        erlang:trace_info(self(), flags), erlang:trace_info(new, flags)}]);
scene(stress) ->
    io:format("~p~n", [{init:get_plain_arguments(), init:get_argument(mine)}]),
    stress(io:get_chars("", 1));
scene(ping_pong) ->
    Rounds = 20000,
    Echo = spawn(fun Echo() -> receive {From, N} -> From ! N, Echo() end end),
    Start = erlang:monotonic_time(nanosecond),
    [begin Echo ! {self(), N}, receive N -> ok end end || N <- lists:seq(1, Rounds)],
    io:format("hand_off_ns ~b~n", [(erlang:monotonic_time(nanosecond) - Start) div (2 * Rounds)]).

listen() ->
    {ok, Listener} = gen_tcp:listen(0, [binary, {ip, loopback}, {active, false}]),
    {ok, Port} = inet:port(Listener),
    spawn(?MODULE, backend, [Listener]),
    Port.

backend(Listener) ->
    {ok, Socket} = gen_tcp:accept(Listener),
    {ok, <<Ms>>} = gen_tcp:recv(Socket, 1),
    timer:sleep(Ms), % the backend's sleep
    gen_tcp:send(Socket, <<"!">>).

call(Parent, Call) ->
    fetch(Call),
    Parent ! {self(), done}.

fetch({Port, Ms}) ->
    {ok, Socket} = gen_tcp:connect({127, 0, 0, 1}, Port, [binary, {active, false}]),
    ok = gen_tcp:send(Socket, <<Ms>>),
    {ok, <<"!">>} = gen_tcp:recv(Socket, 1). % reads the reply

serve(anonymous) -> element(2, gen_server:start(?MODULE, [], []));
serve({local, Name}) -> {ok, _} = gen_server:start({local, Name}, ?MODULE, [], []), Name.

call_together(Servers, CallersEach) ->
    Callers = [spawn_monitor(?MODULE, caller, [Server])
               || Server <- Servers, _ <- lists:seq(1, CallersEach)],
    lists:foreach(fun await/1, Callers).

caller(Server) ->
    [done = gen_server:call(Server, work, Patience) || Patience <- [60000, infinity]].

init([]) -> {ok, 0}.

handle_call(work, _From, Count) ->
    timer:sleep(10),
    {reply, done, Count + 1}.

handle_cast(_, Count) -> {noreply, Count}.

%% One round for each character of input: crashes, hibernation, a dirty scheduler, a long mailbox.
stress(eof) ->
    halt(7);
stress([Letter]) ->
    Self = self(),
    Work = fun(N) when N rem 7 =:= 0 -> exit({failed, N});
              (N) when N rem 13 =:= 0 -> process_flag(sensitive, true), timer:sleep(1);
              (N) when N rem 11 =:= 0 -> self() ! wake, erlang:hibernate(erlang, exit, [N]);
              (N) -> Self ! {N, filelib:is_dir("/"), <<N:800>>, #{N => make_ref()}}
           end,
    Monitors = [spawn_monitor(fun() -> Work(N) end) || N <- lists:seq(1, 400)],
    Ends = [receive {'DOWN', M, _, _, Why} -> Why end || {_, M} <- lists:reverse(Monitors)],
    Sent = [receive {N, true, Bits, _} -> Bits after 0 -> N end || N <- lists:seq(1, 400)],
    io:format("~c ~b ~p~n", [Letter, erlang:phash2({Ends, Sent}), process_info(Self, messages)]),
    stress(io:get_chars("", 1)).
