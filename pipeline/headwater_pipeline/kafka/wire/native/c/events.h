/* Events from a block, as `EventReader.unseen` makes them. Each function returns -1 or NULL with an exception set. */

/* The source, the stamp and the digest come first. */
#define OWN_COLUMNS 3

typedef struct {
    PyObject *block, *marks, *flat, *shared, *read_other, *blank_for;
    Found columns[MAX_COLUMNS];
    size_t count, rows;
} Reading;

static int read_in_python(Reading *reading, Cursor *cursor, const char *start, Found *found) {
    const char *first = PyBytes_AS_STRING(reading->block);
    PyObject *result = PyObject_CallFunction(reading->read_other, "On", reading->block, start - first), *name, *values;
    Py_ssize_t end;
    int is_read = result && PyArg_ParseTuple(result, "UO!n", &name, &PyList_Type, &values, &end);
    if (is_read && (end < 0 || end > cursor->end - first))
        is_read = damaged() == 0;
    if (is_read) {
        Py_SETREF(found->name, Py_NewRef(name));
        Py_XSETREF(found->values, Py_NewRef(values));
        found->kind = JSON;
        cursor->at = first + end;
    }
    Py_XDECREF(result);
    return is_read ? 0 : -1;
}

static void found_free(Found *found) {
    Py_XDECREF(found->name);
    Py_XDECREF(found->values);
    Py_XDECREF(found->last);
    *found = (Found){0};
}

static int find_columns(Reading *reading) {
    Cursor cursor = {PyBytes_AS_STRING(reading->block), PyBytes_AS_STRING(reading->block) + PyBytes_GET_SIZE(reading->block)};
    size_t left;
    Span name, type;
    if (next_size(&cursor, &left) < 0 || next_size(&cursor, &reading->rows) < 0)
        return -1;
    if (left > MAX_COLUMNS)
        return damaged();
    while (left--) {
        const char *start = cursor.at;
        Found *found = reading->columns + reading->count++;
        if (next_text(&cursor, &name) < 0 || next_text(&cursor, &type) < 0 || (found->name = str_of(name)) == NULL)
            return -1;
        PyObject *is_wanted = reading->count <= OWN_COLUMNS ? Py_True : PyDict_GetItem(reading->flat, found->name);
        int is_found = is_wanted ? find_values(&cursor, type, reading->rows, reading->shared, found) : 0;
        if (is_found < 0 || (!is_found && read_in_python(reading, &cursor, start, found) < 0))
            return -1;
        if (is_wanted == Py_False)
            found_free(reading->columns + --reading->count);
    }
    const Found *own = reading->columns;
    return own[0].kind == NAMES && own[1].kind == COUNTS && own[2].kind == HASHES ? 0 : damaged();
}

/* An event with a slot for each column, of which every event starts as a copy. */
static PyObject *make_blank(Reading *reading) {
    PyObject *names = PyList_New(reading->count - OWN_COLUMNS);
    if (names == NULL)
        return NULL;
    for (size_t place = OWN_COLUMNS; place < reading->count; place++)
        PyList_SET_ITEM(names, place - OWN_COLUMNS, Py_NewRef(reading->columns[place].name));
    PyObject *blank = PyObject_CallOneArg(reading->blank_for, names);
    Py_DECREF(names);
    for (size_t place = OWN_COLUMNS; blank && place < reading->count; place++)
        if ((reading->columns[place].offset = slot_offset(Py_TYPE(blank), reading->columns[place].name)) < 0)
            Py_CLEAR(blank);
    return blank;
}

static inline PyObject *make_event(Reading *reading, PyObject *blank, size_t row) {
    PyTypeObject *type = Py_TYPE(blank);
    PyObject *event = type->tp_alloc(type, 0);
    if (event == NULL)
        return NULL;
    for (Found *found = reading->columns + OWN_COLUMNS; found < reading->columns + reading->count; found++) {
        PyObject *value = value_at(found, row);
        if (value == NULL) {
            Py_DECREF(event);
            return NULL;
        }
        if (value == Py_None)
            Py_DECREF(value);
        else
            Py_XSETREF(SLOT(event, found->offset), value);
    }
    for (Py_ssize_t offset = sizeof(PyObject); offset < type->tp_basicsize; offset += sizeof(PyObject *))
        if (SLOT(event, offset) == NULL)
            SLOT(event, offset) = Py_XNewRef(SLOT(blank, offset));
    return event;
}

static int save_mark(PyObject *marks, PyObject *source, long long mark) {
    PyObject *number = PyLong_FromLongLong(mark);
    int failed = number == NULL || PyDict_SetItem(marks, source, number) < 0;
    Py_XDECREF(number);
    return -failed;
}

static int add_unseen(Reading *reading, PyObject *blank, PyObject *events, Buffer *digests) {
    PyObject *source = NULL;
    long long mark = -1;
    for (size_t row = 0; row < reading->rows; row++) {
        PyObject *own_source = name_at(reading->columns, row);
        if (own_source == NULL || (own_source != source && source && save_mark(reading->marks, source, mark) < 0))
            return -1;
        if (own_source != source) {
            PyObject *saved = PyDict_GetItem(reading->marks, source = own_source);
            if ((mark = saved ? PyLong_AsLongLong(saved) : -1) == -1 && PyErr_Occurred())
                return -1;
        }
        long long stamp = word_at(reading->columns[1].rows.at + 8 * row);
        PyObject *event = make_event(reading, blank, row);
        int failed = event == NULL || (stamp > mark && PyList_Append(events, event) < 0);
        Py_XDECREF(event);
        if (failed)
            return -1;
        if (stamp > mark) {
            mark = stamp;
            add_bytes(digests, reading->columns[2].rows.at + 8 * row, 8);
        }
    }
    return source ? save_mark(reading->marks, source, mark) : 0;
}

static PyObject *unseen_events(PyObject *module, PyObject *arguments) {
    Reading reading = {0};
    Buffer digests = {0};
    PyObject *blank = NULL, *events = NULL, *result = NULL;
    if (PyArg_ParseTuple(arguments, "SO!O!O!OO", &reading.block, &PyDict_Type, &reading.marks, &PyDict_Type, &reading.flat,
                         &PyDict_Type, &reading.shared, &reading.read_other, &reading.blank_for) &&
        find_columns(&reading) == 0 && (blank = make_blank(&reading)) && (events = PyList_New(0)) &&
        add_unseen(&reading, blank, events, &digests) == 0)
        result = Py_BuildValue("ON", events, PyBytes_FromStringAndSize(digests.data, digests.size));
    for (size_t place = 0; place < reading.count; place++)
        found_free(reading.columns + place);
    buffer_free(&digests);
    Py_XDECREF(blank);
    Py_XDECREF(events);
    return result;
}
