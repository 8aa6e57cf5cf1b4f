"""The store's schema. Append migrations; never edit one that has been released."""

from functools import cache

from sqlite_utils import Database, Migrations

APPLICATION_ID = 0x434C4544
"""Written to the SQLite header ("CLED"), to tell a store from any other database."""

migrations = Migrations("cloudedge-console")


@cache
def known_names() -> frozenset[str]:
    with Database(memory=True, execute_plugins=False) as empty:
        return frozenset(migration.name for migration in migrations.pending(empty))


_FIRST_SCHEMA = (
    """CREATE TABLE configs (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        identity TEXT NOT NULL
    )""",
    """CREATE TABLE questions (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        gold TEXT,
        text TEXT NOT NULL
    )""",
    # The messages are last, so that reading the other columns never walks their overflow pages.
    """CREATE TABLE prompts (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        question_id INTEGER NOT NULL REFERENCES questions (id),
        style TEXT NOT NULL,
        messages TEXT NOT NULL
    )""",
    "CREATE INDEX prompts_by_question ON prompts (question_id, key, style)",
    """CREATE TABLE conditions (
        id INTEGER PRIMARY KEY,
        description TEXT NOT NULL UNIQUE
    )""",
    # AUTOINCREMENT, because outcomes outlive deleted answers.
    """CREATE TABLE answers (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        config_id INTEGER NOT NULL REFERENCES configs (id),
        prompt_id INTEGER NOT NULL REFERENCES prompts (id),
        conditions_id INTEGER NOT NULL REFERENCES conditions (id),
        run_id INTEGER,
        created_at REAL NOT NULL,
        finish_reason TEXT NOT NULL,
        prompt_tokens INTEGER NOT NULL,
        completion_tokens INTEGER NOT NULL,
        estimated INTEGER NOT NULL,
        reused_tokens INTEGER,
        latency_s REAL NOT NULL,
        ttft_s REAL,
        decode_s REAL,
        decode_tokens REAL,
        drafted INTEGER,
        accepted INTEGER,
        passes INTEGER,
        window_passes INTEGER,
        text TEXT NOT NULL,
        logprobs BLOB
    )""",
    "CREATE INDEX answers_by_prompt ON answers (prompt_id, config_id)",
    "CREATE INDEX answers_by_config ON answers (config_id)",
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        status TEXT NOT NULL,
        started_at REAL NOT NULL,
        finished_at REAL,
        job TEXT NOT NULL,
        questions INTEGER NOT NULL,
        error TEXT,
        summary TEXT
    )""",
    """CREATE TABLE outcomes (
        run_id INTEGER NOT NULL REFERENCES runs (id),
        position INTEGER NOT NULL,
        id TEXT NOT NULL,
        question_key TEXT NOT NULL,
        subject TEXT,
        gold TEXT,
        status TEXT NOT NULL,
        route TEXT,
        score REAL,
        answer_id INTEGER,
        cached INTEGER,
        prediction TEXT,
        error TEXT,
        edge_right INTEGER,
        cloud_right INTEGER,
        PRIMARY KEY (run_id, position)
    ) WITHOUT ROWID""",
    """CREATE TABLE file_digests (
        path TEXT PRIMARY KEY,
        stamp TEXT NOT NULL,
        digest TEXT NOT NULL
    )""",
)


@migrations()
def first_schema(db: Database) -> None:
    db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
    for statement in _FIRST_SCHEMA:
        db.execute(statement)


@migrations()
def routers(db: Database) -> None:
    db.execute("ALTER TABLE answers ADD COLUMN energy_j REAL")
    # The answer of the side that was not served, where the run knew it.
    db.execute("ALTER TABLE outcomes ADD COLUMN other_answer_id INTEGER")
    db.execute("ALTER TABLE outcomes ADD COLUMN edge_first INTEGER NOT NULL DEFAULT 0")
    db.execute("ALTER TABLE outcomes ADD COLUMN router_s REAL NOT NULL DEFAULT 0")
    # A digest of the questions and their gold answers, which can change under one path.
    db.execute("ALTER TABLE runs ADD COLUMN contents TEXT")
    db.execute(
        """CREATE TABLE scores (
            scorer TEXT NOT NULL,
            question_key TEXT NOT NULL,
            score REAL NOT NULL,
            seconds REAL NOT NULL,
            PRIMARY KEY (scorer, question_key)
        ) WITHOUT ROWID"""
    )


@migrations()
def answers_in_order(db: Database) -> None:
    # Counts, and pages of the newest answers, then come from the index alone.
    db.execute("DROP INDEX answers_by_config")
    db.execute("CREATE INDEX answers_by_config ON answers (config_id, created_at)")


@migrations()
def first_text(db: Database) -> None:
    db.execute("ALTER TABLE answers ADD COLUMN first_text_s REAL")


@migrations()
def reasons(db: Database) -> None:
    db.execute("ALTER TABLE outcomes ADD COLUMN reason TEXT")


_REAL_TRAFFIC = (
    # The other turns, the tools and the response format, as JSON. A question on its own has none.
    "ALTER TABLE questions ADD COLUMN conversation TEXT",
    "ALTER TABLE answers ADD COLUMN tool_calls TEXT",
    "ALTER TABLE outcomes ADD COLUMN session TEXT",
    "ALTER TABLE outcomes ADD COLUMN reference_key TEXT",
    # The reference is a log's reply, and it stood in for the cloud's answer.
    "ALTER TABLE outcomes ADD COLUMN from_log INTEGER NOT NULL DEFAULT 0",
    # They are apart from the answers, because no job made them and so no job may be served them.
    """CREATE TABLE reference_replies (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        model TEXT,
        prompt_tokens INTEGER,
        completion_tokens INTEGER,
        estimated INTEGER,
        reused_tokens INTEGER,
        latency_s REAL,
        text TEXT NOT NULL,
        tool_calls TEXT
    )""",
    # The two ids are those of the judge's own answers, which hold its reasons.
    """CREATE TABLE judgments (
        run_id INTEGER NOT NULL REFERENCES runs (id),
        position INTEGER NOT NULL,
        side TEXT NOT NULL,
        reply_first TEXT,
        reference_first TEXT,
        longer TEXT NOT NULL,
        reply_first_id INTEGER,
        reference_first_id INTEGER,
        PRIMARY KEY (run_id, position, side)
    ) WITHOUT ROWID""",
    # A pair's key comes from its texts, so an operator's verdict checks every judge that sees that pair.
    """CREATE TABLE own_verdicts (
        id INTEGER PRIMARY KEY,
        pair_key TEXT NOT NULL UNIQUE,
        better TEXT NOT NULL,
        given_at REAL NOT NULL
    )""",
)


@migrations()
def real_traffic(db: Database) -> None:
    for statement in _REAL_TRAFFIC:
        db.execute(statement)


@migrations()
def messages_keys(db: Database) -> None:
    # For a prompt with tools or a response format, the key that it would have without them.
    db.execute("ALTER TABLE prompts ADD COLUMN messages_key TEXT")
    db.execute("CREATE INDEX prompts_by_messages ON prompts (messages_key) WHERE messages_key IS NOT NULL")


@migrations()
def peak_memory(db: Database) -> None:
    for column in ("peak_memory_bytes INTEGER", "peak_memory_kind TEXT", "peak_memory_shared INTEGER"):
        db.execute(f"ALTER TABLE answers ADD COLUMN {column}")


@migrations()
def decisions(db: Database) -> None:
    # `subject` is the `contents` of the runs that it rests on, or the path of its table. `findings` is JSON.
    db.execute(
        """CREATE TABLE decisions (
            id INTEGER PRIMARY KEY,
            subject TEXT NOT NULL,
            from_table INTEGER NOT NULL,
            made_at REAL NOT NULL,
            findings TEXT NOT NULL,
            UNIQUE (subject, made_at)
        )"""
    )


@migrations()
def drafts_from_the_edge(db: Database) -> None:
    for column in ("bytes_up INTEGER", "bytes_down INTEGER", "made_ahead INTEGER", "spare_s REAL"):
        db.execute(f"ALTER TABLE answers ADD COLUMN {column}")
