-- Locks and hangs. Flag bits are those of causal/locks/track.h.

-- Each class of lock, with its time on the default subject's critical path, largest first.
CREATE TABLE locks (
    name TEXT,           -- Its symbol or file, or else its type and where it is taken
    type TEXT,           -- Such as `mutex`, `rwlock`, `file` or `kernel-spinlock`
    instances INTEGER,   -- How many locks of the class were seen
    tries INTEGER,       -- Attempts to take one; NULL unless every acquisition was seen
    collisions INTEGER,  -- Attempts that had to wait
    collision_pct REAL,  -- Collisions as a percentage of tries
    wait_ns INTEGER,     -- Their waits, summed over all actors
    duration_pct REAL,   -- That as a percentage of the run; it can pass 100
    path_ns INTEGER,     -- Time that the critical path spent under those waits
    max_ns INTEGER,      -- The longest wait
    avg_ns INTEGER,      -- The mean wait
    held_ns INTEGER,     -- Time held; NULL unless every acquisition was seen
    max_held_ns INTEGER  -- The longest hold
);

-- Written by the collector. A lock with a `class` is in that one wherever it is taken.
CREATE TABLE _lock_facts (
    resource_id INTEGER PRIMARY KEY, type TEXT, class TEXT, stack_id INTEGER, acquisitions INTEGER,
    held_ns INTEGER, max_held_ns INTEGER
);

-- Written by the reconstructor.
CREATE TABLE _lock_waits (
    start_ns INTEGER, dur_ns INTEGER, actor_id INTEGER, resource_id INTEGER, stack_id INTEGER,
    holder_id INTEGER, holder_stack_id INTEGER, sleeps INTEGER, flags INTEGER
);
CREATE TABLE _hangs (
    actor_id INTEGER PRIMARY KEY, start_ns INTEGER, end_ns INTEGER, cause INTEGER,
    resource_id INTEGER, stack_id INTEGER, owner_id INTEGER
);
-- Each actor waits for the next in its cycle, and the last for the first.
CREATE TABLE _cycles (
    actor_id INTEGER, start_ns INTEGER, end_ns INTEGER, cause INTEGER, resource_id INTEGER,
    stack_id INTEGER, owner_id INTEGER, cycle INTEGER, outcome INTEGER
);

-- Computed when the trace is finished.
CREATE TABLE _lock_classes (resource_id INTEGER PRIMARY KEY, name TEXT);

-- Every attempt to take a lock that had to wait.
CREATE VIEW lock_waits AS SELECT
    w.actor_id,               -- Who waited
    w.start_ns,               -- When it first found the lock taken
    w.dur_ns,                 -- Until its last wakeup, or until it stopped spinning
    c.name AS lock,           -- The class, as in `locks`
    r.name AS instance,       -- The lock itself
    w.sleeps,                 -- More than 1 if others took the lock first; NULL for a kernel lock
    w.flags & 1 = 0 AS ended, -- 0 if no end was seen
    w.holder_id,              -- The last holder, in `actors` or `outsiders`; NULL if unknown
    w.stack_id,               -- The waiter's stack, in `stacks`
    w.holder_stack_id         -- Where that holder released it, in `stacks`
FROM _lock_waits w
    LEFT JOIN _lock_classes c ON c.resource_id = w.resource_id
    LEFT JOIN _resources r ON r.id = w.resource_id;

-- Waits still open when the capture ended or the waiter was killed. Of tasks, only those for locks.
CREATE VIEW hangs AS SELECT
    h.actor_id,                       -- Who waited
    h.start_ns,                       -- When it blocked, or was first seen blocked
    h.end_ns - h.start_ns AS dur_ns,  -- How long it was seen to wait
    c.name AS cause,                  -- A word from `causes`
    r.name AS resource,               -- What it waited on
    h.owner_id,                       -- The lock's holder, or whom the join is for; NULL if unknown
    (SELECT max(cycle) FROM _cycles y WHERE y.actor_id = h.actor_id AND y.start_ns = h.start_ns) AS deadlock, -- The same number for every wait of one cycle; NULL outside any
    h.stack_id                        -- Its stack, in `stacks`
FROM _hangs h
    LEFT JOIN causes c ON c.id = h.cause
    LEFT JOIN _resources r ON r.id = h.resource_id;
