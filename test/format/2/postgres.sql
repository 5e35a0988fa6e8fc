

CREATE SCHEMA ackline;

CREATE FUNCTION ackline.announce() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO 'pg_catalog', 'pg_temp'
    AS $$
BEGIN
  -- A transaction that has notified cannot be prepared, and its commit takes a lock, which could time out.
  IF current_setting('max_prepared_transactions') <> '0' OR current_setting('lock_timeout') <> '0' THEN RETURN NULL; END IF;
  -- Commits that notify go one at a time, so while one is under way the others keep quiet.
  IF NOT pg_try_advisory_xact_lock(hashtext('ackline.announcing'), 0) THEN RETURN NULL; END IF;
  -- Each relay that listens has a share of this lock.
  IF pg_try_advisory_xact_lock(hashtext('ackline.listening'), 0) THEN RETURN NULL; END IF;
  -- A listener that is stuck makes the queue grow, and a full queue fails the commit.
  IF pg_notification_queue_usage() < 0.01 THEN PERFORM pg_notify('ackline_outbox', NEW.topic); END IF;
  RETURN NULL;
EXCEPTION WHEN OTHERS THEN
  RETURN NULL;
END $$;

CREATE TABLE ackline.checkpoints (
    topic text NOT NULL,
    partition integer NOT NULL,
    step_token text DEFAULT gen_random_uuid() NOT NULL,
    step bigint DEFAULT 0 NOT NULL,
    sent bigint DEFAULT 0 NOT NULL,
    last bigint DEFAULT 0 NOT NULL,
    groups jsonb DEFAULT '[]'::jsonb NOT NULL,
    swept bigint,
    redriven bigint DEFAULT 0 NOT NULL,
    erased_at timestamp with time zone
)
WITH (fillfactor='50');

CREATE TABLE ackline.identity (
    id text NOT NULL
);

CREATE TABLE ackline.inbox (
    topic text NOT NULL,
    group_name text NOT NULL,
    id text NOT NULL,
    seen_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE TABLE ackline.migrations (
    version integer NOT NULL,
    applied_at timestamp with time zone DEFAULT now() NOT NULL
);

CREATE SEQUENCE ackline.outbox_turns
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE ackline.outbox (
    seq bigint NOT NULL,
    topic text NOT NULL,
    id text NOT NULL,
    key text,
    slot smallint NOT NULL,
    data text,
    bytes bytea,
    headers json,
    declaration json,
    created_at timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
    due_at timestamp with time zone,
    state text DEFAULT 'pending'::text NOT NULL,
    turn bigint DEFAULT nextval('ackline.outbox_turns'::regclass) NOT NULL,
    partition integer,
    "position" bigint,
    outcomes jsonb,
    letters jsonb,
    error text,
    expires_at timestamp with time zone,
    tenant text,
    priority text,
    track bigint,
    timer text,
    timer_since timestamp with time zone,
    cancelled_at timestamp with time zone,
    start_by timestamp with time zone,
    queued_by xid8 DEFAULT pg_current_xact_id(),
    CONSTRAINT outbox_check CHECK (((data IS NULL) <> (bytes IS NULL))),
    CONSTRAINT outbox_slot_check CHECK ((slot >= 0))
)
WITH (autovacuum_vacuum_scale_factor='0.02', vacuum_index_cleanup='on');

ALTER TABLE ackline.outbox ALTER COLUMN seq ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME ackline.outbox_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);

CREATE TABLE ackline.topics (
    name text NOT NULL,
    redis_listing text NOT NULL
);

INSERT INTO ackline.checkpoints VALUES ('restored', 0, 'c3fb19fc-cbc0-4217-9585-131fe5a00c7b', 5, 1, 1, '[{"name": "early", "start": "0-0", "created": 1798755002660, "startPosition": 0}, {"name": "late", "start": "0-0", "created": 1798755002666, "startPosition": 0}]', NULL, 0, NULL);
INSERT INTO ackline.checkpoints VALUES ('payments', 0, '1ce66dc4-b04b-4bcd-9617-bcb7146f169c', 5, 4, 4, '[{"name": "ledger", "start": "0-0", "created": 1798754997228, "startPosition": 0}]', NULL, 0, NULL);
INSERT INTO ackline.checkpoints VALUES ('tiny', 0, 'a40202a7-9c03-4459-94d4-931d37d272d6', 1, 0, 0, '[]', NULL, 0, NULL);
INSERT INTO ackline.checkpoints VALUES ('refunds', 0, 'f1f7fcb0-5eff-4cd2-89da-3ed1bea6076a', 2, 1, 1, '[{"name": "ledger", "start": "0-0", "created": 1798755001568, "startPosition": 0}]', NULL, 0, NULL);
INSERT INTO ackline.checkpoints VALUES ('invoices', 0, '32749cb1-599f-4e88-bb20-441fc05e9f26', 5, 3, 3, '[{"name": "ledger", "start": "0-0", "created": 1798755003059, "startPosition": 0}]', NULL, 5, '2026-12-31 22:10:03.750935+00');

