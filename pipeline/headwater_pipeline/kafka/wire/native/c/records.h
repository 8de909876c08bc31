/* Records in blocks, as `records.py` writes them. Each function returns -1 or NULL with an exception set. */

static inline int is_a(PyObject *value, PyTypeObject *type) {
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

typedef struct {
    PyObject_HEAD
    Block block;
    Py_ssize_t offsets[MAX_COLUMNS], size;
    PyTypeObject *type;
    PyObject *arguments, *to_json, *full;
} RecordBlocks;

static PyObject *spoiled(void) { return PyErr_Format(PyExc_ValueError, "an earlier record could not be written"); }

static int end_block(RecordBlocks *self) {
    PyObject *bytes = block_take(&self->block);
    int failed = bytes == NULL || PyList_Append(self->full, bytes) < 0;
    Py_XDECREF(bytes);
    return -failed;
}

static PyObject *records_add(RecordBlocks *self, PyObject *record) {
    Block *block = &self->block;
    if (self->size < 0)
        return spoiled();
    if (!is_a(record, self->type))
        return NULL;
    for (size_t place = 0; place < block->column_count; place++) {
        PyObject *value = SLOT(record, self->offsets[place]);
        if (value && value != Py_None && put_value(block, place, value, self->to_json) < 0) {
            /* Half a row would spoil the block, so nothing more is taken or given. */
            self->size = -1;
            return NULL;
        }
    }
    block->rows++;
    return block_is_full(block, self->size) && end_block(self) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *records_take(RecordBlocks *self, PyObject *unused) {
    PyObject *full = self->full, *empty;
    if (self->size < 0)
        return spoiled();
    if ((self->block.rows && end_block(self) < 0) || (empty = PyList_New(0)) == NULL)
        return NULL;
    self->full = empty;
    return full;
}

static int describe_columns(RecordBlocks *self, PyObject *layout) {
    if (PyTuple_GET_SIZE(layout) > MAX_COLUMNS)
        return PyErr_Format(PyExc_ValueError, "a block has over %d columns", MAX_COLUMNS), -1;
    block_init(&self->block, PyTuple_GET_SIZE(layout));
    for (size_t place = 0; place < self->block.column_count; place++) {
        Column *column = self->block.columns + place;
        PyObject *name;
        const char *kind_name;
        int kind;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(layout, place), "Us", &name, &kind_name) ||
            (kind = kind_named(kind_name)) < 0 || span_of_str(name, &column->name) < 0 ||
            (self->offsets[place] = slot_offset(self->type, name)) < 0)
            return -1;
        column->kind = kind;
    }
    return 0;
}

static PyObject *records_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    RecordBlocks *self = (RecordBlocks *)type->tp_alloc(type, 0);
    PyObject *layout;
    if (self == NULL)
        return NULL;
    self->arguments = Py_NewRef(arguments);
    if (!PyArg_ParseTuple(arguments, "O!O!nO", &PyType_Type, &self->type, &PyTuple_Type, &layout, &self->size,
                          &self->to_json) ||
        describe_columns(self, layout) < 0 || (self->full = PyList_New(0)) == NULL)
        Py_CLEAR(self);
    return (PyObject *)self;
}

static void records_free(RecordBlocks *self) {
    block_free(&self->block);
    Py_XDECREF(self->arguments);
    Py_XDECREF(self->full);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject RecordBlocksType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "headwater_pipeline.kafka.wire.native._native.RecordBlocks",
    .tp_basicsize = sizeof(RecordBlocks),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = records_new,
    .tp_dealloc = (destructor)records_free,
    .tp_methods = (PyMethodDef[]){
        {"add", (PyCFunction)records_add, METH_O, NULL},
        {"take", (PyCFunction)records_take, METH_NOARGS, NULL},
        {NULL, NULL, 0, NULL},
    },
};
