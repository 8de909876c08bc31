"""The statements that fill the cost rollup. Each can be repeated, since it replaces what it wrote before."""

from headwater_schemas.event import LABELS

STEP_SECONDS = 300
# Labels with too many values to be crossed with the other dimensions. Each is summed by itself.
SPLITS = ("session_id", "user_id")
CROSSED = ("agent", "model", "provider", "task_type", "version", "service", "environment", "tenant")
# A call that failed and used no tokens that are known. Providers do not charge for it.
REFUSED = "cost_usd IS NULL AND status = 'error' AND NOT ifNull(input_tokens, 0) AND NOT ifNull(output_tokens, 0)"
STEP = f"intDiv(toUnixTimestamp64Second(ts), {STEP_SECONDS}) * {STEP_SECONDS}"
EXPIRED = "arrived < fromUnixTimestamp64Micro({oldest:Int64}, 'UTC')"

# This keeps a statement within ClickHouse's limit on the length of a query.
_STEPS_A_LIST = 10_000
_LABELS = ", ".join(LABELS)
_OF_CALL = ("ts", "call", "arrived", "cost_usd", "refused", "project", "agent", "model", "provider")
_CELL = ("ts", "cost_usd", "calls", "unpriced", "refused", *CROSSED, *SPLITS)


def events_of(day: str, after: int, last: int) -> str:
    """The events of one day of arrival, from the inserts after the block `after`, up to `last`."""
    # A part's name has its last block, so the parts that hold nothing new are not opened.
    return (
        f"events_stored WHERE _partition_id = '{int(day)}' AND toUInt64(splitByChar('_', _part)[3]) > {after} "
        f"AND _block_number > {after} AND _block_number <= {last}"
    )


def copy_events(events: str) -> str:
    """From these events to `cost_sources`."""
    call = "sipHash64(project, run_id, agent, event_id)"
    labelled = " OR ".join(f"{name} != ''" for name in LABELS)
    return f"""
        INSERT INTO cost_sources (
            run, call, in_run, block, place,
            arrived, ts, cost_usd, refused, project, agent, model, provider, {_LABELS}
        )
        SELECT
            if(run_id = '', {call}, sipHash64(project, run_id)), {call}, run_id != '', _block_number, _part_offset,
            arrived, ts, cost_usd, {REFUSED}, project, agent, model, provider, {_LABELS}
        FROM {events} AND type = 'llm_call'
        UNION ALL
        SELECT
            sipHash64(project, run_id), 0, true, max(_block_number), 0,
            max(arrived), min(ts), NULL, false, project, '', '', '', {_LABELS}
        FROM {events} AND run_id != '' AND type NOT IN ('llm_call', 'score') AND ({labelled})
        GROUP BY project, run_id, {_LABELS}"""


def touched(blocks: dict[str, int]) -> str:
    """The rows of `cost_sources` that change a run: those that are new, and those whose events have expired."""
    new = (f"_partition_id = '{int(day)}' AND block > {last}" for day, last in blocks.items())
    return f"cost_sources WHERE ({' OR '.join([*new, EXPIRED])})"


