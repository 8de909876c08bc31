/* Records in blocks, as `records.py` writes them. Each function returns -1 or NULL with an exception set. */

static int is_a(PyObject *value, PyTypeObject *type) {
    if (PyObject_TypeCheck(value, type))
        return 1;
    PyErr_Format(PyExc_TypeError, "expected %s, not %s", type->tp_name, Py_TYPE(value)->tp_name);
    return 0;
}

static inline int as_float(PyObject *value, double *number) {
    *number = PyFloat_CheckExact(value) ? PyFloat_AS_DOUBLE(value) : PyFloat_AsDouble(value);
    return *number == -1.0 && PyErr_Occurred() ? -1 : 0;
}

static inline int as_count(PyObject *value, uint64_t *count) {
    *count = PyLong_AsUnsignedLongLong(value);
    return *count == (uint64_t)-1 && PyErr_Occurred() ? -1 : 0;
}

static int put_list(Block *block, size_t place, PyObject *list) {
    Column *column = cell_at(block, place);
    size_t before = column->items.size;
    uint64_t count = 0;
    Span text = {0};
    if (!is_a(list, &PyList_Type))
        return -1;
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(list); at++) {
        PyObject *item = PyList_GET_ITEM(list, at);
        if (column->kind == TEXT_LISTS ? span_of_str(item, &text) : as_count(item, &count))
            return -1;
        if (column->kind == TEXT_LISTS)
            add_text(&column->items, text);
        else
            add_word(&column->items, count);
    }
    end_items(column, PyList_GET_SIZE(list));
    block->varying_bytes += column->items.size - before;
    return 0;
}

static int put_figures(Block *block, size_t place, PyObject *figures) {
    Column *column = cell_at(block, place);
    PyObject *key, *row;
    Span text;
    if (!is_a(figures, &PyDict_Type))
        return -1;
    for (Py_ssize_t position = 0; PyDict_Next(figures, &position, &key, &row);) {
        if (span_of_str(key, &text) < 0 || !is_a(row, &PyList_Type))
            return -1;
        Py_ssize_t count = PyList_GET_SIZE(row);
        char *nulls = extend(&column->nulls, count), *values = extend(&column->values, 8 * count);
        for (Py_ssize_t at = 0; at < count; at++) {
            double number = 0;
            nulls[at] = PyList_GET_ITEM(row, at) == Py_None;
            if (!nulls[at] && as_float(PyList_GET_ITEM(row, at), &number) < 0)
                return -1;
            memcpy(values + 8 * at, &number, 8);
        }
        add_word(&column->ends, column->nulls.size);
        block->varying_bytes += add_text(&column->items, text) + 8 + 9 * count;
    }
    end_items(column, PyDict_GET_SIZE(figures));
    return 0;
}

static int put_json(Block *block, size_t place, PyObject *value, PyObject *to_json) {
    PyObject *json = PyObject_CallOneArg(to_json, value);
    Span text;
    int failed = json == NULL || span_of_bytes(json, &text) < 0;
    if (!failed)
        put_text(block, place, text);
    Py_XDECREF(json);
    return -failed;
}

static inline int put_value(Block *block, size_t place, PyObject *value, PyObject *to_json) {
    Kind kind = block->columns[place].kind;
    Span text;
    double number;
    uint64_t count;
    switch (kind) {
    case TEXTS:
        return span_of_str(value, &text) < 0 ? -1 : (put_text(block, place, text), 0);
    case NAMES:
        return span_of_str(value, &text) < 0 ? -1 : (put_name(block, place, text, hash_of(text)), 0);
    case COUNTS:
        return as_count(value, &count) < 0 ? -1 : (put_word(block, place, count), 0);
    case FLOATS:
        return as_float(value, &number) < 0 ? -1 : (put_word(block, place, bits_of(number)), 0);
    case TIMES:
        if (as_float(value, &number) < 0)
            return -1;
        if (!is_time(number))
            return PyErr_Format(PyExc_ValueError, "%R is not a time", value), -1;
        return put_word(block, place, microseconds_of(number)), 0;
    case TEXT_LISTS:
    case COUNT_LISTS:
        return put_list(block, place, value);
    case FIGURE_MAPS:
        return put_figures(block, place, value);
    case JSON:
        return put_json(block, place, value, to_json);
    default:
        return PyErr_Format(PyExc_TypeError, "a record cannot have a column of %s", KINDS[kind].name), -1;
    }
}

static int describe_columns(Block *block, PyObject *layout, PyTypeObject *type, Py_ssize_t *offsets) {
    for (size_t place = 0; place < block->column_count; place++) {
        PyObject *name;
        const char *kind_name;
        int kind;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(layout, place), "Us", &name, &kind_name) || (kind = kind_named(kind_name)) < 0 ||
            span_of_str(name, &block->columns[place].name) < 0 || (offsets[place] = slot_offset(type, name)) < 0)
            return -1;
        block->columns[place].kind = kind;
    }
    return 0;
}

static int put_records(Block *block, PyObject *records, PyObject *layout, size_t size, PyObject *to_json, PyObject *blocks) {
    PyTypeObject *type = Py_TYPE(PyList_GET_ITEM(records, 0));
    Py_ssize_t offsets[MAX_COLUMNS];
    if (describe_columns(block, layout, type, offsets) < 0)
        return -1;
    for (Py_ssize_t at = 0; at < PyList_GET_SIZE(records); at++) {
        PyObject *record = PyList_GET_ITEM(records, at);
        if (!is_a(record, type))
            return -1;
        for (size_t place = 0; place < block->column_count; place++) {
            PyObject *value = SLOT(record, offsets[place]);
            if (value && value != Py_None && put_value(block, place, value, to_json) < 0)
                return -1;
        }
        block->rows++;
        if (block_is_full(block, size) || at + 1 == PyList_GET_SIZE(records)) {
            PyObject *bytes = block_take(block);
            int failed = bytes == NULL || PyList_Append(blocks, bytes) < 0;
            Py_XDECREF(bytes);
            if (failed)
                return -1;
        }
    }
    return 0;
}

static PyObject *record_blocks(PyObject *module, PyObject *arguments) {
    PyObject *records, *layout, *to_json;
    Py_ssize_t size;
    Block block;
    if (!PyArg_ParseTuple(arguments, "O!O!nO", &PyList_Type, &records, &PyTuple_Type, &layout, &size, &to_json))
        return NULL;
    if (PyTuple_GET_SIZE(layout) > MAX_COLUMNS)
        return PyErr_Format(PyExc_ValueError, "a block has over %d columns", MAX_COLUMNS);
    PyObject *blocks = PyList_New(0);
    block_init(&block, PyTuple_GET_SIZE(layout));
    if (blocks && PyList_GET_SIZE(records) && put_records(&block, records, layout, size, to_json, blocks) < 0)
        Py_CLEAR(blocks);
    block_free(&block);
    return blocks;
}
