-- The user that Grafana connects as. Run it with psql 15 or later, in hydrowatch's database, as the
-- owner of its tables (with the right to create roles), and with READER_PASSWORD in the environment.
\set ON_ERROR_STOP on
\getenv password READER_PASSWORD

CREATE ROLE hydrowatch_reader LOGIN PASSWORD :'password';
ALTER ROLE hydrowatch_reader SET statement_timeout = '20s';
-- Its queries follow indexes and take milliseconds. Compiling them would take longer than running them.
ALTER ROLE hydrowatch_reader SET jit = off;
GRANT USAGE ON SCHEMA public TO hydrowatch_reader;
GRANT SELECT ON ALL TABLES IN SCHEMA public TO hydrowatch_reader;
ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO hydrowatch_reader;