def label_calls(blocks: dict[str, int], done: dict[str, int]) -> str:
    """From `cost_sources` to `cost_calls`, for the touched runs whose hashes are from `low` to `high`.

    A run's old calls are written again only if its labels have changed, so a run that never ends stays cheap.
    """

    def first_labels(among: str) -> str:
        firsts = (f"minIf((ts, toString({name})), {name} != '' AND {among})" for name in LABELS)
        return f"[{', '.join(firsts)}]"

    old = " OR ".join(f"_partition_id = '{int(day)}' AND block <= {last}" for day, last in done.items()) or 0
    in_slice = "run BETWEEN {low:UInt64} AND {high:UInt64}"
    fields = ", ".join(f"copy.{number}" for number, _ in enumerate(_OF_CALL, 1))
    own, is_new, is_expired = (len(_OF_CALL) + number for number in (1, 2, 3))
    labels = ", ".join(
        f"if(empty(copy.{own}), firsts[{number}].2, copy.{own}[{number}])" for number, _ in enumerate(LABELS, 1)
    )
    # Of a call's copies the first to arrive wins, and of equals the last to be inserted, as in `events_stored`.
    return f"""
        INSERT INTO cost_calls ({", ".join(_OF_CALL)}, {_LABELS}, counts, revision)
        SETTINGS max_partitions_per_insert_block = 0
        SELECT {fields}, {labels}, rank = 1 AND NOT copy.{is_expired}, {{revision:UInt64}}
        FROM (
            SELECT
                {first_labels("NOT expired")} AS firsts,
                max(expired) OR firsts != {first_labels("NOT new")} AS relabelled,
                arraySort(
                    each -> (each.{is_expired}, each.3, each.{is_expired + 1}, each.{is_expired + 2}),
                    groupArrayIf(
                        ({", ".join(_OF_CALL)}, if(in_run, [], [{_LABELS}]), new, expired, -block, -place), call != 0
                    )
                ) AS copies
            FROM (
                SELECT *, NOT ({old}) AS new, {EXPIRED} AS expired FROM cost_sources
                WHERE run IN (SELECT run FROM {touched(blocks)} AND {in_slice})
            )
            GROUP BY run
        )
        ARRAY JOIN
            copies AS copy,
            arrayEnumerateUniq(copies.2) AS rank,
            arrayEnumerateUniq(copies.2, copies.1) AS rank_at_its_time
        WHERE rank_at_its_time = 1 AND (relabelled OR copy.{is_new} OR rank > 1)"""


def sum_steps(steps: list[int]) -> str:
    """From `cost_calls` to `cost_sums`. A step whose calls have all gone gets a row with no cells."""
    sets = ", ".join(f"(at, project, {names})" for names in (", ".join(CROSSED), *SPLITS))
    # In the standard mode, `grouping` is 0 for a key of the row's set.
    split = ", ".join(f"grouping({name}) = 0, '{name}'" for name in SPLITS)
    cells = ", ".join(f"groupArrayIf(_{name}, _calls > 0)" for name in _CELL)
    dimensions = ", ".join(f"{name} AS _{name}" for name in (*CROSSED, *SPLITS))
    return f"""
        INSERT INTO cost_sums (split, at, project, revision, {", ".join(f"`cell.{name}`" for name in _CELL)})
        SELECT split, at, project, {{revision:UInt64}}, {cells}
        FROM (
            SELECT
                multiIf({split}, '') AS split, {STEP} AS at, project, {dimensions}, minIf(ts, counts) AS _ts,
                sumIf(ifNull(cost_usd, 0), counts) AS _cost_usd, countIf(counts) AS _calls,
                countIf(counts AND cost_usd IS NULL) AS _unpriced, countIf(counts AND refused) AS _refused
            FROM cost_calls FINAL WHERE {during(steps)}
            GROUP BY GROUPING SETS ({sets})
        )
        GROUP BY split, at, project"""


def during(steps: list[int]) -> str:
    """A condition on `ts` that the primary key can answer."""
    spans: list[list[int]] = []
    for at in sorted(set(steps)):
        if spans and spans[-1][1] == at:
            spans[-1][1] += STEP_SECONDS
        else:
            spans.append([at, at + STEP_SECONDS])
    time = "fromUnixTimestamp64Second({}, 'UTC')".format
    return f"({' OR '.join(f'ts >= {time(start)} AND ts < {time(end)}' for start, end in spans)})"


def delete_expired(steps: list[int]) -> list[str]:
    """By now they do not count. This takes them off the disk, with the replaced rows that have their labels."""
    replaced = "(revision < {revision:UInt64} OR empty(cell.calls))"
    lists = (steps[at : at + _STEPS_A_LIST] for at in range(0, len(steps), _STEPS_A_LIST))
    sums = [("cost_sums", f"at IN {each} AND {replaced}") for each in lists]
    relabelled = f"SELECT call FROM cost_calls WHERE revision >= {{labelled:UInt64}} AND NOT {EXPIRED}"
    calls = f"{EXPIRED} OR revision < {{labelled:UInt64}} AND call IN ({relabelled})"
    tables = [*sums, ("cost_calls", calls), ("cost_sources", EXPIRED)]
    return [f"ALTER TABLE {table} DELETE WHERE {rows} SETTINGS mutations_sync = 2" for table, rows in tables]
