/* Read the descriptions of fields and types that `scanner.py` gives. Each function returns -1 with an exception set. */

static int field_named(const Schema *schema, Span name, size_t *place) {
    int found = dictionary_find(&schema->names, name, hash_of(name));
    if (found < 0) {
        PyErr_Format(PyExc_ValueError, "an event has no field called %s", name.at);
        return -1;
    }
    *place = found;
    return 0;
}

static int read_field_set(const Schema *schema, PyObject *names, FieldSet *fields) {
    Span name;
    size_t place;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(names); at++) {
        if (span_of_str(PyTuple_GET_ITEM(names, at), &name) < 0 || field_named(schema, name, &place) < 0)
            return -1;
        *fields |= ONLY(place);
    }
    return 0;
}

static void set_key(Field *field, const char *name) {
    char key[17] = {0};
    size_t size = snprintf(key, sizeof key, "\"%s\":", name);
    field->key_size = size < sizeof key ? size : 0;
    memcpy(field->key, key, sizeof field->key);
    memset(field->key_mask, 0xFF, field->key_size);
}

static int read_field(Schema *schema, PyObject *described) {
    Field *field = schema->fields + schema->field_count++;
    const char *name, *kind_name;
    PyObject *choices;
    Span choice;
    int kind;
    if (!PyArg_ParseTuple(described, "ssddO!pp", &name, &kind_name, &field->least, &field->most, &PyTuple_Type, &choices,
                          &field->is_truth, &field->is_settled) ||
        (kind = kind_named(kind_name)) < 0)
        return -1;
    field->kind = kind;
    set_key(field, name);
    dictionary_add(&schema->names, span_of(name), hash_of(span_of(name)));
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(choices); at++) {
        if (at == MAX_TYPES)
            return PyErr_Format(PyExc_ValueError, "%s has over %d choices", name, MAX_TYPES), -1;
        if (span_of_str(PyTuple_GET_ITEM(choices, at), &choice) < 0)
            return -1;
        dictionary_add(&field->choices, choice, hash_of(choice));
    }
    return 0;
}

/* `types` is in the order of the choices of `type`. */
static int read_schema(Schema *schema, PyObject *fields, PyObject *types) {
    const char *names[] = {"ts", "arrived", "project", "agent", "type", "event_id", "run_id"};
    size_t *places[] = {&schema->ts,   &schema->arrived,  &schema->project, &schema->agent,
                        &schema->type, &schema->event_id, &schema->run_id};
    if (PyTuple_GET_SIZE(fields) > MAX_COLUMNS)
        return PyErr_Format(PyExc_ValueError, "an event has over %d fields", MAX_COLUMNS), -1;
    for (Py_ssize_t at = 0; at < PyTuple_GET_SIZE(fields); at++)
        if (read_field(schema, PyTuple_GET_ITEM(fields, at)) < 0)
            return -1;
    for (size_t at = 0; at < Py_ARRAY_LENGTH(names); at++)
        if (field_named(schema, span_of(names[at]), places[at]) < 0)
            return -1;
    size_t type_count = schema->fields[schema->type].choices.count;
    if (type_count == 0 || (size_t)PyTuple_GET_SIZE(types) != type_count)
        return PyErr_Format(PyExc_ValueError, "each type of event needs a description"), -1;
    for (size_t at = 0; at < type_count; at++) {
        PyObject *needs, *for_agents;
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(types, at), "O!O!", &PyTuple_Type, &needs, &PyTuple_Type, &for_agents) ||
            read_field_set(schema, needs, schema->needs + at) < 0 ||
            read_field_set(schema, for_agents, schema->for_agents + at) < 0)
            return -1;
    }
    return 0;
}

static void schema_free(Schema *schema) {
    dictionary_free(&schema->names);
    for (size_t place = 0; place < schema->field_count; place++)
        dictionary_free(&schema->fields[place].choices);
}
