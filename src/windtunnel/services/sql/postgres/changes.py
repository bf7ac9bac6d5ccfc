"""How a database tells what a transaction changed.

Triggers send each change as a notification to the session that made it. The server delivers those only if
the transaction commits, less any undone savepoint, and ahead of its word that the session is idle again. So
a commit's reply brings its changes with it, at a cost that no table's size affects.
"""

from binascii import a2b_base64
from collections.abc import Sequence
from typing import Any

import msgspec

from windtunnel.core.limits import nests_too_deep
from windtunnel.core.rows import Change, RowChange, without_ignored
from windtunnel.services.sql.postgres.values import for_the_trace

CHANNEL = b"windtunnel_"  # and the session's process id
MAX_CHANGES = 100_000  # of one commit

# All of it runs with the agent's rights. It lies in the one schema that tools neither list nor drop.
WATCH = """
CREATE FUNCTION information_schema.windtunnel_tell(change jsonb) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    data bytea := convert_to(change::text, 'UTF8');
    channel text := 'windtunnel_' || pg_backend_pid();
BEGIN
    -- Each time, since pools reset their sessions.
    EXECUTE 'LISTEN ' || channel;
    -- A notification holds 8,000 bytes, and of two that are alike only one arrives.
    FOR start IN 1..length(data) BY 5400 LOOP
        PERFORM pg_notify(channel, gen_random_uuid()::text || (start + 5400 > length(data))::int::text
            || encode(substr(data, start, 5400), 'base64'));
    END LOOP;
END $$;

CREATE FUNCTION information_schema.windtunnel_key(rel oid) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    numbers int2vector;
BEGIN
    -- It runs for each row. Most keys have one column, whose name the catalogue's cache has without a join.
    SELECT indkey INTO numbers FROM pg_index WHERE indrelid = rel AND indisprimary;
    IF numbers IS NULL THEN
        RETURN '[]';
    ELSIF cardinality(numbers) = 1 THEN
        RETURN to_jsonb(
            (pg_identify_object_as_address('pg_class'::regclass, rel, numbers[0])).object_names[3:]);
    END IF;
    RETURN (SELECT jsonb_agg(attname ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = rel AND attnum = ANY (numbers));
END $$;

CREATE FUNCTION information_schema.windtunnel_changed() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM information_schema.windtunnel_tell(jsonb_build_array(
        lower(TG_OP), (pg_identify_object_as_address('pg_class'::regclass,
            coalesce(pg_partition_root(TG_RELID)::oid, TG_RELID), 0)).object_names,
        information_schema.windtunnel_key(TG_RELID), to_jsonb(OLD), to_jsonb(NEW)));
    RETURN NULL;
END $$;

CREATE VIEW information_schema.windtunnel_tables AS
    SELECT c.oid, nspname::text AS schema, relname::text AS name, relkind, relispartition
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind IN ('r', 'p') AND relpersistence <> 't' AND relowner <> 10;
GRANT SELECT ON information_schema.windtunnel_tables TO PUBLIC;

CREATE FUNCTION information_schema.windtunnel_watch(are_new boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    lacking record;
BEGIN
    -- One at a time, since what it does brings it back here. The names sort first, so these fire first.
    LOOP
        SELECT t.oid::regclass AS rel, t.schema, t.name, w.*, g.oid IS NULL AS is_missing INTO lacking
        FROM information_schema.windtunnel_tables t
        CROSS JOIN (VALUES ('0_windtunnel_rows', 'INSERT OR UPDATE OR DELETE', 'ROW'),
            ('0_windtunnel_table', 'TRUNCATE', 'STATEMENT')) w (trigger, events, level)
        LEFT JOIN pg_trigger g ON tgrelid = t.oid AND tgname = w.trigger
        WHERE relkind = 'r' AND tgenabled IS DISTINCT FROM 'O' LIMIT 1;
        EXIT WHEN NOT FOUND;
        IF NOT lacking.is_missing THEN
            EXECUTE format('ALTER TABLE %s ENABLE TRIGGER %I', lacking.rel, lacking.trigger);
            CONTINUE;
        END IF;
        EXECUTE format('CREATE TRIGGER %I AFTER %s ON %s FOR EACH %s EXECUTE FUNCTION %s', lacking.trigger,
            lacking.events, lacking.rel, lacking.level, 'information_schema.windtunnel_changed()');
        IF are_new AND lacking.level = 'ROW' THEN
            EXECUTE format('SELECT count(information_schema.windtunnel_tell(jsonb_build_array(
                ''insert'', $1, ''[]''::jsonb, NULL, to_jsonb(windtunnel.*)))) FROM %s windtunnel',
                lacking.rel) USING ARRAY[lacking.schema, lacking.name];
        END IF;
    END LOOP;
END $$;

CREATE FUNCTION information_schema.windtunnel_defined() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_EVENT = 'sql_drop' THEN
        PERFORM information_schema.windtunnel_tell(
            jsonb_build_array('drop', address_names, '[]'::jsonb, NULL, NULL))
        FROM pg_event_trigger_dropped_objects() WHERE object_type = 'table' AND NOT is_temporary;
    ELSE
        PERFORM information_schema.windtunnel_watch(TG_TAG IN ('CREATE TABLE AS', 'SELECT INTO'));
    END IF;
END $$;

SELECT information_schema.windtunnel_watch(false);
CREATE EVENT TRIGGER windtunnel_dropped ON sql_drop EXECUTE FUNCTION information_schema.windtunnel_defined();
CREATE EVENT TRIGGER windtunnel_defined ON ddl_command_end WHEN TAG IN
    ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'CREATE SCHEMA', 'ALTER TABLE', 'DROP TRIGGER')
    EXECUTE FUNCTION information_schema.windtunnel_defined();
"""

