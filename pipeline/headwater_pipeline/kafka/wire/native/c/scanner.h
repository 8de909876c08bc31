/* Kafka records in, a block for each partition out. `_native.pyi` describes the methods. */

#define STAMP_BITS 20

typedef struct {
    PyObject_HEAD
    Schema schema;
    Row row;
    Keys keys;
    /* Those by agent, then those by run. */
    Block *blocks;
    size_t block_count;
    /* Each Span points into these. */
    PyObject *arguments, *keywords;
    PyObject *send;
    Span default_project, our_id_prefix, from_traces;
    Py_ssize_t record_bytes, max_event_bytes, max_values;
} Scanner;

/* What the events of one record share. */
typedef struct {
    Span source;
    uint32_t source_hash;
    long long partition, appended, stamp;
    uint64_t arrived;
} Origin;

static int put_row(Scanner *self, size_t place, const Origin *origin, uint64_t digest, FieldSet fields) {
    Block *block = self->blocks + place;
    size_t own = self->schema.field_count;
    put_name(block, own, origin->source, origin->source_hash);
    put_word(block, own + 1, origin->stamp);
    put_word(block, own + 2, digest);
    put_cells(block, &self->schema, &self->row, fields);
    block->rows++;
    if (!block_is_full(block, self->record_bytes))
        return 0;
    PyObject *result = PyObject_CallFunction(self->send, "nN", (Py_ssize_t)place, block_take(block));
    Py_XDECREF(result);
    return result ? 0 : -1;
}

static int route_row(Scanner *self, const Origin *origin) {
    const Schema *schema = &self->schema;
    Row *row = &self->row;
    Keys *keys = &self->keys;
    if (!(row->given & ONLY(schema->project)))
        give_name(row, schema->project, self->default_project);
    int has_run = (row->given & ONLY(schema->run_id)) != 0, owner;
    Span project = row->cells[schema->project].text, agent = row->cells[schema->agent].text;
    Span run = has_run ? row->cells[schema->run_id].text : span_of("None"), prefix = self->our_id_prefix;
    uint64_t digest = 0;
    if (row->given & ONLY(schema->event_id)) {
        Span id = row->cells[schema->event_id].text;
        int is_ours = id.size >= prefix.size && memcmp(id.at, prefix.at, prefix.size) == 0;
        if (!is_ours && digest_of(keys, join(keys, (Span[]){project, agent, run, id}, 4), &digest) < 0)
            return -1;
    }
    FieldSet for_agents = schema->for_agents[row->type];
    if (for_agents && ((owner = owner_of(keys, project, agent)) < 0 || put_row(self, owner, origin, digest, for_agents) < 0))
        return -1;
    if ((owner = owner_of(keys, project, has_run ? run : agent)) < 0)
        return -1;
    return put_row(self, keys->partitions + owner, origin, digest, ~(FieldSet)0);
}

static int read_settled(Scanner *self, PyObject *line) {
    Span text;
    if (span_of_bytes(line, &text) < 0)
        return -1;
    if (read_row(&self->schema, &self->row, text, 1))
        return 0;
    return PyErr_Format(PyExc_ValueError, "a decoded event cannot be read again: %.200R", line), -1;
}

/* 1 if it was an event, 0 if it was not, -1 with an exception set. */
static int take_line(Scanner *self, Span line, const Origin *origin, PyObject *settle) {
    Row *row = &self->row;
    PyObject *settled = NULL;
    char id[128];
    if (line.size > (size_t)self->max_event_bytes)
        return 0;
    if (!read_row(&self->schema, row, line, 0)) {
        settled = PyObject_CallFunction(settle, "y#", line.at, (Py_ssize_t)line.size);
        if (settled == NULL || settled == Py_None || read_settled(self, settled) < 0) {
            Py_XDECREF(settled);
            return PyErr_Occurred() ? -1 : 0;
        }
    }
    give_word(row, self->schema.arrived, origin->arrived);
    if (!(row->given & ONLY(self->schema.event_id))) {
        snprintf(id, sizeof id, "%.32s%lld-%lld-%lld", self->our_id_prefix.at, origin->appended, origin->partition,
                 origin->stamp);
        give_name(row, self->schema.event_id, span_of(id));
    }
    int failed = route_row(self, origin);
    Py_XDECREF(settled);
    return failed ? -1 : 1;
}

