-- The public names. Times are nanoseconds since the trace began. Flag bits are those of rows.h.

-- Every traced thread and task.
CREATE VIEW actors AS SELECT
    a.id,                    -- Unique in this trace, unlike a tid
    a.kind,                  -- `thread` or `task`
    a.name,                  -- The last name it had
    a.pid,                   -- Its process, numbered as the recorder saw it
    a.tid,                   -- Its thread id; NULL for a task
    a.parent_id,             -- The actor that spawned it; NULL if that was not seen
    a.runtime,               -- The async runtime of a task; NULL for a thread
    a.command,               -- The command line of its process's last exec, on the main thread
    a.exit_status,           -- As a shell gives it: 128 plus the signal, if one killed it
    l.start_ns,              -- When it was first seen
    l.end_ns,                -- When it ended, or the capture did
    l.running_ns,            -- Time on a CPU
    l.ready_ns,              -- Time it could have run, but had no CPU or worker
    l.waiting_ns,            -- Time blocked
    l.unknown_ns,            -- Time for which events are missing
    l.voluntary_switches,    -- Times it blocked
    l.involuntary_switches   -- Times it was preempted, or yielded
FROM _actors a LEFT JOIN _lives l ON l.actor_id = a.id
WHERE a.role = 0;

-- Threads outside the capture that woke a traced one, or held a CPU that it wanted.
CREATE VIEW outsiders AS SELECT
    id,                   -- From the same range as `actors.id`
    name,                 -- Its name when first met
    pid,                  -- Its process; NULL if outside the recorder's PID namespace
    tid,                  -- Its thread id
    role = 2 AS in_kernel -- 1 for a kernel thread
FROM _actors
WHERE role IN (1, 2);

-- Every time an actor was blocked.
CREATE VIEW waits AS SELECT
    s.serial * 3 AS id,                    -- Its row in `nodes`
    s.actor_id,                            -- Who waited
    s.start_ns,                            -- When it blocked
    s.wait_ns AS dur_ns,                   -- Until it was woken, or the capture ended
    c.name AS cause,                       -- A word from `causes`
    r.name AS resource,                    -- The futex, pipe, socket, file, signal or child
    iif(s.waker_serial IS NULL, NULL, s.waker_id) AS waker_id, -- The actor that ended the wait; NULL for timers, devices and outsiders
    t.site,                                -- The program's innermost function there, with file and line
    k.name AS syscall,                     -- The system call that blocked
    x.name AS context,                     -- What delivered the wakeup: `thread`, `timer`, `interrupt`, `softirq`, `kernel_thread` or `driver`
    iif(s.waker_serial IS NULL, s.waker_id, NULL) AS outsider_id, -- The waker, if it is in `outsiders`
    s.start_ns + s.due_ns AS due_ns,       -- When its timer was due
    s.ready_ns,                            -- From the wakeup until it ran
    s.flags & 4 = 0 AS ended,              -- 0 if no end was seen: it outlasted the capture or met a gap
    s.flags & 8 = 0 AS began,              -- 0 if it began before the capture
    s.stack_id,                            -- The waiter's stack, in `stacks`
    s.waker_stack_id                       -- The waker's stack, in `stacks`
FROM _spans s
    LEFT JOIN causes c ON c.id = s.cause
    LEFT JOIN _resources r ON r.id = s.resource_id
    LEFT JOIN _sites t ON t.stack_id = s.stack_id
    LEFT JOIN _calls k ON k.id = s.call_id
    LEFT JOIN _contexts x ON x.id = s.context
WHERE s.wait_ns > 0 AND s.flags & 1 = 0;

-- Every read from a pipe, eventfd, Unix socket or TCP socket, with the write of its last byte.
CREATE VIEW messages AS SELECT
    m.actor_id AS receiver_id,                       -- Who read it
    m.sender_id,                                     -- Who wrote it; NULL if outside the capture or not matched
    m.read_ns - m.queued_ns - m.transit_ns AS sent_ns, -- When the write began
    m.read_ns - m.queued_ns AS arrived_ns,           -- When it could first be read
    m.read_ns,                                       -- When the read returned
    m.bytes,                                         -- Bytes read; 0 for a new connection or the end of the stream
    r.name AS resource,                              -- The channel
    iif(m.flags & 2, 'inferred', 'observed') AS evidence -- `observed` or `inferred`
FROM _messages m LEFT JOIN _resources r ON r.id = m.resource_id
WHERE m.resource_id IS NOT NULL;

-- Turns on servers' connections, calls of --span functions, and requests of whywait.h.
CREATE VIEW requests AS SELECT
    q.id,       -- Unique in this trace; `--request` takes it
    g.name,     -- Its group's name
    q.start_ns, -- When its first byte arrived, or it began
    q.dur_ns,   -- Until the last write of its reply began, or it ended; NULL if no end was seen
    q.pid,      -- The process that served it
    q.actor_id, -- The actor that ended it
    q.group_id, -- Its row in `request_groups`
    iif(q.flags & 1, q.queued_ns, NULL) AS queued_ns, -- From its arrival to its first read; NULL if the arrival was not seen
    r.name AS connection, -- The channel that it came on
    iif(q.resource_id, q.flags & 2 != 0, NULL) AS overlapped -- 1 if it overlapped another there, so that it may be several requests or a part of one
