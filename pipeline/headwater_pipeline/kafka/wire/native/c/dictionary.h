/* Texts numbered from 0 in the order that they were added. */

typedef struct {
    uint32_t hash, start, size;
} Entry;

typedef struct {
    /* Each text behind its size, as a block holds them. */
    Buffer texts;
    Buffer entries;
    /* An entry's number plus one, or 0. At most a quarter are in use. */
    uint16_t *slots;
    size_t count, slot_count;
} Dictionary;

/* Differs between processes, so that a producer cannot choose names that collide. */
static uint64_t hash_seed;

static inline uint64_t mixed(uint64_t hash, uint64_t word) {
    hash = (hash ^ word) * 0x9E3779B97F4A7C15u;
    return hash ^ hash >> 29;
}

static inline uint32_t hash_of(Span text) {
    uint64_t hash = hash_seed + text.size, last = 0;
    if (text.size >= 8) {
        for (size_t at = 0; at + 8 < text.size; at += 8)
            hash = mixed(hash, word_at(text.at + at));
        last = word_at(text.at + text.size - 8);
    } else if (text.size >= 4) {
        last = (uint64_t)half_at(text.at) << 32 | half_at(text.at + text.size - 4);
    } else {
        for (size_t at = 0; at < text.size; at++)
            last = last << 8 | (uint8_t)text.at[at];
    }
    return mixed(hash, last) * 0x9E3779B97F4A7C15u >> 32;
}

static inline Span dictionary_text(const Dictionary *dictionary, size_t number) {
    const Entry *entry = (const Entry *)dictionary->entries.data + number;
    return (Span){dictionary->texts.data + entry->start, entry->size};
}

/* The text's number, or -1. */
static inline int dictionary_find(const Dictionary *dictionary, Span text, uint32_t hash) {
    if (dictionary->count == 0)
        return -1;
    const Entry *entries = (const Entry *)dictionary->entries.data;
    size_t last = dictionary->slot_count - 1;
    for (size_t slot = hash & last; dictionary->slots[slot]; slot = (slot + 1) & last) {
        int number = dictionary->slots[slot] - 1;
        if (entries[number].hash == hash && spans_equal(dictionary_text(dictionary, number), text))
            return number;
    }
    return -1;
}

static void dictionary_place(Dictionary *dictionary, size_t number) {
    size_t last = dictionary->slot_count - 1, slot = ((Entry *)dictionary->entries.data)[number].hash & last;
    while (dictionary->slots[slot])
        slot = (slot + 1) & last;
    dictionary->slots[slot] = number + 1;
}

/* For a text that is not there yet. The caller keeps the count under 65,535. */
static int dictionary_add(Dictionary *dictionary, Span text, uint32_t hash) {
    if (4 * dictionary->count >= dictionary->slot_count) {
        dictionary->slot_count = dictionary->slot_count ? 4 * dictionary->slot_count : 64;
        free(dictionary->slots);
        dictionary->slots = or_exit(calloc(dictionary->slot_count, sizeof(uint16_t)));
        for (size_t number = 0; number < dictionary->count; number++)
            dictionary_place(dictionary, number);
    }
    add_text(&dictionary->texts, text);
    Entry entry = {hash, dictionary->texts.size - text.size, text.size};
    add_bytes(&dictionary->entries, &entry, sizeof entry);
    dictionary_place(dictionary, dictionary->count);
    return dictionary->count++;
}

static void dictionary_clear(Dictionary *dictionary) {
    buffer_clear(&dictionary->texts);
    buffer_clear(&dictionary->entries);
    if (dictionary->count)
        memset(dictionary->slots, 0, dictionary->slot_count * sizeof(uint16_t));
    dictionary->count = 0;
}

static void dictionary_free(Dictionary *dictionary) {
    buffer_free(&dictionary->texts);
    buffer_free(&dictionary->entries);
    free(dictionary->slots);
    *dictionary = (Dictionary){0};
}
