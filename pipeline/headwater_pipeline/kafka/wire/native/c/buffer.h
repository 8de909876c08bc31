/* Bytes that grow, and views of bytes that are owned elsewhere. */

typedef struct {
    const char *at;
    size_t size;
} Span;

typedef struct {
    char *data;
    size_t size, room;
} Buffer;

/* A larger buffer is freed between blocks, so that one burst does not keep its memory. */
#define KEPT_ROOM (128 * 1024)

static inline Span span_of(const char *text) { return (Span){text, strlen(text)}; }

static inline uint64_t word_at(const char *at) {
    uint64_t word;
    memcpy(&word, at, 8);
    return word;
}

static inline uint32_t half_at(const char *at) {
    uint32_t half;
    memcpy(&half, at, 4);
    return half;
}

/* Most texts are short, and two loads that overlap cost less than a call. */
static inline int spans_equal(Span one, Span other) {
    size_t size = one.size;
    if (size != other.size)
        return 0;
    if (size >= 8 && size <= 16)
        return word_at(one.at) == word_at(other.at) && word_at(one.at + size - 8) == word_at(other.at + size - 8);
    if (size >= 4 && size < 8)
        return half_at(one.at) == half_at(other.at) && half_at(one.at + size - 4) == half_at(other.at + size - 4);
    return memcmp(one.at, other.at, size) == 0;
}

/* A half-written row cannot be taken back. The next worker reads its record again. */
static void *or_exit(void *memory) {
    if (memory == NULL)
        Py_FatalError("Headwater is out of memory");
    return memory;
}

static void buffer_grow(Buffer *buffer, size_t more) {
    buffer->room = 2 * (buffer->size + more) + 256;
    buffer->data = or_exit(realloc(buffer->data, buffer->room));
}

/* Where the caller must write the next `size` bytes. */
static inline char *extend(Buffer *buffer, size_t size) {
    if (buffer->room - buffer->size <= size)
        buffer_grow(buffer, size);
    buffer->size += size;
    return buffer->data + buffer->size - size;
}

static inline void add_bytes(Buffer *buffer, const void *bytes, size_t size) {
    if (size)
        memcpy(extend(buffer, size), bytes, size);
}

static inline void add_byte(Buffer *buffer, uint8_t byte) { *extend(buffer, 1) = (char)byte; }

static inline void add_word(Buffer *buffer, uint64_t word) { memcpy(extend(buffer, 8), &word, 8); }

static inline void add_repeated(Buffer *buffer, int byte, size_t count) { memset(extend(buffer, count), byte, count); }

static inline void add_size(Buffer *buffer, size_t size) {
    for (; size > 127; size >>= 7)
        add_byte(buffer, (size & 127) | 128);
    add_byte(buffer, size);
}

/* Returns the bytes that it takes. */
static inline size_t add_text(Buffer *buffer, Span text) {
    size_t before = buffer->size;
    add_size(buffer, text.size);
    add_bytes(buffer, text.at, text.size);
    return buffer->size - before;
}

static void buffer_free(Buffer *buffer) {
    free(buffer->data);
    *buffer = (Buffer){0};
}

static void buffer_clear(Buffer *buffer) {
    if (buffer->room > KEPT_ROOM)
        buffer_free(buffer);
    buffer->size = 0;
}

/* The text lives as long as the object. Returns -1 with an exception set. */
static inline int span_of_str(PyObject *text, Span *span) {
    Py_ssize_t size = 0;
    if (PyUnicode_CheckExact(text) && PyUnicode_IS_COMPACT_ASCII(text)) {
        *span = (Span){PyUnicode_DATA(text), PyUnicode_GET_LENGTH(text)};
        return 0;
    }
    span->at = PyUnicode_AsUTF8AndSize(text, &size);
    span->size = size;
    return span->at ? 0 : -1;
}

static inline int span_of_bytes(PyObject *bytes, Span *span) {
    if (!PyBytes_Check(bytes)) {
        PyErr_Format(PyExc_TypeError, "expected bytes, not %s", Py_TYPE(bytes)->tp_name);
        return -1;
    }
    *span = (Span){PyBytes_AS_STRING(bytes), PyBytes_GET_SIZE(bytes)};
    return 0;
}
