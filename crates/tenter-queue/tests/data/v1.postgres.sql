
SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

CREATE DOMAIN public.tenter_name AS text COLLATE pg_catalog."C"
	CONSTRAINT tenter_name_check CHECK (((octet_length(VALUE) >= 1) AND (octet_length(VALUE) <= 200)));

CREATE FUNCTION public.tenter_notify() RETURNS boolean
    LANGUAGE plpgsql
    SET search_path TO '$user', 'public'
    AS $$
DECLARE
    now bigint := tenter_now();
BEGIN
    IF abs(now - (SELECT last_value FROM tenter_notified_at)) < 10 THEN
        RETURN false;
    END IF;
    PERFORM setval('tenter_notified_at', now), pg_notify('tenter_jobs', '');
    RETURN true;
END $$;

CREATE FUNCTION public.tenter_now() RETURNS bigint
    LANGUAGE sql
    AS $$ SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint $$;

CREATE FUNCTION public.tenter_push(name text, payload text, priority integer DEFAULT 0, delay interval DEFAULT '00:00:00'::interval, unique_key text DEFAULT NULL::text, notify boolean DEFAULT true) RETURNS bigint
    LANGUAGE plpgsql
    SET search_path TO '$user', 'public'
    AS $$
#variable_conflict use_column
DECLARE
    now bigint := tenter_now();
    wait bigint := greatest(ceil(date_part('epoch', delay) * 1000), 0);
    pushed bigint;
BEGIN
    IF octet_length(payload) > 16777216 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a job''s payload is at most 16 MiB';
    ELSIF octet_length(unique_key) > 1000 THEN
        RAISE program_limit_exceeded USING MESSAGE = 'a job''s key is at most 1,000 bytes';
    ELSIF name <> btrim(name, E' \t\n\r') THEN
        RAISE invalid_parameter_value USING MESSAGE = 'a job''s name has no white space at either end';
    END IF;
    PERFORM payload::json;
    INSERT INTO tenter_jobs (name, payload, priority, unique_key, state, created_at, run_at)
    VALUES (name, payload, priority, unique_key, sign(wait), now, now + wait)
    ON CONFLICT (name, unique_key) WHERE unique_key IS NOT NULL DO NOTHING RETURNING id INTO pushed;
    IF notify THEN
        PERFORM tenter_notify();
    END IF;
    RETURN pushed;
END $$;

SET default_tablespace = '';

SET default_table_access_method = heap;

CREATE TABLE public.tenter_jobs (
    id bigint NOT NULL,
    created_at bigint NOT NULL,
    run_at bigint NOT NULL,
    token bigint,
    lease_until bigint,
    priority integer NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    lapses integer DEFAULT 0 NOT NULL,
    state smallint NOT NULL,
    suspect boolean DEFAULT false NOT NULL,
    cancelled boolean DEFAULT false NOT NULL,
    name public.tenter_name NOT NULL,
    unique_key text COLLATE pg_catalog."C",
    errors jsonb,
    payload text NOT NULL,
    CONSTRAINT tenter_jobs_state_check CHECK ((state >= 0))
)
WITH (autovacuum_vacuum_scale_factor='0.02', autovacuum_vacuum_cost_delay='0');

CREATE SEQUENCE public.tenter_job_ids
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

ALTER SEQUENCE public.tenter_job_ids OWNED BY public.tenter_jobs.id;

CREATE TABLE public.tenter_migrations (
    version integer NOT NULL,
    applied_at bigint NOT NULL
);

CREATE SEQUENCE public.tenter_notified_at
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;

CREATE TABLE public.tenter_pauses (
    name text NOT NULL COLLATE pg_catalog."C"
);

CREATE TABLE public.tenter_schedules (
    name public.tenter_name NOT NULL,
    job public.tenter_name NOT NULL,
    rule text NOT NULL,
    revision bigint NOT NULL,
    next_at bigint NOT NULL,
    last_at bigint,
    missed bigint NOT NULL,
    skipped bigint NOT NULL
);

ALTER TABLE ONLY public.tenter_jobs ALTER COLUMN id SET DEFAULT nextval('public.tenter_job_ids'::regclass);

INSERT INTO public.tenter_jobs VALUES (1, 1798220774675, 1798220774863, NULL, NULL, 0, 1, 0, 3, false, false, 'number', NULL, '[{"at": 1798220774863, "class": "message", "attempt": 1, "message": "out of thread", "location": "crates/tenter-queue/examples/mkfixture.rs:21"}]', '1');
INSERT INTO public.tenter_jobs VALUES (2, 1798220774679, 1798220774679, 738665536079699656, 1798220804883, 0, 1, 0, 2, false, false, 'number', NULL, NULL, '2');
INSERT INTO public.tenter_jobs VALUES (3, 1798220774953, 1798220774953, NULL, NULL, 3, 0, 0, 0, false, false, 'number', 'key', NULL, '3');
INSERT INTO public.tenter_jobs VALUES (4, 1798220774960, 1798229774960, NULL, NULL, 0, 0, 0, 1, false, false, 'number', NULL, NULL, '4');

INSERT INTO public.tenter_migrations VALUES (1, 1798220774668);

INSERT INTO public.tenter_pauses VALUES ('text');

INSERT INTO public.tenter_schedules VALUES ('nightly', 'nightly', '30 2 * * * in Europe/London', 0, 1798252200000, NULL, 0, 0);
INSERT INTO public.tenter_schedules VALUES ('sweep', 'sweep', 'every 90s', 0, 1798220864978, NULL, 0, 0);

SELECT pg_catalog.setval('public.tenter_job_ids', 4, true);

SELECT pg_catalog.setval('public.tenter_notified_at', 1798220774963, true);

ALTER TABLE ONLY public.tenter_jobs
    ADD CONSTRAINT tenter_jobs_pkey PRIMARY KEY (id);

ALTER TABLE ONLY public.tenter_migrations
    ADD CONSTRAINT tenter_migrations_pkey PRIMARY KEY (version);

ALTER TABLE ONLY public.tenter_pauses
    ADD CONSTRAINT tenter_pauses_pkey PRIMARY KEY (name);

ALTER TABLE ONLY public.tenter_schedules
    ADD CONSTRAINT tenter_schedules_pkey PRIMARY KEY (name);

CREATE INDEX tenter_jobs_due ON public.tenter_jobs USING btree (run_at) WHERE (state = 1);

CREATE UNIQUE INDEX tenter_jobs_key ON public.tenter_jobs USING btree (name, unique_key) WHERE (unique_key IS NOT NULL);

CREATE INDEX tenter_jobs_line ON public.tenter_jobs USING btree (state, name, priority DESC, id);

