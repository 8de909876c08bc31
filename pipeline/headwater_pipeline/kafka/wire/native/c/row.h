/* One event, from its JSON to its place in a block. `scanning.py` says which fields there are, and what they take. */

typedef unsigned __int128 FieldSet;

#define ONLY(field) ((FieldSet)1 << (field))
#define MAX_TYPES 64

typedef struct {
    Kind kind;
    /* A number's range, or that of a text's length. */
    double least, most;
    Dictionary choices;
    int is_truth, is_settled;
    /* `"name":`, if that fits in 16 bytes. Otherwise its size is 0, and nothing matches it. */
    uint64_t key[2], key_mask[2];
    size_t key_size;
    /* For a list, the column that marks it as empty. */
    size_t empty_column;
} Field;

typedef struct {
    Span text;
    uint64_t word;
} Cell;

typedef struct {
    /* Each field has the column of the same number. Those of Headwater's own come after them. */
    Field fields[MAX_COLUMNS];
    size_t field_count;
    Dictionary names;
    size_t ts, arrived, project, agent, type, event_id, run_id;
    /* For each type of event: the fields that it must have, and those that the agents stage is sent. */
    FieldSet needs[MAX_TYPES], for_agents[MAX_TYPES];
    TimeLimits times;
} Schema;

typedef struct {
    Cell cells[MAX_COLUMNS];
    FieldSet given;
    int type;
    /* The two fields that last came first, and that last followed each field. */
    uint8_t follows[MAX_COLUMNS + 1][2];
    /* For the text in `cells`, and for the items of lists as they are written. */
    Buffer spare, spare_items;
} Row;

static inline size_t first_of(FieldSet fields) {
    return (uint64_t)fields ? __builtin_ctzll((uint64_t)fields) : 64 + __builtin_ctzll(fields >> 64);
}

static inline void give_name(Row *row, size_t field, Span name) {
    row->cells[field] = (Cell){name, hash_of(name)};
    row->given |= ONLY(field);
}

static inline void give_word(Row *row, size_t field, uint64_t word) {
    row->cells[field].word = word;
    row->given |= ONLY(field);
}

static int read_text_list(Json *json, Span *raw) {
    Span text;
    raw->at = json->at;
    if (!skip(json, '['))
        return 0;
    for (int is_first = 1; !skip(json, ']'); is_first = 0)
        if (!(is_first || skip(json, ',')) || !read_text(json, &text))
            return 0;
    raw->size = json->at - raw->at;
    return 1;
}

static inline int read_time(Json *json, TimeLimits limits, int is_settled, Cell *cell) {
    double seconds;
    int is_read = is_settled         ? read_number(json, &seconds) && is_time(seconds)
                  : peek(json) == '"' ? read_text(json, &cell->text) && from_iso(cell->text, &seconds)
                                      : read_number(json, &seconds) && from_epoch(seconds, limits, &seconds);
    cell->word = is_read ? microseconds_of(seconds) : 0;
    return is_read;
}

static inline int is_within(const Field *field, double value) { return field->least <= value && value <= field->most; }

static inline int read_cell(const Schema *schema, const Field *field, Json *json, int is_settled, Cell *cell) {
    double number;
    switch (field->kind) {
    case TEXTS:
    case NAMES:
        /* A limit counts characters, so a text of more bytes than that is left to Python. */
        if (!read_text(json, &cell->text) || !(is_settled || is_within(field, cell->text.size)))
            return 0;
        cell->word = field->kind == NAMES ? hash_of(cell->text) : 0;
        return !field->choices.count || dictionary_find(&field->choices, cell->text, cell->word) >= 0;
    case COUNTS:
        if (field->is_truth)
            return (cell->word = skip_word(json, "true")) || skip_word(json, "false");
        return read_count(json, &cell->word) && (is_settled || is_within(field, cell->word));
    case FLOATS:
        if (!read_number(json, &number))
            return 0;
        cell->word = bits_of(number);
        return is_settled || is_within(field, number);
    case TIMES:
        return read_time(json, schema->times, is_settled, cell);
    case TEXT_LISTS:
        return read_text_list(json, &cell->text);
    default:
        return is_settled && read_nested(json, &cell->text);
    }
}

