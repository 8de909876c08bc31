/* Find the columns of a block of events, as `reading.py` does. Each function returns -1 with an exception set. */

/* A column with no more names than this gives the same objects in every block, which then compare at once. */
#define FEW_NAMES 64

typedef struct {
    const char *at, *end;
} Cursor;

typedef struct {
    /* JSON stands for a column that Python has read into `values`. For NAMES, that is the dictionary. */
    Kind kind;
    PyObject *name, *values;
    Cursor rows;
    const char *nulls;
    Py_ssize_t offset;
    /* Neighbours often have the same number, and can then share one object. */
    PyObject *last;
    uint64_t last_word;
} Found;

static int damaged(void) {
    PyErr_SetString(PyExc_ValueError, "a block of events is damaged");
    return -1;
}

static inline int next_bytes(Cursor *cursor, size_t size, const char **start) {
    if (size > (size_t)(cursor->end - cursor->at))
        return damaged();
    *start = cursor->at;
    cursor->at += size;
    return 0;
}

static inline int next_size(Cursor *cursor, size_t *size) {
    *size = 0;
    for (int shift = 0; shift < 35 && cursor->at < cursor->end; shift += 7) {
        uint8_t byte = *cursor->at++;
        *size |= (size_t)(byte & 127) << shift;
        if (byte < 128)
            return 0;
    }
    return damaged();
}

static inline int next_text(Cursor *cursor, Span *text) {
    return next_size(cursor, &text->size) < 0 ? -1 : next_bytes(cursor, text->size, &text->at);
}

/* None for an empty one. */
static inline PyObject *str_of(Span text) {
    char bits = 0;
    for (size_t at = 0; at < text.size; at++)
        bits |= text.at[at];
    if (text.size < 2 || bits & 0x80)
        return text.size ? PyUnicode_DecodeUTF8(text.at, text.size, NULL) : Py_NewRef(Py_None);
    PyObject *ascii = PyUnicode_New(text.size, 127);
    if (ascii)
        memcpy(PyUnicode_DATA(ascii), text.at, text.size);
    return ascii;
}

static int find_names(Cursor *cursor, size_t rows, PyObject *shared, Found *found) {
    const char *head;
    Span text;
    if (next_bytes(cursor, 24, &head) < 0)
        return -1;
    uint64_t count = word_at(head + 16);
    if (count > UINT16_MAX)
        return damaged();
    if ((found->values = PyList_New(count)) == NULL)
        return -1;
    for (size_t number = 0; number < count; number++) {
        PyObject *name = next_text(cursor, &text) < 0 ? NULL : str_of(text);
        if (name && count <= FEW_NAMES)
            Py_SETREF(name, Py_XNewRef(PyDict_SetDefault(shared, name, name)));
        if (name == NULL)
            return -1;
        PyList_SET_ITEM(found->values, number, name);
    }
    return next_bytes(cursor, 8, &head) < 0 ? -1 : next_bytes(cursor, 2 * rows, &found->rows.at);
}

/* 1 if the type is one that is read here, and the cursor is then past its values. */
static int find_values(Cursor *cursor, Span type, size_t rows, PyObject *shared, Found *found) {
    static const Kind kinds[] = {TEXTS, NAMES, HASHES, FLOATS, COUNTS, TIMES};
    int is_nullable = type.size > 10 && memcmp(type.at, "Nullable(", 9) == 0;
    size_t place = 0;
    Span text;
    if (is_nullable)
        type = (Span){type.at + 9, type.size - 10};
    while (!spans_equal(type, span_of(KINDS[kinds[place]].type)))
        if (++place == Py_ARRAY_LENGTH(kinds))
            return 0;
    found->kind = kinds[place];
    found->rows = *cursor;
    if (is_nullable && (is_number(found->kind) ? next_bytes(cursor, rows, &found->nulls) : damaged()) < 0)
        return -1;
    if (found->kind == NAMES)
        return find_names(cursor, rows, shared, found) < 0 ? -1 : 1;
    if (found->kind != TEXTS)
        return next_bytes(cursor, 8 * rows, &found->rows.at) < 0 ? -1 : 1;
    while (rows--)
        if (next_text(cursor, &text) < 0)
            return -1;
    return 1;
}

/* A borrowed reference. */
static inline PyObject *name_at(const Found *found, size_t row) {
    uint16_t number;
    memcpy(&number, found->rows.at + 2 * row, 2);
    if (number < PyList_GET_SIZE(found->values))
        return PyList_GET_ITEM(found->values, number);
    damaged();
    return NULL;
}

/* Call it for every row in turn. */
static inline PyObject *value_at(Found *found, size_t row) {
    Span text;
    double number;
    if (found->kind == NAMES)
        return Py_XNewRef(name_at(found, row));
    if (found->kind == TEXTS)
        return next_text(&found->rows, &text) < 0 ? NULL : str_of(text);
    if (found->kind == JSON)
        return Py_XNewRef(PyList_GetItem(found->values, row));
    if (found->nulls && found->nulls[row])
        return Py_NewRef(Py_None);
    uint64_t word = word_at(found->rows.at + 8 * row);
    if (word != found->last_word || found->last == NULL) {
        memcpy(&number, &word, 8);
        found->last_word = word;
        Py_XSETREF(found->last, found->kind == FLOATS  ? PyFloat_FromDouble(number)
                                : found->kind == TIMES ? PyFloat_FromDouble((int64_t)word / 1e6)
                                                       : PyLong_FromLongLong(word));
    }
    return Py_XNewRef(found->last);
}
