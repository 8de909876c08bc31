/* A Struct keeps its fields in slots, which can be reached without a look-up by name. */

#define SLOT(object, offset) (*(PyObject **)((char *)(object) + (offset)))

/* Returns -1 with an exception set. */
static Py_ssize_t slot_offset(PyTypeObject *type, PyObject *name) {
    PyObject *found = PyObject_GetAttr((PyObject *)type, name);
    Py_ssize_t offset = -1;
    if (found && Py_IS_TYPE(found, &PyMemberDescr_Type) && PyType_IsSubtype(type, PyDescr_TYPE(found)) &&
        ((PyMemberDescrObject *)found)->d_member->type == T_OBJECT_EX)
        offset = ((PyMemberDescrObject *)found)->d_member->offset;
    else if (found)
        PyErr_Format(PyExc_TypeError, "%s has no slot for %R", type->tp_name, name);
    Py_XDECREF(found);
    return offset;
}