/* Whether it is JSON Lines, and not so many that the whole record is refused. */
static int is_lines(const Scanner *self, Span value) {
    Py_ssize_t lines = 1;
    for (size_t at = 0; value.size >= (size_t)self->max_values && at < value.size; at++)
        lines += value.at[at] == '\n';
    return value.size > 2 && value.at[0] == '{' && value.at[1] == '"' && lines <= self->max_values;
}

/* As `take_line`, for all the lines. It stops at the first that is no event, and the stamp then tells how far it got. */
static int take_lines(Scanner *self, Span value, Origin *origin, PyObject *settle) {
    if (!is_lines(self, value))
        return 0;
    for (const char *at = value.at, *end = at + value.size; at < end; origin->stamp++) {
        const char *stop = memchr(at, '\n', end - at);
        int taken = take_line(self, (Span){at, (stop ? stop : end) - at}, origin, settle);
        if (taken != 1)
            return taken;
        at = stop ? stop + 1 : end;
    }
    return 1;
}

enum { KEY, VALUE, OFFSET, TIMESTAMP, GETTERS };

/* As `take_lines`, and adds the events that it took to `count`. */
static int take_record(Scanner *self, PyObject *got[GETTERS], Origin *origin, double now, PyObject *settle, long long *count) {
    Span key = span_of(""), value;
    if (got[KEY] != Py_None && span_of_bytes(got[KEY], &key) < 0)
        return -1;
    if (spans_equal(key, self->from_traces) || !PyBytes_Check(got[VALUE]))
        return 0;
    PyObject *appended = PyTuple_GetItem(got[TIMESTAMP], 1);
    long long offset = PyLong_AsLongLong(got[OFFSET]);
    origin->appended = appended ? PyLong_AsLongLong(appended) : 0;
    if (PyErr_Occurred() || span_of_bytes(got[VALUE], &value) < 0)
        return -1;
    double arrived = origin->appended / 1000.0;
    origin->arrived = microseconds_of(0 < arrived && arrived < now + 60 ? arrived : now);
    long long first = origin->stamp = (uint64_t)offset << STAMP_BITS;
    int taken = take_lines(self, value, origin, settle);
    *count = origin->stamp - first;
    return taken;
}

static PyObject *scanner_take(Scanner *self, PyObject *arguments) {
    static const char *names[GETTERS] = {"key", "value", "offset", "timestamp"};
    PyObject *messages, *source, *settle, *getters[GETTERS] = {0};
    Py_ssize_t place;
    Origin origin = {0};
    double now;
    long long accepted = 0, count = 0;
    int taken = 1;
    if (!PyArg_ParseTuple(arguments, "O!nULdO", &PyList_Type, &messages, &place, &source, &origin.partition, &now, &settle) ||
        span_of_str(source, &origin.source) < 0)
        return NULL;
    if (place < 0 || !is_time(now))
        return PyErr_Format(PyExc_ValueError, "the start or the time is out of range");
    origin.source_hash = hash_of(origin.source);
    for (; place < PyList_GET_SIZE(messages); place++) {
        PyObject *message = PyList_GET_ITEM(messages, place), *got[GETTERS] = {0};
        for (int each = 0; each < GETTERS && taken == 1; each++) {
            if (getters[each] == NULL)
                getters[each] = PyObject_GetAttrString((PyObject *)Py_TYPE(message), names[each]);
            if (getters[each] == NULL || (got[each] = PyObject_CallOneArg(getters[each], message)) == NULL)
                taken = -1;
        }
        count = 0;
        if (taken == 1)
            taken = take_record(self, got, &origin, now, settle, &count);
        for (int each = 0; each < GETTERS; each++)
            Py_XDECREF(got[each]);
        if (taken != 1)
            break;
        accepted += count;
    }
    for (int each = 0; each < GETTERS; each++)
        Py_XDECREF(getters[each]);
    return taken < 0 ? NULL : Py_BuildValue("nLL", place, accepted, taken ? 0 : count);
}

static PyObject *scanner_add(Scanner *self, PyObject *arguments) {
    PyObject *source, *line;
    Origin origin = {0};
    if (!PyArg_ParseTuple(arguments, "ULO", &source, &origin.stamp, &line) || span_of_str(source, &origin.source) < 0)
        return NULL;
    origin.source_hash = hash_of(origin.source);
    return read_settled(self, line) < 0 || route_row(self, &origin) < 0 ? NULL : Py_NewRef(Py_None);
}

static PyObject *scanner_block(Scanner *self, PyObject *number) {
    size_t place = PyLong_AsSize_t(number);
    if (place >= self->block_count)
        return PyErr_Occurred() ? NULL : PyErr_Format(PyExc_IndexError, "there is no block %zu", place);
    return self->blocks[place].rows ? block_take(self->blocks + place) : PyBytes_FromString("");
}