_Row = dict[str, Any] | None
_DECODER = msgspec.json.Decoder(tuple[Change, tuple[str, str], list[str], _Row, _Row])
_IS_LAST = 36  # the place of that mark, after a UUID


def table_name(schema: str, name: str) -> str:
    return name if schema == "public" else f"{schema}.{name}"


class ChangeReader:
    """For one session. `ignore` holds globs of TABLE.COLUMN."""

    def __init__(self, database: str, ignore: Sequence[str]) -> None:
        self._database = database
        self._ignore = ignore
        self._parts: list[bytes] = []
        self._changes: list[RowChange] = []
        self.missed = ""  # why some are left out

    def hears(self, notification: bytes) -> bool:
        """False for one of the agent's own."""
        if not notification.startswith(CHANNEL, 9):
            return False
        payload = notification[notification.index(b"\0", 9) + 1 : -1]
        try:
            self._parts.append(a2b_base64(payload[_IS_LAST + 1 :]))
            if payload[_IS_LAST : _IS_LAST + 1] == b"1":
                self._add(b"".join(self._parts))
                self._parts = []
        except (ValueError, RecursionError):
            self._parts, self.missed = [], "a changed row nests too deep, or holds too large a number"
        return True

    def take(self) -> list[RowChange]:
        changes, self._changes = self._changes, []
        return changes

    def _add(self, data: bytes) -> None:
        if len(self._changes) == MAX_CHANGES:
            self.missed = f"one commit changed more than the limit of {MAX_CHANGES:,} rows"
            return
        change, name, key, before, after = _DECODER.decode(data)
        if len(data) > 200 and nests_too_deep([before, after]):
            raise ValueError
        if before != after or change in (Change.TRUNCATE, Change.DROP):
            before, after = for_the_trace(before), for_the_trace(after)
            values = after or before or {}
            row = RowChange(
                database=self._database,
                table=table_name(*name),
                change=change,
                key={column: values[column] for column in key if column in values},
                before=before,
                after=after,
            )
            self._changes += filter(None, [without_ignored(row, self._ignore)])