FROM _requests q
    LEFT JOIN request_groups g ON g.id = q.group_id
    LEFT JOIN _resources r ON r.id = q.resource_id;

-- TCP writes that Nagle's algorithm held back until a late acknowledgement came.
CREATE VIEW held_writes AS SELECT
    h.actor_id,                    -- Who wrote
    h.ts_ns - h.held_ns AS start_ns, -- When the write began
    h.held_ns AS dur_ns,           -- Until the acknowledgement came
    h.round_trip_ns,               -- The connection's shortest, as the kernel measured it
    r.name AS resource             -- The channel
FROM _held_writes h LEFT JOIN _resources r ON r.id = h.resource_id
WHERE h.connection_id = h.resource_id;

-- Sampled stacks of running actors.
CREATE VIEW samples AS SELECT
    ts_ns,    -- When it was taken
    actor_id, -- Who was running
    stack_id  -- Its stack, in `stacks`
FROM _samples;

-- The frames of every stack.
CREATE VIEW stacks AS
WITH RECURSIVE calls(stack_id, level, caller_id, address_id) AS (
    SELECT s.id, 0, s.caller_id, s.address_id FROM _sites JOIN _stacks s ON s.id = stack_id
    UNION ALL
    SELECT c.stack_id, c.level + 1, s.caller_id, s.address_id
    FROM calls c JOIN _stacks s ON s.id = c.caller_id
)
SELECT
    c.stack_id,       -- As other tables refer to it
    row_number() OVER (PARTITION BY c.stack_id ORDER BY c.level, f.depth) - 1 AS depth, -- 0 is innermost
    f.function,       -- Demangled; NULL if no symbol covers the address
    f.file,           -- Source file; NULL without debug information
    f.line,           -- Source line
    f.inlined,        -- 1 if it was inlined into the next frame
    m.path AS module, -- The executable or library, or `[kernel]`
    iif(a.address IS NULL, NULL, printf('0x%x', a.address)) AS address -- Within the module, as addr2line takes it
FROM calls c
    JOIN _frames f ON f.address_id = c.address_id
    JOIN _addresses a ON a.id = c.address_id
    LEFT JOIN _modules m ON m.id = a.module_id;

CREATE VIEW _nodes AS
SELECT serial * 3 AS id, actor_id, start_ns, start_ns + wait_ns AS end_ns,
       iif(flags & 1, 'unknown', 'waiting') AS state, cause, NULL AS cpu
FROM _spans WHERE wait_ns > 0
UNION ALL
SELECT serial * 3 + 1, actor_id, start_ns + wait_ns, start_ns + wait_ns + ready_ns,
       'ready', CASE WHEN flags & 256 THEN 10 WHEN flags & 2097152 THEN 22 ELSE 9 END, cpu
FROM _spans WHERE ready_ns > 0
UNION ALL
SELECT serial * 3 + 2, actor_id, start_ns + wait_ns + ready_ns,
       start_ns + wait_ns + ready_ns + run_ns, 'running', NULL, cpu
FROM _spans WHERE run_ns > 0;

-- The DAG's nodes: the segments that tile each actor's life.
CREATE VIEW nodes AS SELECT
    n.id,            -- Unique in this trace
    n.actor_id,      -- Whose segment it is
    n.start_ns,      -- When it began
    n.end_ns,        -- When it ended
    n.state,         -- `running`, `ready`, `waiting` or `unknown`
    n.id IN (SELECT node_id FROM _path WHERE node_id NOT NULL) AS critical, -- 1 if any of it is on the default subject's critical path
    c.name AS cause, -- A word from `causes`; NULL while running
    n.cpu            -- Where it ran, or was about to
FROM _nodes n LEFT JOIN causes c ON c.id = n.cause;

CREATE VIEW _edges AS
SELECT * FROM (
    SELECT lag(id) OVER (PARTITION BY actor_id ORDER BY start_ns) AS source, id AS target,
           'sequence' AS kind, 0 AS inferred, start_ns AS ts_ns
    FROM _nodes
) WHERE source NOT NULL
UNION ALL
SELECT (serial - waker_serial) * 3 + 2, serial * 3 + iif(ready_ns, 1, 2),
       CASE WHEN flags & 128 THEN 'spawn' WHEN cause = 4 THEN 'join' WHEN cause = 2 THEN 'lock'
            WHEN flags & 512 THEN 'message' ELSE 'wake' END,
       flags & 2, start_ns + wait_ns - ifnull(transit_ns, 0)
FROM _spans WHERE waker_serial NOT NULL AND ready_ns + run_ns > 0
UNION ALL
SELECT (serial - sender_serial) * 3 + 2, serial * 3 + 2, iif(cause = 4, 'join', 'message'),
       flags & 2, read_ns - queued_ns - transit_ns