/* The field's number, or -1. A producer keeps its order, so the fields that came here before are tried first. */
static inline int read_field_name(const Schema *schema, Json *json, uint8_t likely[2]) {
    Span name;
    for (int guess = 0; peek(json) && guess < 2; guess++) {
        const Field *field = schema->fields + likely[guess];
        if (json->end - json->at >= 16 && (word_at(json->at) & field->key_mask[0]) == field->key[0] &&
            (word_at(json->at + 8) & field->key_mask[1]) == field->key[1]) {
            json->at += field->key_size;
            return likely[guess];
        }
    }
    if (!read_text(json, &name) || !skip(json, ':'))
        return -1;
    int place = dictionary_find(&schema->names, name, hash_of(name));
    if (place >= 0 && schema->fields[place].key_size) {
        likely[1] = likely[0];
        likely[0] = place;
    }
    return place;
}

/* Whether the line is an event that needs nothing more. One that `is_settled` was written by Headwater's decoder. */
static int read_row(const Schema *schema, Row *row, Span line, int is_settled) {
    row->spare.size = 0;
    Json json = {line.at, line.at + line.size, extend(&row->spare, line.size)};
    FieldSet seen = 0, given = 0;
    int place = -1;
    if (!skip(&json, '{'))
        return 0;
    do {
        place = read_field_name(schema, &json, row->follows[place + 1]);
        if (place < 0 || seen & ONLY(place) || (schema->fields[place].is_settled && !is_settled))
            return 0;
        seen |= ONLY(place);
        if (peek(&json) == 'n' && skip_word(&json, "null"))
            continue;
        if (!read_cell(schema, schema->fields + place, &json, is_settled, row->cells + place))
            return 0;
        given |= ONLY(place);
    } while (skip(&json, ','));
    if (!skip(&json, '}') || (skip(&json, '\r'), peek(&json), json.at != json.end))
        return 0;
    FieldSet always = ONLY(schema->ts) | ONLY(schema->agent) | ONLY(schema->type);
    if ((given & always) != always)
        return 0;
    const Cell *type = row->cells + schema->type;
    row->type = dictionary_find(&schema->fields[schema->type].choices, type->text, type->word);
    row->given = given;
    return is_settled || !(schema->needs[row->type] & ~given);
}

/* A list of texts, or a map of them, which `read_row` has found the end of. Returns how many items it has. */
static size_t put_items(Block *block, size_t place, Row *row) {
    Span raw = row->cells[place].text, text;
    Column *column = cell_at(block, place);
    row->spare_items.size = 0;
    Json json = {raw.at + 1, raw.at + raw.size, extend(&row->spare_items, raw.size)};
    size_t count = 0;
    for (; read_text(&json, &text); count++, skip(&json, ',')) {
        block->varying_bytes += add_text(&column->items, text);
        if (column->kind == TEXT_MAPS) {
            int has_value = skip(&json, ':') && read_text(&json, &text);
            block->varying_bytes += add_text(&column->values, has_value ? text : span_of(""));
        }
    }
    end_items(column, count);
    return count;
}

static inline void put_cells(Block *block, const Schema *schema, Row *row, FieldSet fields) {
    for (fields &= row->given; fields; fields &= fields - 1) {
        size_t place = first_of(fields);
        const Cell *cell = row->cells + place;
        Kind kind = schema->fields[place].kind;
        if (kind == NAMES)
            put_name(block, place, cell->text, cell->word);
        else if (kind == TEXTS || kind == JSON)
            put_text(block, place, cell->text);
        else if (is_number(kind))
            put_word(block, place, cell->word);
        else if (put_items(block, place, row) == 0 && kind == TEXT_LISTS)
            put_word(block, schema->fields[place].empty_column, 1);
    }
}
