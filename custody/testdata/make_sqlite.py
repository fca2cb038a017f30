"""Writes custody.db and its log with real SQLite, as GAIA's daemon leaves them when it is killed."""
import os
import sqlite3

os.chdir(os.path.dirname(os.path.abspath(__file__)))
for name in ("custody.db", "custody.db-wal"):
    if os.path.exists(name):
        os.remove(name)
db = sqlite3.connect("custody.db", isolation_level=None)
db.executescript("""
PRAGMA page_size = 512; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 0;
CREATE TABLE memory (id INTEGER PRIMARY KEY AUTOINCREMENT, agent_id TEXT NOT NULL, scope TEXT NOT NULL,
    content TEXT NOT NULL, created_at REAL NOT NULL);
CREATE INDEX idx_memory_agent_scope ON memory (agent_id, scope);
CREATE TABLE sessions (session_id TEXT PRIMARY KEY, agent_id TEXT NOT NULL, created_at REAL NOT NULL);
CREATE TABLE session_messages (id INTEGER PRIMARY KEY AUTOINCREMENT, session_id TEXT NOT NULL REFERENCES sessions,
    seq INTEGER NOT NULL, role TEXT NOT NULL, content TEXT NOT NULL, created_at REAL NOT NULL);
CREATE TABLE audit (seq INTEGER PRIMARY KEY AUTOINCREMENT, agent_id TEXT NOT NULL, action_id TEXT NOT NULL,
    action TEXT NOT NULL, summary TEXT NOT NULL, ts REAL NOT NULL, UNIQUE (agent_id, action_id));
CREATE TABLE rag_chunks (id INTEGER PRIMARY KEY AUTOINCREMENT, agent_id TEXT NOT NULL, content TEXT NOT NULL,
    source TEXT, created_at REAL NOT NULL);
""")
remember = "INSERT INTO memory VALUES (?, ?, 'user', ?, ?)"
for i in range(1, 61):  # lengths on both sides of where a row overflows its page
    db.execute(remember, (2 * i, "gaia", "é" * (i * 7), 1700000000.25 + i))
db.execute("INSERT INTO sessions VALUES ('trip', 'gaia', 1700000100)")
db.execute("INSERT INTO session_messages VALUES (1, 'trip', 0, 'user', 'Where to?', 1700000101.5)")
db.execute("INSERT INTO audit VALUES (3, 'email', 'a1', 'send', 'to Kim', -5)")
db.execute("INSERT INTO rag_chunks VALUES (5, 'gaia', 'zebras graze', NULL, 1700000102)")
db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

db.execute(remember, (70000, "email", "only in the log", 1700000200.125))
db.execute(remember, (70005, "email", "deleted", 1))
db.execute("DELETE FROM memory WHERE id = 70005")
db.execute("INSERT INTO session_messages VALUES (2, 'trip', 1, 'assistant', 'Oslo', 1700000201)")
db.execute("INSERT INTO session_messages VALUES (3, 'trip', 1, 'user', 'the same seq again', 1700000202)")
db.execute("INSERT INTO audit VALUES (9, 'email', 'a2', 'archive', '', 1700000203)")

db.executescript("PRAGMA cache_size = 1; BEGIN")  # spills into the log, and is never committed
for i in range(20):
    db.execute(remember, (80000 + i, "gaia", "uncommitted " * 30, 1))
os.remove("custody.db-shm")
os._exit(0)
