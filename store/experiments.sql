-- Every delay that --inject-delay spent.
CREATE TABLE delays (
    start_ns INTEGER, -- When it began
    dur_ns INTEGER,   -- How long it took
    actor_id INTEGER, -- The thread that spent it
    selector TEXT     -- `func:NAME` or `lock:NAME`
);

-- What was counted while actors ran. `first` to `third` are the perf counters of `capture.counters`.
CREATE TABLE _counts (
    serial INTEGER, actor_id INTEGER, inferred INTEGER, page_faults INTEGER, first INTEGER,
    second INTEGER, third INTEGER
);

-- What each running segment did. One that counted nothing has no row. A poll counts for its task.
CREATE VIEW counters AS SELECT
    serial * 3 + 2 AS node_id,                                        -- Its row in `nodes`
    actor_id,                                                         -- Whose segment it is
    sum(page_faults) AS page_faults,                                  -- Minor and major
    iif(kind = 'hardware', sum(first), NULL) AS instructions,         -- In user code and the kernel; NULL without hardware counters
    iif(kind = 'hardware', sum(second), NULL) AS cycles,              -- Likewise
    iif(kind = 'hardware', sum(third), NULL) AS cache_misses,         -- Likewise, of the last level
    iif(kind = 'software', sum(first), NULL) AS cpu_clock_ns,         -- With `--counters software`
    iif(max(inferred), 'inferred', 'observed') AS evidence            -- `inferred` if a reading was shared out among segments by their time
FROM _counts, (SELECT max(value) AS kind FROM capture WHERE key = 'counters')
GROUP BY serial;