/* After the fields come the source, the stamp and the digest, and then `empty_names` for the lists. */
static int make_blocks(Scanner *self, PyObject *empty_names) {
    Schema *schema = &self->schema;
    Column columns[MAX_COLUMNS + 3];
    size_t count = schema->field_count, lists = 0;
    columns[count++] = (Column){.kind = NAMES, .name = span_of("_source")};
    columns[count++] = (Column){.kind = COUNTS, .name = span_of("_stamp")};
    columns[count++] = (Column){.kind = HASHES, .name = span_of("_digest")};
    for (size_t place = 0; place < schema->field_count; place++) {
        columns[place] = (Column){.kind = schema->fields[place].kind, .name = dictionary_text(&schema->names, place)};
        if (count >= MAX_COLUMNS)
            return PyErr_Format(PyExc_ValueError, "a block has over %d columns", MAX_COLUMNS), -1;
        if (columns[place].kind == TEXT_LISTS) {
            PyObject *name = PyTuple_GetItem(empty_names, lists++);
            columns[count] = (Column){.kind = COUNTS};
            if (name == NULL || span_of_str(name, &columns[count].name) < 0)
                return -1;
            schema->fields[place].empty_column = count++;
        }
    }
    self->blocks = or_exit(calloc(2 * self->keys.partitions, sizeof(Block)));
    for (; self->block_count < 2 * self->keys.partitions; self->block_count++) {
        block_init(self->blocks + self->block_count, count);
        memcpy(self->blocks[self->block_count].columns, columns, count * sizeof(Column));
    }
    return 0;
}

static PyObject *scanner_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"fields", "types", "empty_names", "partitions", "send", "hash", "default_project",
                            "our_id_prefix", "from_traces", "record_bytes", "max_event_bytes", "max_values",
                            "smallest_epoch", "latest", NULL};
    Scanner *self = (Scanner *)type->tp_alloc(type, 0);
    PyObject *fields, *types, *empty_names;
    int partitions;
    if (self == NULL)
        return NULL;
    self->arguments = Py_NewRef(arguments);
    self->keywords = keywords ? PyDict_Copy(keywords) : NULL;
    if (!PyErr_Occurred() &&
        PyArg_ParseTupleAndKeywords(arguments, keywords, "O!O!O!iOOssynnndd", names, &PyTuple_Type, &fields, &PyTuple_Type,
                                    &types, &PyTuple_Type, &empty_names, &partitions, &self->send, &self->keys.hash,
                                    &self->default_project.at, &self->our_id_prefix.at, &self->from_traces.at,
                                    &self->record_bytes, &self->max_event_bytes, &self->max_values,
                                    &self->schema.times.smallest_epoch, &self->schema.times.latest)) {
        self->default_project = span_of(self->default_project.at);
        self->our_id_prefix = span_of(self->our_id_prefix.at);
        self->from_traces = span_of(self->from_traces.at);
        self->keys.partitions = partitions;
        if (partitions < 1)
            PyErr_SetString(PyExc_ValueError, "there must be a partition");
        else if (read_schema(&self->schema, fields, types) == 0 && make_blocks(self, empty_names) == 0)
            return (PyObject *)self;
    }
    Py_DECREF(self);
    return NULL;
}

static void scanner_free(Scanner *self) {
    for (size_t place = 0; place < self->block_count; place++)
        block_free(self->blocks + place);
    free(self->blocks);
    schema_free(&self->schema);
    dictionary_free(&self->keys.known);
    buffer_free(&self->keys.joined);
    buffer_free(&self->row.spare);
    buffer_free(&self->row.spare_items);
    Py_XDECREF(self->arguments);
    Py_XDECREF(self->keywords);
    Py_TYPE(self)->tp_free(self);
}

static PyTypeObject ScannerType = {
    PyVarObject_HEAD_INIT(NULL, 0)
    .tp_name = "headwater_pipeline.kafka.wire.native._native.Scanner",
    .tp_basicsize = sizeof(Scanner),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = scanner_new,
    .tp_dealloc = (destructor)scanner_free,
    .tp_methods = (PyMethodDef[]){
        {"take", (PyCFunction)scanner_take, METH_VARARGS, NULL},
        {"add", (PyCFunction)scanner_add, METH_VARARGS, NULL},
        {"block", (PyCFunction)scanner_block, METH_O, NULL},
        {NULL, NULL, 0, NULL},
    },
};
