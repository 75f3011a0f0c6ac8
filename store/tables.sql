-- Format 1. Names that start with an underscore are private; views.sql has the public ones.

-- Facts about the recording. docs/sql.md lists the keys.
CREATE TABLE capture (
    key TEXT PRIMARY KEY, -- The fact's name
    value                 -- A number or text
) WITHOUT ROWID;

-- The words of `cause` columns.
CREATE TABLE causes (
    id INTEGER PRIMARY KEY, -- The number that private tables use
    name TEXT,              -- The word
    meaning TEXT            -- What the actor waited for
);

-- Stretches in which events were lost, so that every state is unknown; or in which probes were late.
CREATE TABLE gaps (
    start_ns INTEGER,   -- The first loss
    end_ns INTEGER,     -- The last loss
    lost_events INTEGER -- How many were lost; NULL for late probes, which miss only tasks, spans and delays
);

-- Requests that are alike. The times are of those that have an end.
CREATE TABLE request_groups (
    id INTEGER PRIMARY KEY,               -- Unique in this trace
    name TEXT,                            -- The server and its address, the function, or the program's own name for them
    source TEXT,                          -- `socket`, `span` or `whywait.h`
    count INTEGER NOT NULL DEFAULT 0,     -- How many have an end
    unanswered INTEGER NOT NULL DEFAULT 0, -- How many have none
    overlapped INTEGER,                   -- How many overlapped another on their connection
    unseen_arrivals INTEGER,              -- How many are timed from their first read
    total_ns INTEGER,                     -- The sum of their durations
    p50_ns INTEGER,                       -- The median
    p99_ns INTEGER,                       -- The 99th percentile, by nearest rank
    max_ns INTEGER                        -- The longest
);

-- See requests.h. It gets an index by group and duration once it is full.
CREATE TABLE _requests (
    id INTEGER PRIMARY KEY, group_id INTEGER, start_ns INTEGER, dur_ns INTEGER, pid INTEGER,
    actor_id INTEGER, flags INTEGER, reader_id INTEGER, queued_ns INTEGER, resource_id INTEGER
);

CREATE TABLE _contexts (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE _calls (id INTEGER PRIMARY KEY, name TEXT);

-- Written by the collector. `role`: 0 traced, 1 outside the capture, 2 kernel thread, 3 recorder.
CREATE TABLE _actors (
    id INTEGER PRIMARY KEY, kind TEXT, name TEXT, pid INTEGER, tid INTEGER, parent_id INTEGER,
    runtime TEXT, role INTEGER, command TEXT, exit_status INTEGER
);
CREATE TABLE _marks (ts_ns INTEGER, actor_id INTEGER, kind TEXT, detail TEXT);
CREATE TABLE _resources (
    id INTEGER PRIMARY KEY, name TEXT, peer TEXT, peer_pid INTEGER, peer_traced INTEGER
);
CREATE TABLE _modules (id INTEGER PRIMARY KEY, path TEXT, build_id TEXT);
CREATE TABLE _addresses (id INTEGER PRIMARY KEY, module_id INTEGER, address INTEGER);
-- An address has one frame per inlined function, innermost first, or none if it is hidden.
CREATE TABLE _frames (
    address_id INTEGER, depth INTEGER, function TEXT, file TEXT, line INTEGER, inlined INTEGER,
    library INTEGER, PRIMARY KEY (address_id, depth)
) WITHOUT ROWID;
-- A prefix tree: a stack is its innermost address and the stack of its caller.
CREATE TABLE _stacks (id INTEGER PRIMARY KEY, caller_id INTEGER, address_id INTEGER);
-- Events as recorded, while the trace is unfinished. See chunk.h.
CREATE TABLE _chunks (id INTEGER PRIMARY KEY, first_ns INTEGER, events BLOB);

-- Written by the reconstructor. See rows.h.
CREATE TABLE _lives (
    actor_id INTEGER PRIMARY KEY, start_ns INTEGER, end_ns INTEGER, ended INTEGER,
    running_ns INTEGER, ready_ns INTEGER, waiting_ns INTEGER, unknown_ns INTEGER, held_up_ns INTEGER,
    voluntary_switches INTEGER, involuntary_switches INTEGER
);
CREATE TABLE _spans (
    actor_id INTEGER, start_ns INTEGER, serial INTEGER, wait_ns INTEGER, ready_ns INTEGER,
    run_ns INTEGER, flags INTEGER, cause INTEGER, resource_id INTEGER, stack_id INTEGER,
    call_id INTEGER, context INTEGER, waker_id INTEGER, waker_serial INTEGER, transit_ns INTEGER,
    waker_stack_id INTEGER, due_ns INTEGER, request_actor_id INTEGER, request_ns INTEGER,
    cpu INTEGER, partner_id INTEGER, behind1 INTEGER, behind2 INTEGER, behind3 INTEGER,
    PRIMARY KEY (actor_id, start_ns)
) WITHOUT ROWID;
CREATE TABLE _messages (
    actor_id INTEGER, read_ns INTEGER, serial INTEGER, flags INTEGER, cause INTEGER,
    resource_id INTEGER, bytes INTEGER, sender_id INTEGER, sender_serial INTEGER,
    transit_ns INTEGER, queued_ns INTEGER, request_actor_id INTEGER, request_ns INTEGER,
    PRIMARY KEY (actor_id, read_ns)
) WITHOUT ROWID;
CREATE TABLE _releases (
    resource_id INTEGER, ts_ns INTEGER, actor_id INTEGER, stack_id INTEGER,
    PRIMARY KEY (resource_id, ts_ns)
) WITHOUT ROWID;
-- One row for each direction of the connection.
CREATE TABLE _held_writes (
    connection_id INTEGER, ts_ns INTEGER, resource_id INTEGER, actor_id INTEGER, held_ns INTEGER,
    round_trip_ns INTEGER, PRIMARY KEY (connection_id, ts_ns)
) WITHOUT ROWID;
CREATE TABLE _samples (ts_ns INTEGER PRIMARY KEY, actor_id INTEGER, stack_id INTEGER);
-- The phases of busy actors and of a long path once more, packed for the timeline. See tracks.h.
CREATE TABLE _tracks (
    actor_id INTEGER, start_ns INTEGER, phases BLOB, PRIMARY KEY (actor_id, start_ns)
) WITHOUT ROWID;

-- Computed when the trace is finished.
-- When each run of actor ids was alive. See eras.h.
CREATE TABLE _eras (first_id INTEGER PRIMARY KEY, last_id INTEGER, start_ns INTEGER, end_ns INTEGER);
CREATE TABLE _sites (stack_id INTEGER PRIMARY KEY, site TEXT);
CREATE TABLE _path (
    start_ns INTEGER PRIMARY KEY, dur_ns INTEGER, actor_id INTEGER, state INTEGER, cause INTEGER,
    inferred INTEGER, node_id INTEGER, resource_id INTEGER, stack_id INTEGER
);
-- Where the walk that made `_path` can be taken up. See causal/waypoints.h.
CREATE TABLE _waypoints (
    ts_ns INTEGER PRIMARY KEY, actor_id INTEGER, inferred INTEGER, in_doubt INTEGER, link INTEGER
);
-- Documents about the default subject. A reader ignores those of another `analysis` version.
CREATE TABLE _summaries (name TEXT PRIMARY KEY, analysis INTEGER, document TEXT);
