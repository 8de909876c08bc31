/* `headwater_pipeline.kafka.wire.native._native`. It moves values between JSON, blocks and objects, and judges nothing. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#if !PY_LITTLE_ENDIAN
#error "Blocks are little-endian, and are written here as they lie in memory."
#endif

/* One unit, so that calls between the parts are inlined. Each uses only those before it. */
#include "buffer.h"
#include "dictionary.h"
#include "block.h"
#include "slots.h"

#include "json.h"
#include "times.h"
#include "row.h"
#include "schema.h"
#include "keys.h"
#include "scanner.h"

#include "records.h"

#include "reading.h"
#include "events.h"

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "headwater_pipeline.kafka.wire.native._native",
    .m_size = -1,
    .m_methods = (PyMethodDef[]){
        {"unseen_events", unseen_events, METH_VARARGS, NULL},
        {NULL, NULL, 0, NULL},
    },
};

PyMODINIT_FUNC PyInit__native(void) {
    PyObject *module = PyModule_Create(&definition), *name = module ? PyModule_GetNameObject(module) : NULL;
    if (name == NULL || PyModule_AddType(module, &ScannerType) < 0 || PyModule_AddType(module, &RecordBlocksType) < 0)
        Py_CLEAR(module);
    else
        hash_seed = PyObject_Hash(name);
    Py_XDECREF(name);
    return module;
}
