/* Included in the C that mypyc writes.
 *
 * Events and detectors' state are msgspec Structs. mypyc looks their attributes up by name on every use, which is
 * slower than the interpreter. Here each use remembers the slot that it found, as the interpreter does.
 * Every shortcut falls back to the call that it stands for.
 */
#include <structmember.h>

#if !defined(Py_GIL_DISABLED) && defined(__GNUC__)

typedef struct {
    /* A type gets a new version whenever it or a base changes, and no two types share one. 0 is none. */
    unsigned int version;
    /* Owned, so that no other name can come to have its address. */
    PyObject *name;
    /* 0 for a name that the class itself sets to None, as a narrow event's does. */
    Py_ssize_t offset;
} HwSlot;

static void hw_find_slot(HwSlot *slot, PyTypeObject *type, PyObject *name, int is_plain) {
    if (!is_plain || !PyUnicode_CheckExact(name))
        return;
    PyObject *found = _PyType_Lookup(type, name);
    Py_ssize_t offset = 0;
    if (found == NULL || type->tp_version_tag == 0)
        return;
    if (Py_IS_TYPE(found, &PyMemberDescr_Type)) {
        PyMemberDef *member = ((PyMemberDescrObject *)found)->d_member;
        if (member->type != T_OBJECT_EX || member->flags != 0 || !PyType_IsSubtype(type, PyDescr_TYPE(found)))
            return;
        offset = member->offset;
    } else if (found != Py_None || type->tp_dictoffset != 0 || PyType_HasFeature(type, Py_TPFLAGS_MANAGED_DICT)) {
        return;
    }
    Py_XSETREF(slot->name, Py_NewRef(name));
    slot->version = type->tp_version_tag;
    slot->offset = offset;
}

static inline int hw_knows(HwSlot *slot, PyObject *object, PyObject *name) {
    return slot->name == name && slot->version == Py_TYPE(object)->tp_version_tag;
}

static CPy_NOINLINE PyObject *hw_get_slowly(HwSlot *slot, PyObject *object, PyObject *name) {
    PyTypeObject *type = Py_TYPE(object);
    hw_find_slot(slot, type, name, type->tp_getattro == PyObject_GenericGetAttr);
    return PyObject_GetAttr(object, name);
}

static CPy_NOINLINE PyObject *hw_get(HwSlot *slot, PyObject *object, PyObject *name) {
    if (likely(hw_knows(slot, object, name))) {
        PyObject *value = slot->offset ? *(PyObject **)((char *)object + slot->offset) : Py_None;
        if (likely(value != NULL))
            return Py_NewRef(value);
    }
    return hw_get_slowly(slot, object, name);
}

/* A Struct's `__setattr__` is the usual one, but may also have the collector track it. A frozen one has another. */
static int hw_sets_plainly(PyTypeObject *type) {
    static setattrofunc of_structs;
    if (of_structs == NULL) {
        PyObject *module = PyImport_ImportModule("msgspec");
        PyObject *base = module ? PyObject_GetAttrString(module, "Struct") : NULL;
        if (base != NULL && PyType_Check(base))
            of_structs = ((PyTypeObject *)base)->tp_setattro;
        PyErr_Clear();
        Py_XDECREF(base);
        Py_XDECREF(module);
    }
    return type->tp_setattro == PyObject_GenericSetAttr || type->tp_setattro == of_structs;
}

static CPy_NOINLINE int hw_set_slowly(HwSlot *slot, PyObject *object, PyObject *name, PyObject *value) {
    PyTypeObject *type = Py_TYPE(object);
    hw_find_slot(slot, type, name, hw_sets_plainly(type));
    return PyObject_SetAttr(object, name, value);
}

static CPy_NOINLINE int hw_set(HwSlot *slot, PyObject *object, PyObject *name, PyObject *value) {
    if (unlikely(!hw_knows(slot, object, name) || slot->offset == 0 || value == NULL))
        return hw_set_slowly(slot, object, name, value);
    if (unlikely(PyType_IS_GC(Py_TYPE(value)) && PyType_IS_GC(Py_TYPE(object))))
        return PyObject_SetAttr(object, name, value);
    PyObject **place = (PyObject **)((char *)object + slot->offset);
    Py_XSETREF(*place, Py_NewRef(value));
    return 0;
}

static inline double hw_as_double(PyObject *number) {
    return likely(PyFloat_CheckExact(number)) ? PyFloat_AS_DOUBLE(number) : PyFloat_AsDouble(number);
}

static inline int hw_is_true(PyObject *object) {
    return object == Py_None || object == Py_False ? 0 : object == Py_True ? 1 : PyObject_IsTrue(object);
}

static inline Py_ssize_t hw_dict_size(PyObject *dict) {
    return likely(PyDict_CheckExact(dict)) ? PyDict_GET_SIZE(dict) : PyDict_Size(dict);
}

static inline PyObject *hw_list_item(PyObject *list, CPyTagged index) {
    if (likely(CPyTagged_CheckShort(index) && index >> 1 < (size_t)PyList_GET_SIZE(list)))
        return Py_NewRef(PyList_GET_ITEM(list, index >> 1));
    return CPyList_GetItem(list, index);
}

#undef CPyObject_GetAttr
#define CPyObject_GetAttr(object, name) ({ static HwSlot slot; hw_get(&slot, object, name); })
#define PyObject_SetAttr(object, name, value) ({ static HwSlot slot; hw_set(&slot, object, name, value); })
#define CPyList_GetItem hw_list_item
#define PyFloat_AsDouble hw_as_double
#define PyObject_IsTrue hw_is_true
#define PyDict_Size hw_dict_size

#endif
