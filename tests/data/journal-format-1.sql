-- A journal as the launch-only code (format 1) wrote it.
BEGIN TRANSACTION;
CREATE TABLE launches (
    number INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    name TEXT,
    state TEXT NOT NULL,
    backend TEXT NOT NULL,
    command TEXT NOT NULL,
    cwd TEXT NOT NULL,
    boot TEXT NOT NULL,
    created_at REAL NOT NULL,
    deadline REAL NOT NULL,
    close_on_success INTEGER NOT NULL,
    pane TEXT,
    pane_closed INTEGER NOT NULL,
    sends INTEGER NOT NULL,
    process TEXT,
    stop_reason TEXT,
    stop_asked_at REAL,
    exit_code INTEGER,
    error TEXT,
    started_at REAL,
    ended_at REAL
);
INSERT INTO "launches" VALUES(1,'7e8bcdc710','seven','exited','tmux','sh -c ''echo hi; exit 7''','/tmp','d816741c-9a22-4b3b-9dbd-642629875733',1.79823229324938941003e+09,1.79823229824938941e+09,0,'{"id": "%0", "server": "8722/1915.262330686/d816741c-9a22-4b3b-9dbd-642629875733", "details": {"socket": "/tmp/lo.j8OM/tmux-0/default", "mark": "@muxcore-de7dd89b9ec3f90d", "shell": "8723/1915.258951219/d816741c-9a22-4b3b-9dbd-642629875733"}}',0,1,'8731/1915.28381349/d816741c-9a22-4b3b-9dbd-642629875733',NULL,NULL,7,NULL,1.79823229329404878614e+09,1.79823229330426096915e+09);
INSERT INTO "launches" VALUES(2,'2911ecb72c','missing','failed','tmux','no-such-program','/tmp','d816741c-9a22-4b3b-9dbd-642629875733',1.79823229329730653767e+09,1.79823229829730653764e+09,0,'{"id": "%1", "server": "8722/1915.300499482/d816741c-9a22-4b3b-9dbd-642629875733", "details": {"socket": "/tmp/lo.j8OM/tmux-0/default", "mark": "@muxcore-2be61196372d2130", "shell": "8734/1915.295606823/d816741c-9a22-4b3b-9dbd-642629875733"}}',0,1,NULL,NULL,NULL,NULL,'cannot run ''no-such-program'': not found on the pane''s PATH',NULL,1.79823229332691836355e+09);
INSERT INTO "launches" VALUES(3,'e3b8a32fab','stopped','aborted','tmux','sleep 100','/tmp','d816741c-9a22-4b3b-9dbd-642629875733',1.79823229333254671095e+09,1.79823229833254671092e+09,0,'{"id": "%2", "server": "8722/1915.33233522/d816741c-9a22-4b3b-9dbd-642629875733", "details": {"socket": "/tmp/lo.j8OM/tmux-0/default", "mark": "@muxcore-56e19cb1cb725bab", "shell": "8747/1915.329378083/d816741c-9a22-4b3b-9dbd-642629875733"}}',0,1,'8755/1915.348683026/d816741c-9a22-4b3b-9dbd-642629875733','abort',1.79823229369558978086e+09,NULL,NULL,1.7982322933579862118e+09,1.79823229372560095787e+09);
INSERT INTO "launches" VALUES(4,'0fdb099849','server','running','tmux','sleep 100','/tmp','d816741c-9a22-4b3b-9dbd-642629875733',1.79823229336021280294e+09,1.79823229836021280291e+09,0,'{"id": "%3", "server": "8722/1915.360673761/d816741c-9a22-4b3b-9dbd-642629875733", "details": {"socket": "/tmp/lo.j8OM/tmux-0/default", "mark": "@muxcore-8bb49cc778acb63c", "shell": "8758/1915.357503324/d816741c-9a22-4b3b-9dbd-642629875733"}}',0,1,'8766/1915.377499235/d816741c-9a22-4b3b-9dbd-642629875733',NULL,NULL,NULL,NULL,1.79823229338685870171e+09,NULL);
CREATE INDEX launches_by_name ON launches (name) WHERE name IS NOT NULL;
CREATE INDEX live_launches ON launches (number) WHERE state IN ('pending', 'running')
;
COMMIT;
PRAGMA user_version = 1;
