/* A block being filled. It gives the same bytes as `writing.py`, which describes each kind of column. */

#define MAX_ROWS 4096
#define MAX_COLUMNS 128

typedef enum { TEXTS, JSON, NAMES, HASHES, FLOATS, COUNTS, TIMES, TEXT_LISTS, COUNT_LISTS, TEXT_MAPS, FIGURE_MAPS } Kind;

static const struct {
    /* The class in `writing.py`, ClickHouse's type, and the most that an empty row takes. */
    const char *name, *type;
    size_t width;
} KINDS[] = {
    {"Texts", "String", 1},
    {"Json", "String", 1},
    {"Names", "LowCardinality(String)", 2},
    {"Hashes", "FixedString(8)", 8},
    {"Floats", "Float64", 9},
    {"Counts", "UInt64", 9},
    {"Times", "DateTime64(6, 'UTC')", 9},
    {"TextLists", "Array(String)", 8},
    {"CountLists", "Array(UInt64)", 8},
    {"TextMaps", "Map(String, String)", 8},
    {"FigureMaps", "Map(String, Array(Nullable(Float64)))", 8},
};

typedef struct {
    Kind kind;
    size_t rows;
    Buffer data;
    /* Numbers: a byte a row up to the last empty one. Figures: a byte a figure. */
    Buffer nulls;
    Dictionary names;
    /* Lists and maps: how many items so far, the items or keys, and a map's values. */
    size_t count;
    Buffer items, ends, values;
    Span name;
} Column;

typedef struct {
    Column *columns;
    size_t column_count;
    /* The columns that have been given a value, in that order. */
    uint8_t used[MAX_COLUMNS];
    size_t used_count, rows, row_width, varying_bytes;
} Block;

/* Returns -1 with an exception set. */
static int kind_named(const char *name) {
    for (size_t kind = 0; kind < Py_ARRAY_LENGTH(KINDS); kind++)
        if (strcmp(KINDS[kind].name, name) == 0)
            return kind;
    PyErr_Format(PyExc_ValueError, "there is no kind of column called %s", name);
    return -1;
}

static inline int is_number(Kind kind) { return kind == FLOATS || kind == COUNTS || kind == TIMES; }

/* The caller then gives each column its kind and name. */
static void block_init(Block *block, size_t column_count) {
    *block = (Block){.columns = or_exit(calloc(column_count + 1, sizeof(Column))), .column_count = column_count};
}

static void column_fill(Column *column, size_t rows) {
    size_t missing = rows - column->rows;
    if (is_number(column->kind)) {
        add_repeated(&column->nulls, 0, column->rows - column->nulls.size);
        add_repeated(&column->nulls, 1, missing);
        add_repeated(&column->data, 0, 8 * missing);
    } else if (column->kind >= TEXT_LISTS) {
        while (missing--)
            add_word(&column->data, column->count);
    } else {
        add_repeated(&column->data, 0, KINDS[column->kind].width * missing);
    }
    column->rows = rows;
}

/* The column, ready for one value in the present row. */
static inline Column *cell_at(Block *block, size_t place) {
    Column *column = block->columns + place;
    if (column->rows == 0) {
        block->used[block->used_count++] = place;
        block->row_width += KINDS[column->kind].width;
        if (column->kind == NAMES)
            dictionary_add(&column->names, span_of(""), hash_of(span_of("")));
    }
    if (column->rows < block->rows)
        column_fill(column, block->rows);
    column->rows++;
    return column;
}

static inline void put_word(Block *block, size_t place, uint64_t word) { add_word(&cell_at(block, place)->data, word); }

static inline void put_text(Block *block, size_t place, Span text) {
    block->varying_bytes += add_text(&cell_at(block, place)->data, text) - 1;
}

static inline void put_name(Block *block, size_t place, Span name, uint32_t hash) {
    Column *column = cell_at(block, place);
    int found = dictionary_find(&column->names, name, hash);
    if (found < 0) {
        found = dictionary_add(&column->names, name, hash);
        block->varying_bytes += name.size + 2;
    }
    uint16_t number = found;
    memcpy(extend(&column->data, 2), &number, 2);
}

static inline void end_items(Column *column, size_t items) { add_word(&column->data, column->count += items); }

static inline uint64_t bits_of(double number) {
    uint64_t bits;
    memcpy(&bits, &number, 8);
    return bits;
}

/* As `Times.put` rounds. The caller keeps `seconds` within the years that a time can have. */
static inline uint64_t microseconds_of(double seconds) {
    int64_t whole = (int64_t)seconds - ((double)(int64_t)seconds > seconds);
    int64_t nearest = whole * 1000000 + (int64_t)((seconds - whole) * 1e6 + 0.5);
    return nearest - (nearest / 1e6 > seconds);
}

static inline int is_time(double seconds) { return seconds > -1e12 && seconds < 1e12; }

static inline int block_is_full(const Block *block, size_t size) {
    return block->rows >= MAX_ROWS || block->varying_bytes + block->rows * block->row_width > size;
}

static void move_to(Buffer *out, Buffer *part) {
    add_bytes(out, part->data, part->size);
    buffer_clear(part);
}

static void column_move_to(Buffer *out, Column *column) {
    char type[64];
    int is_nullable = is_number(column->kind) && column->nulls.size;
    snprintf(type, sizeof type, is_nullable ? "Nullable(%s)" : "%s", KINDS[column->kind].type);
    add_text(out, column->name);
    add_text(out, span_of(type));
    if (is_nullable) {
        add_repeated(&column->nulls, 0, column->rows - column->nulls.size);
        move_to(out, &column->nulls);
    } else if (column->kind == NAMES) {
        /* The dictionary's version; two-byte numbers, and a dictionary that is whole in this block. */
        add_word(out, 1);
        add_word(out, 0x601);
        add_word(out, column->names.count);
        move_to(out, &column->names.texts);
        add_word(out, column->rows);
        dictionary_clear(&column->names);
    }
    Buffer *parts[] = {&column->data, &column->items, &column->ends, &column->nulls, &column->values};
    for (size_t part = 0; part < Py_ARRAY_LENGTH(parts); part++)
        move_to(out, parts[part]);
    column->rows = column->count = 0;
}

/* The block as bytes. It is then empty. */
static PyObject *block_take(Block *block) {
    /* Shared under the GIL, since fresh memory of this size would be faulted in for every block. */
    static Buffer out;
    out.size = 0;
    add_size(&out, block->used_count);
    add_size(&out, block->rows);
    for (size_t place = 0; place < block->used_count; place++) {
        Column *column = block->columns + block->used[place];
        if (column->rows < block->rows)
            column_fill(column, block->rows);
        column_move_to(&out, column);
    }
    block->used_count = block->rows = block->row_width = block->varying_bytes = 0;
    return PyBytes_FromStringAndSize(out.data, out.size);
}

static void block_free(Block *block) {
    for (Column *column = block->columns; column < block->columns + block->column_count; column++) {
        Buffer *parts[] = {&column->data, &column->items, &column->ends, &column->nulls, &column->values};
        for (size_t part = 0; part < Py_ARRAY_LENGTH(parts); part++)
            buffer_free(parts[part]);
        dictionary_free(&column->names);
    }
    free(block->columns);
}
