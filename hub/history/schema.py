"""The history file. Each row's `body` is its public JSON; the other columns are for finding it.

A body in `events` may be compressed with zlib, and one in `input_values` always is.
"""

from hub.history import backfill
from hub.storage import Schema

FILE = "history.db"
# Ends an insert into `tool_totals`, so that its rows add to those that are there.
ADD_TO_TOTALS = """ON CONFLICT (tool, bucket) DO UPDATE SET calls = calls + excluded.calls,
    ok = ok + excluded.ok, duration = duration + excluded.duration"""

_COUNTS = """calls INTEGER, unpriced INTEGER, without_usage INTEGER, input INTEGER, output INTEGER,
    cache_read INTEGER, cache_write INTEGER, thinking INTEGER, cache_write_1h INTEGER"""

_SUMS = f"cost REAL, {_COUNTS}, input_audio INTEGER, output_audio INTEGER, web_searches INTEGER"

_USAGE_AND_SEARCH = f"""
    -- What runs are sorted by, and what shows that their rows of usage are out of date.
    ALTER TABLE runs ADD COLUMN cost INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN duration INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE runs ADD COLUMN fingerprint INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX runs_by_cost ON runs (cost);
    CREATE INDEX runs_by_duration ON runs (duration);

    CREATE TABLE model_calls (
        run INTEGER, n INTEGER, model, quarter INTEGER, cost REAL, {_COUNTS}, PRIMARY KEY (run, n)
    ) WITHOUT ROWID;
    CREATE TABLE usage (
        dimension TEXT, key, run INTEGER, started_at INTEGER, failed INTEGER,
        -- The run's duration in microseconds; and, for a quarter of an hour, the run's one before.
        duration INTEGER, previous INTEGER,
        cost REAL, {_COUNTS}, PRIMARY KEY (dimension, key, run)
    ) WITHOUT ROWID;
    CREATE INDEX usage_by_run ON usage (run);

    -- For each ended run, a position in the log by which it had all its events.
    CREATE TABLE endings (run INTEGER PRIMARY KEY, position INTEGER NOT NULL);
    CREATE INDEX endings_by_position ON endings (position);

    DROP TABLE search;
    CREATE VIRTUAL TABLE search USING fts5 (
        text, columnsize = 0, tokenize = "unicode61 remove_diacritics 0 categories 'L* N* Co M*'"
    );
    INSERT INTO search (search, rank) VALUES ('usermerge', 2)
"""

_FORMAT_3 = f"""
    -- A body holds no text. `alert` is the one that it is worded from, while that remains.
    CREATE TABLE incidents (
        n INTEGER PRIMARY KEY,
        alert INTEGER NOT NULL,
        resolved_at INTEGER,
        body BLOB NOT NULL
    );
    CREATE INDEX incidents_by_end ON incidents (resolved_at);
    ALTER TABLE alerts ADD COLUMN incident INTEGER;
    CREATE INDEX alerts_by_incident ON alerts (incident);

    -- Of a run that is dated in the past. It is indexed so that expiry can pass over many of them.
    ALTER TABLE runs ADD COLUMN arrived_at INTEGER NOT NULL DEFAULT 0;
    DROP INDEX runs_by_end;
    CREATE INDEX runs_by_end ON runs (ended_at, arrived_at) WHERE ended_at IS NOT NULL;

    CREATE TABLE audit (
        n INTEGER PRIMARY KEY,
        at INTEGER NOT NULL,
        actor TEXT NOT NULL,
        action TEXT NOT NULL,
        target TEXT NOT NULL
    );

    -- A call is found by its number, however long its run is.
    DROP INDEX spans_by_run;
    CREATE INDEX spans_by_run ON spans (run, n);

    -- `index.py` explains these two. Earlier formats indexed only the start of a value.
    DROP TABLE search;
    CREATE VIRTUAL TABLE search USING fts5 (
        text, content = '', tokenize = "unicode61 remove_diacritics 0 categories 'L* N* Co M*'"
    );
    INSERT INTO search (search, rank) VALUES ('usermerge', 2);
    -- `search_rows.py` explains this one.
    CREATE TABLE search_rows (
        id INTEGER PRIMARY KEY, items TEXT NOT NULL, chars INTEGER NOT NULL, text NOT NULL
    );
    CREATE TABLE unindexed (
        ticket INTEGER PRIMARY KEY AUTOINCREMENT, run INTEGER NOT NULL, item INTEGER NOT NULL
    );
    INSERT INTO unindexed (run, item) SELECT run, serial FROM spans WHERE run NOT NULL
        UNION ALL SELECT run, -n FROM decisions WHERE run NOT NULL
        UNION ALL SELECT n, 0 FROM runs ORDER BY 1 DESC;

    -- `usage_rows.py` explains these two. They are filled again from the spans.
    DROP TABLE model_calls;
    DROP TABLE usage;
    CREATE TABLE model_calls (
        run INTEGER, n INTEGER, model, at INTEGER, {_SUMS}, PRIMARY KEY (run, n)
    ) WITHOUT ROWID;
    CREATE TABLE usage (
        dimension TEXT, key, run INTEGER,
        -- These four are about the whole run. Its duration is in microseconds.
        first_at INTEGER, last_at INTEGER, duration INTEGER, tool_calls INTEGER,
        {_SUMS}, PRIMARY KEY (dimension, key, run)
    ) WITHOUT ROWID;
    CREATE INDEX usage_by_run ON usage (run);

    -- `failure_rows.py` explains this.
    CREATE TABLE failures (
        run INTEGER, n INTEGER, at INTEGER, tool TEXT, model TEXT, fingerprint TEXT, message TEXT,
        PRIMARY KEY (run, n)
    ) WITHOUT ROWID;
    CREATE INDEX failures_by_cause ON failures (fingerprint, tool, model, at);
    -- Each tool that a run has called, whatever came of it.
    CREATE TABLE run_tools (run INTEGER, tool TEXT, PRIMARY KEY (run, tool)) WITHOUT ROWID;

    -- `media.py` explains these.
    CREATE TABLE media (id TEXT PRIMARY KEY, body BLOB NOT NULL);
    CREATE TABLE media_uses (media TEXT NOT NULL, run INTEGER, value INTEGER, UNIQUE (media, run));
    CREATE INDEX media_uses_by_run ON media_uses (run) WHERE run IS NOT NULL;
    CREATE INDEX media_uses_by_value ON media_uses (value) WHERE value IS NOT NULL;
    CREATE TRIGGER value_deleted AFTER DELETE ON input_values BEGIN
        DELETE FROM media_uses WHERE value = old.id;
    END;
    CREATE TRIGGER media_use_deleted AFTER DELETE ON media_uses BEGIN
        DELETE FROM media WHERE id = old.media
            AND NOT EXISTS (SELECT 1 FROM media_uses WHERE media = old.media);
    END;

    -- `deletion.py` explains the first two. Earlier formats erased nothing that they deleted.
    CREATE TABLE removed (id TEXT, source TEXT NOT NULL, run_id TEXT, input INTEGER);
    ALTER TABLE progress ADD COLUMN unerased INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE progress ADD COLUMN needs_vacuum INTEGER NOT NULL DEFAULT 0;
    UPDATE progress SET unerased = 1, needs_vacuum = 1 WHERE position > 0
"""