INSERT INTO ackline.identity VALUES ('2ae9bf82');

INSERT INTO ackline.inbox VALUES ('payments', 'ledger', 'delivered', '2026-12-31 22:09:59.970504+00');

INSERT INTO ackline.migrations VALUES (1, '2026-12-31 22:09:55.148037+00');
INSERT INTO ackline.migrations VALUES (2, '2026-12-31 22:09:55.148037+00');

INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (1, 'payments', 'dead', NULL, 14209, '{"id":"dead"}', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:09:57.866269+00', NULL, 'processing', 1, 0, 1, '{"ledger": "dead"}', '{"ledger": "{\"ref\":\"0-1798755000091000\",\"letter\":{\"cause\":\"DeadLetter: The card has expired\",\"id\":\"dead\",\"row\":\"2ae9bf82:1:1\",\"reason\":\"rejected\",\"at\":1798755000091,\"history\":[{\"at\":1798755000091,\"message\":\"The card has expired\",\"name\":\"DeadLetter\",\"worker\":\"recorder-31905-e5785df8\"}],\"published\":1798754999927,\"kept\":271,\"kind\":\"dead\",\"error\":{\"message\":\"The card has expired\",\"stack\":\"DeadLetter: The card has expired\",\"name\":\"DeadLetter\"},\"attempts\":1}}"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '726');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (3, 'payments', 'delivered', NULL, 3142, '{"id":"delivered"}', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:09:58.136546+00', NULL, 'delivered', 3, 0, 3, '{"ledger": "handled"}', NULL, NULL, '2027-01-01 22:10:00.143041+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '728');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (2, 'payments', 'discarded', NULL, 16038, '{"id":"discarded"}', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:09:57.999509+00', NULL, 'delivered', 2, 0, 2, '{"ledger": "discarded"}', NULL, NULL, '2027-01-08 22:10:00.392677+00', NULL, NULL, NULL, NULL, NULL, NULL, NULL, '727');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (4, 'payments', 'processing', 'c1', 14347, '{"id":"processing"}', NULL, '{"trace":"abc"}', '{"groups":["ledger"]}', '2026-12-31 22:10:00.709686+00', NULL, 'processing', 4, 0, 4, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '738');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (5, 'tiny', 'too-large', NULL, 1201, '"xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx"', NULL, NULL, '{"maxBytes":1024}', '2026-12-31 22:10:00.77694+00', NULL, 'set aside', 5, NULL, NULL, NULL, NULL, 'The message takes more than 1kb, and will never fit. Raise the topic''s maxBytes.', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '739');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (6, 'refunds', 'unreported', NULL, 10533, '{"id":"unreported"}', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:10:01.418467+00', NULL, 'processing', 6, 0, 1, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '743');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (7, 'restored', 'republished', NULL, 1043, '1', NULL, NULL, '{"groups":["early","late"]}', '2026-12-31 22:10:01.983562+00', NULL, 'processing', 7, 0, 1, '{"early": "handled"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '749');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (9, 'invoices', 'dead-redriven', NULL, 10830, '"dead-redriven"', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:10:03.013908+00', NULL, 'processing', 9, 0, 2, '{"ledger": "redriven"}', '{"ledger": "{\"ref\":\"0-1798755003407000\",\"letter\":{\"cause\":\"DeadLetter: The card has expired\",\"id\":\"dead-redriven\",\"row\":\"2ae9bf82:9:2\",\"reason\":\"rejected\",\"at\":1798755003407,\"history\":[{\"at\":1798755003407,\"message\":\"The card has expired\",\"name\":\"DeadLetter\",\"worker\":\"recorder-31905-5c03093c\"}],\"published\":1798755003381,\"kept\":282,\"kind\":\"dead\",\"error\":{\"message\":\"The card has expired\",\"stack\":\"DeadLetter: The card has expired\",\"name\":\"DeadLetter\"},\"attempts\":1}}"}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '759');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (10, 'invoices', 'urgent', NULL, 11304, '"urgent"', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:10:04.222483+00', NULL, 'processing', 10, 0, 3, NULL, NULL, NULL, NULL, 'acme', 'high', 3600000, NULL, NULL, NULL, '2036-12-28 22:10:04.222463+00', '769');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (11, 'invoices', 'replaced', NULL, 965, '"replaced"', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:10:04.237089+00', '2999-01-01 00:00:00+00', 'cancelled', 11, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'reminder', '2026-12-31 22:10:04.23708+00', '2026-12-31 22:10:04.259503+00', NULL, '770');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (12, 'invoices', 'reminder', NULL, 965, '"reminder"', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:10:04.259701+00', '2999-01-01 00:00:00+00', 'scheduled', 12, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 'reminder', '2026-12-31 22:10:04.23708+00', NULL, NULL, '771');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (13, 'payments', 'pending', 'c1', 14347, NULL, '\x00ff', NULL, '{"groups":["ledger"]}', '2026-12-31 22:10:06.840509+00', NULL, 'pending', 13, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '773');
INSERT INTO ackline.outbox OVERRIDING SYSTEM VALUE VALUES (14, 'payments', 'scheduled', NULL, 10209, '{"id":"scheduled"}', NULL, NULL, '{"groups":["ledger"]}', '2026-12-31 22:10:06.861936+00', '2999-01-01 00:00:00+00', 'scheduled', 14, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '774');

INSERT INTO ackline.topics VALUES ('payments', '{"created":1798754996657,"revision":1798754996657,"settings":{},"format":2}');
INSERT INTO ackline.topics VALUES ('tiny', '{"created":1798755000991,"revision":1798755000991,"settings":{"maxBytes":1024},"format":2}');
INSERT INTO ackline.topics VALUES ('refunds', '{"created":1798755001528,"revision":1798755001528,"settings":{},"format":2}');
INSERT INTO ackline.topics VALUES ('restored', '{"created":1798755002029,"revision":1798755002029,"settings":{},"format":2}');
INSERT INTO ackline.topics VALUES ('invoices', '{"created":1798755003048,"revision":1798755003048,"settings":{},"format":2}');

SELECT pg_catalog.setval('ackline.outbox_seq_seq', 14, true);

SELECT pg_catalog.setval('ackline.outbox_turns', 14, true);

ALTER TABLE ONLY ackline.checkpoints
    ADD CONSTRAINT checkpoints_pkey PRIMARY KEY (topic, partition);

ALTER TABLE ONLY ackline.inbox
    ADD CONSTRAINT inbox_pkey PRIMARY KEY (id, topic, group_name);

ALTER TABLE ONLY ackline.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY ackline.outbox
    ADD CONSTRAINT outbox_id_topic_key UNIQUE (id, topic);

ALTER TABLE ONLY ackline.outbox
    ADD CONSTRAINT outbox_pkey PRIMARY KEY (seq);

ALTER TABLE ackline.outbox
    ADD CONSTRAINT outbox_state_check CHECK ((state = ANY (ARRAY['scheduled'::text, 'pending'::text, 'processing'::text, 'delivered'::text, 'set aside'::text, 'cancelled'::text]))) NOT VALID;

ALTER TABLE ONLY ackline.topics
    ADD CONSTRAINT topics_pkey PRIMARY KEY (name);

CREATE INDEX inbox_age ON ackline.inbox USING btree (topic, group_name, seen_at);

CREATE INDEX outbox_cancelled ON ackline.outbox USING btree (cancelled_at) WHERE (state = 'cancelled'::text);

CREATE INDEX outbox_delivered ON ackline.outbox USING btree (expires_at) WHERE (state = 'delivered'::text);

CREATE INDEX outbox_letters ON ackline.outbox USING btree (topic, partition, "position") WHERE ((state = 'processing'::text) AND (letters IS NOT NULL));

CREATE INDEX outbox_pending ON ackline.outbox USING btree (topic, turn) WHERE (state = 'pending'::text);

CREATE INDEX outbox_processing ON ackline.outbox USING btree (topic, partition, "position") WHERE (state = 'processing'::text);

CREATE INDEX outbox_queued ON ackline.outbox USING btree ((
CASE
    WHEN (state = ANY (ARRAY['scheduled'::text, 'pending'::text])) THEN queued_by
    ELSE NULL::xid8
END)) WHERE (
CASE
    WHEN (state = ANY (ARRAY['scheduled'::text, 'pending'::text])) THEN queued_by
    ELSE NULL::xid8
END IS NOT NULL);

CREATE INDEX outbox_scheduled ON ackline.outbox USING btree (due_at, seq) WHERE (state = 'scheduled'::text);

CREATE INDEX outbox_scheduled_key ON ackline.outbox USING btree (topic, slot, hashtext(key), due_at) WHERE ((state = 'scheduled'::text) AND (key IS NOT NULL));

CREATE INDEX outbox_set_aside ON ackline.outbox USING btree (topic) WHERE (state = 'set aside'::text);

CREATE UNIQUE INDEX outbox_timers ON ackline.outbox USING btree (topic, COALESCE(tenant, ''::text), timer) WHERE ((state = 'scheduled'::text) AND (timer IS NOT NULL));

CREATE CONSTRAINT TRIGGER announce AFTER INSERT ON ackline.outbox DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (
        CASE
            WHEN ((new.state = 'pending'::text) AND (new.topic IS DISTINCT FROM current_setting('ackline.announced'::text, true))) THEN (set_config('ackline.announced'::text, new.topic, true) IS NOT NULL)
            ELSE NULL::boolean
        END) EXECUTE FUNCTION ackline.announce();

ALTER TABLE ONLY ackline.checkpoints
    ADD CONSTRAINT checkpoints_topic_fkey FOREIGN KEY (topic) REFERENCES ackline.topics(name) ON DELETE CASCADE;

