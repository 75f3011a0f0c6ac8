defmodule Shop.Prices do
  use GenServer
  def init(_), do: {:ok, nil}

  def handle_call(ms, _from, state) do
    Process.sleep(ms)
    {:reply, ms, state}
  end
end

defmodule Shop do
  def quote, do: GenServer.call(Shop.Prices, 40)
end

{:ok, _} = GenServer.start_link(Shop.Prices, nil, name: Shop.Prices)
IO.inspect({Task.await(Task.async(Shop, :quote, [])), System.argv()})
