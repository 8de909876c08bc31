/* An event's digest and owners, as `digest_of` and `partition_of` give them. Each returns -1 with an exception set. */

#define REMEMBERED_OWNERS 2048

typedef struct {
    /* xxhash's `xxh3_64_digest`. */
    PyObject *hash;
    size_t partitions;
    Dictionary known;
    uint32_t owners[REMEMBERED_OWNERS];
    Buffer joined;
} Keys;

static inline Span join(Keys *keys, const Span *parts, size_t count) {
    keys->joined.size = 0;
    for (size_t place = 0; place < count; place++) {
        char *at = extend(&keys->joined, parts[place].size + 1);
        memcpy(at, parts[place].at, parts[place].size);
        at[parts[place].size] = 0;
    }
    return (Span){keys->joined.data, keys->joined.size - 1};
}

/* The eight bytes of the hash, which has its highest first. */
static int digest_of(Keys *keys, Span text, uint64_t *word) {
    PyObject *bytes = PyBytes_FromStringAndSize(text.at, text.size);
    PyObject *digest = bytes ? PyObject_CallOneArg(keys->hash, bytes) : NULL;
    int is_digest = digest && PyBytes_Check(digest) && PyBytes_GET_SIZE(digest) == 8;
    if (is_digest)
        *word = word_at(PyBytes_AS_STRING(digest));
    else if (digest)
        PyErr_SetString(PyExc_TypeError, "a digest must be eight bytes");
    Py_XDECREF(bytes);
    Py_XDECREF(digest);
    return is_digest ? 0 : -1;
}

static inline int owner_of(Keys *keys, Span project, Span name) {
    Span key = join(keys, (Span[]){project, name}, 2);
    uint32_t hash = hash_of(key);
    int number = dictionary_find(&keys->known, key, hash);
    if (number < 0) {
        uint64_t digest;
        if (digest_of(keys, key, &digest) < 0)
            return -1;
        if (keys->known.count == REMEMBERED_OWNERS)
            dictionary_clear(&keys->known);
        number = dictionary_add(&keys->known, key, hash);
        keys->owners[number] = __builtin_bswap64(digest) % keys->partitions;
    }
    return keys->owners[number];
}