SCHEMA = Schema(
    application_id=0x4C484849,
    migrations=[
        """
        CREATE TABLE progress (
            log_id TEXT NOT NULL,
            position INTEGER NOT NULL,
            since_ms INTEGER
        );
        INSERT INTO progress VALUES ('', 0, NULL);
        CREATE TABLE checkpoint (
            one INTEGER PRIMARY KEY,
            position INTEGER NOT NULL,
            state BLOB NOT NULL
        );

        CREATE TABLE runs (
            n INTEGER PRIMARY KEY,
            id TEXT NOT NULL,
            source TEXT NOT NULL,
            run_id TEXT NOT NULL,
            agent TEXT NOT NULL,
            session_id TEXT,
            parent_id TEXT,
            status TEXT NOT NULL,
            started_at INTEGER NOT NULL,
            ended_at INTEGER,
            first_offset REAL NOT NULL,
            body BLOB NOT NULL
        );
        CREATE INDEX runs_by_source ON runs (source);
        CREATE INDEX runs_by_run_id ON runs (run_id);
        CREATE INDEX runs_by_agent ON runs (agent);
        CREATE INDEX runs_by_session ON runs (session_id) WHERE session_id IS NOT NULL;
        CREATE INDEX runs_by_parent ON runs (parent_id) WHERE parent_id IS NOT NULL;
        CREATE INDEX runs_by_status ON runs (status);
        CREATE INDEX runs_by_start ON runs (started_at, status);
        CREATE INDEX runs_by_end ON runs (ended_at) WHERE ended_at IS NOT NULL;

        -- The later run ids of runs that were resumed.
        CREATE TABLE aliases (run INTEGER, run_id TEXT, PRIMARY KEY (run, run_id)) WITHOUT ROWID;
        CREATE INDEX aliases_by_run_id ON aliases (run_id);

        -- Model calls, tool calls, turns and waits; and, with no run, posted executions.
        CREATE TABLE spans (
            serial INTEGER PRIMARY KEY,
            run INTEGER,
            n INTEGER NOT NULL,
            at INTEGER NOT NULL,
            session_id TEXT,
            decision_id TEXT,
            -- These four are set for finished tool calls alone.
            tool TEXT,
            ok INTEGER,
            duration REAL,
            bucket INTEGER,
            body BLOB NOT NULL
        );
        CREATE INDEX spans_by_run ON spans (run);
        CREATE INDEX spans_by_tool ON spans (tool) WHERE tool IS NOT NULL;
        CREATE INDEX spans_by_session ON spans (session_id) WHERE session_id IS NOT NULL;
        CREATE INDEX spans_by_decision ON spans (decision_id) WHERE decision_id IS NOT NULL;

        -- Kept in step with spans, so that statistics need no scan.
        CREATE TABLE tool_totals (
            tool TEXT NOT NULL,
            bucket INTEGER NOT NULL,
            calls INTEGER NOT NULL,
            ok INTEGER NOT NULL,
            duration REAL NOT NULL,
            PRIMARY KEY (tool, bucket)
        ) WITHOUT ROWID;

        -- A row holds consecutive events of one run, up to and including number `last`.
        CREATE TABLE events (run INTEGER NOT NULL, last INTEGER NOT NULL, body BLOB NOT NULL);
        CREATE UNIQUE INDEX events_by_run ON events (run, last);

        CREATE VIRTUAL TABLE search USING fts5 (
            text, columnsize = 0, tokenize = 'unicode61 remove_diacritics 2'
        );
        INSERT INTO search (search, rank) VALUES ('usermerge', 2);

        CREATE TABLE decisions (
            n INTEGER PRIMARY KEY,
            id TEXT NOT NULL UNIQUE,
            given_id TEXT NOT NULL,
            source TEXT,
            run INTEGER,
            session_id TEXT,
            at INTEGER NOT NULL,
            type TEXT NOT NULL,
            outcome TEXT,
            confidence REAL,
            body BLOB NOT NULL
        );
        CREATE INDEX decisions_by_given_id ON decisions (given_id, source);
        CREATE INDEX decisions_by_owner ON decisions (given_id, source, run);
        CREATE INDEX decisions_by_run ON decisions (run);
        CREATE INDEX decisions_by_session ON decisions (session_id);
        CREATE INDEX decisions_by_kind ON decisions (type, outcome, confidence);

        CREATE TABLE alerts (
            n INTEGER PRIMARY KEY,
            run INTEGER,
            kind TEXT NOT NULL,
            severity TEXT NOT NULL,
            agent TEXT,
            resolved_at INTEGER,
            body BLOB NOT NULL
        );
        CREATE INDEX alerts_by_run ON alerts (run);
        CREATE INDEX alerts_by_end ON alerts (resolved_at);

        -- What subscribers were told, in order. A cursor names one of these.
        CREATE TABLE alert_changes (
            n INTEGER PRIMARY KEY,
            alert INTEGER NOT NULL,
            at INTEGER NOT NULL,
            firing INTEGER NOT NULL,
            body BLOB NOT NULL
        );
        CREATE INDEX alert_changes_by_alert ON alert_changes (alert);

        CREATE TABLE deliveries (
            change INTEGER NOT NULL,
            target TEXT NOT NULL,
            at INTEGER NOT NULL,
            body BLOB NOT NULL,
            PRIMARY KEY (change, target)
        ) WITHOUT ROWID
        """,
        """
        CREATE TABLE commands (n INTEGER PRIMARY KEY, run INTEGER NOT NULL, body BLOB NOT NULL);
        CREATE INDEX commands_by_run ON commands (run)
        """,
        # What models were sent. `inputs.py` explains these tables.
        """
        CREATE TABLE inputs (
            serial INTEGER PRIMARY KEY,
            run INTEGER NOT NULL,
            call INTEGER NOT NULL,
            event INTEGER NOT NULL,
            conversation INTEGER NOT NULL,
            source TEXT NOT NULL,
            name TEXT,
            body BLOB NOT NULL
        );
        CREATE INDEX inputs_by_call ON inputs (run, call);
        CREATE INDEX inputs_by_conversation ON inputs (conversation);
        CREATE INDEX inputs_by_name ON inputs (name, source) WHERE name IS NOT NULL;
        CREATE TABLE input_slots (
            conversation INTEGER, slot INTEGER, value INTEGER NOT NULL,
            PRIMARY KEY (conversation, slot)
        ) WITHOUT ROWID;
        CREATE INDEX input_slots_by_value ON input_slots (value);
        CREATE TABLE input_values (
            id INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE, body BLOB NOT NULL
        )
        """,
        (_USAGE_AND_SEARCH, backfill.usage_and_search),
        # The tool of a call that never finished. Such a call also has its `duration`.
        """
        ALTER TABLE spans ADD COLUMN interrupted TEXT;
        UPDATE spans SET
            interrupted = json_extract(CAST(body AS TEXT), '$.toolName'),
            duration = json_extract(CAST(body AS TEXT), '$.durationMs')
        WHERE tool IS NULL AND instr(body, CAST('"outcome":"interrupted"' AS BLOB))
            AND json_extract(CAST(body AS TEXT), '$.outcome') = 'interrupted'
            AND json_extract(CAST(body AS TEXT), '$.kind') = 'tool';
        CREATE INDEX spans_interrupted ON spans (interrupted, duration)
            WHERE interrupted IS NOT NULL
        """,
        "CREATE TABLE checkpoint_parts (n INTEGER PRIMARY KEY, body BLOB NOT NULL)",
        (_FORMAT_3, backfill.to_format_3),
    ],
)