FROM _messages WHERE sender_serial NOT NULL AND flags & 1 = 0
UNION ALL
SELECT * FROM (
    SELECT (SELECT b.serial * 3 + 2 FROM _spans b
            WHERE b.actor_id = s.behind1 AND b.start_ns < s.start_ns + s.wait_ns + s.ready_ns
              AND b.start_ns + b.wait_ns + b.ready_ns < s.start_ns + s.wait_ns + s.ready_ns
              AND b.start_ns + b.wait_ns + b.ready_ns + b.run_ns > s.start_ns + s.wait_ns
              AND b.run_ns > 0 AND (s.flags & 256 OR ifnull(b.cpu, s.cpu) = s.cpu)
            ORDER BY b.start_ns DESC LIMIT 1) AS source,
           s.serial * 3 + 2, 'queued_behind', 0, s.start_ns + s.wait_ns + s.ready_ns
    FROM _spans s WHERE s.behind1 NOT NULL AND s.run_ns > 0
) WHERE source NOT NULL;

-- The DAG's edges. Each leads to a node that starts later.
CREATE VIEW edges AS SELECT
    source AS "from",  -- The node that is the cause
    target AS "to",    -- The node that had to wait for it
    kind,              -- `sequence`, `spawn`, `wake`, `message`, `join`, `lock` or `queued_behind`
    iif(inferred, 'inferred', 'observed') AS evidence, -- `observed` or `inferred`
    ts_ns,             -- When the cause acted, which may be in the middle of its node
    source AS from_id, -- The same as `from`, which needs quoting
    target AS to_id    -- The same as `to`
FROM _edges;

-- The critical path of the default subject. Its steps tile the subject exactly.
CREATE VIEW critical_path AS SELECT
    p.start_ns,         -- When the step began
    p.dur_ns,           -- How long it took
    p.actor_id,         -- Whose time it is
    CASE p.state WHEN 0 THEN 'running' WHEN 1 THEN 'ready' WHEN 2 THEN 'waiting' ELSE 'unknown' END AS state, -- As in `nodes`
    c.name AS cause,    -- A word from `causes`; NULL while running
    iif(p.inferred, 'inferred', 'observed') AS evidence, -- Whether the link to this step was seen or inferred
    r.name AS resource, -- What it waited on
    t.site,             -- Where it waited, or where most samples found it running
    p.stack_id,         -- That stack, in `stacks`
    p.node_id           -- The node that it is part of; NULL for a message in transit
FROM _path p
    LEFT JOIN causes c ON c.id = p.cause
    LEFT JOIN _resources r ON r.id = p.resource_id
    LEFT JOIN _sites t ON t.stack_id = p.stack_id
ORDER BY p.start_ns;

-- What happened, rebuilt from the tables above.
CREATE VIEW events AS SELECT
    ts_ns,    -- When
    kind,     -- `spawn`, `run`, `preempt`, `suspend`, `wake`, `send`, `arrive`, `consume`, `exec`, `rename`, `exit`, `sample` or `gap`
    actor_id, -- To whom; NULL for a gap
    other_id, -- The spawner, waker, sender or receiver
    detail    -- The cause of a suspend, context of a wake, channel, command line or new name
FROM (
    SELECT start_ns AS ts_ns, 'spawn' AS kind, actor_id, waker_id AS other_id, NULL AS detail
    FROM _spans WHERE flags & 128
    UNION ALL
    SELECT start_ns + wait_ns + ready_ns, 'run', actor_id, NULL, NULL
    FROM _spans WHERE run_ns > 0 AND wait_ns + ready_ns > 0
    UNION ALL
    SELECT start_ns, 'preempt', actor_id, NULL, NULL
    FROM _spans WHERE wait_ns = 0 AND ready_ns > 0 AND flags & 136 = 0
    UNION ALL
    SELECT start_ns, 'suspend', actor_id, NULL, cause FROM waits WHERE began
    UNION ALL
    SELECT start_ns + dur_ns, 'wake', actor_id, waker_id, context FROM waits WHERE context NOT NULL
    UNION ALL
    SELECT sent_ns, 'send', sender_id, receiver_id, resource FROM messages WHERE sender_id NOT NULL
    UNION ALL
    SELECT arrived_ns, 'arrive', receiver_id, sender_id, resource FROM messages
    WHERE arrived_ns IS NOT sent_ns
    UNION ALL
    SELECT m.read_ns, 'consume', m.actor_id, m.sender_id, r.name
    FROM _messages m LEFT JOIN _resources r ON r.id = m.resource_id
    UNION ALL
    SELECT ts_ns, kind, actor_id, NULL, detail FROM _marks
    UNION ALL
    SELECT end_ns, 'exit', actor_id, NULL, NULL FROM _lives WHERE ended
    UNION ALL
    SELECT ts_ns, 'sample', actor_id, NULL, NULL FROM _samples
    UNION ALL
    SELECT start_ns, 'gap', NULL, NULL, lost_events || ' lost' FROM gaps
);
