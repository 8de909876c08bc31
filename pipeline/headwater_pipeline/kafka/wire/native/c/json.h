/* Read JSON values. Each function returns 0 for what is wrong or merely unusual, which is then left to Python. */

typedef struct {
    const char *at, *end;
    /* Where text with escapes is written out. It has room for the whole input, so it never moves. */
    char *spare;
} Json;

static inline int is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/* The next byte after any spaces, or 0. */
static inline char peek(Json *json) {
    while (json->at < json->end && (*json->at == ' ' || *json->at == '\t'))
        json->at++;
    return json->at < json->end ? *json->at : 0;
}

static inline int skip(Json *json, char wanted) {
    if (peek(json) != wanted)
        return 0;
    json->at++;
    return 1;
}

static inline int skip_word(Json *json, const char *word) {
    size_t size = strlen(word);
    if ((size_t)(json->end - json->at) < size || memcmp(json->at, word, size) != 0)
        return 0;
    json->at += size;
    return 1;
}

/* The length of the UTF-8 sequence there, or 0 if it is overlong, a surrogate, too high or cut short. */
static size_t character_size(const uint8_t *at, size_t left) {
    size_t size = at[0] < 0xC2 ? 0 : at[0] < 0xE0 ? 2 : at[0] < 0xF0 ? 3 : at[0] < 0xF5 ? 4 : 0;
    if (size == 0 || size > left)
        return 0;
    uint8_t least = at[0] == 0xE0 ? 0xA0 : at[0] == 0xF0 ? 0x90 : 0x80;
    uint8_t most = at[0] == 0xED ? 0x9F : at[0] == 0xF4 ? 0x8F : 0xBF;
    for (size_t place = 1; place < size; place++, least = 0x80, most = 0xBF)
        if (at[place] < least || at[place] > most)
            return 0;
    return size;
}

/* Four hexadecimal digits, or -1. */
static long read_code_unit(Json *json) {
    long unit = 0;
    if (json->end - json->at < 4)
        return -1;
    for (int place = 0; place < 4; place++) {
        char letter = *json->at++, lower = letter | 0x20;
        if (!is_digit(letter) && (lower < 'a' || lower > 'f'))
            return -1;
        unit = 16 * unit + (is_digit(letter) ? letter - '0' : lower - 'a' + 10);
    }
    return unit;
}

static int read_escaped_character(Json *json) {
    long code = read_code_unit(json);
    if (code >= 0xD800 && code < 0xDC00) {
        long low = skip_word(json, "\\u") ? read_code_unit(json) : -1;
        if (low < 0xDC00 || low > 0xDFFF)
            return 0;
        code = 0x10000 + ((code - 0xD800) << 10) + (low - 0xDC00);
    } else if (code < 0 || (code >= 0xDC00 && code <= 0xDFFF)) {
        return 0;
    }
    static const uint8_t first_bits[] = {0, 0xC0, 0xE0, 0xF0};
    int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    *json->spare++ = (char)(first_bits[more] | code >> 6 * more);
    while (more--)
        *json->spare++ = (char)(0x80 | (code >> 6 * more & 0x3F));
    return 1;
}

static int read_escape(Json *json) {
    static const char written[] = "\"\\/bfnrt", meant[] = "\"\\/\b\f\n\r\t";
    if (skip_word(json, "\\u"))
        return read_escaped_character(json);
    const char *found = json->end - json->at < 2 ? NULL : memchr(written, json->at[1], sizeof written - 1);
    if (found == NULL)
        return 0;
    *json->spare++ = meant[found - written];
    json->at += 2;
    return 1;
}

/* The first quote, backslash, control character or byte beyond ASCII, eight bytes at a time. */
static inline const char *end_of_plain(const char *at, const char *end) {
    const uint64_t ones = 0x0101010101010101u;
    for (; end - at >= 8; at += 8) {
        uint64_t word = word_at(at);
        uint64_t stops = word | (word - 0x20 * ones) | ((word ^ '"' * ones) - ones) | ((word ^ '\\' * ones) - ones);
        if ((stops &= 0x80 * ones))
            return at + __builtin_ctzll(stops) / 8;
    }
    while (at < end && *at != '"' && *at != '\\' && (signed char)*at >= 0x20)
        at++;
    return at;
}

static int read_rich_text(Json *json, Span *text) {
    text->at = json->spare;
    while (json->at < json->end && *json->at != '"') {
        size_t size = end_of_plain(json->at, json->end) - json->at;
        if (size || (size = character_size((const uint8_t *)json->at, json->end - json->at))) {
            memcpy(json->spare, json->at, size);
            json->spare += size;
            json->at += size;
        } else if (*json->at != '\\' || !read_escape(json)) {
            return 0;
        }
    }
    text->size = json->spare - text->at;
    return skip(json, '"');
}

static inline int read_text(Json *json, Span *text) {
    if (!skip(json, '"'))
        return 0;
    const char *stop = end_of_plain(json->at, json->end);
    if (stop == json->end || *stop != '"')
        return read_rich_text(json, text);
    *text = (Span){json->at, stop - json->at};
    json->at = stop + 1;
    return 1;
}

/* Returns how many there were. Past 19 in all, `digits` has wrapped round. */
static inline size_t read_digits(Json *json, uint64_t *digits) {
    const char *start = json->at, *at = start;
    uint64_t value = *digits;
    for (; at < json->end && is_digit(*at); at++)
        value = 10 * value + (*at - '0');
    *digits = value;
    json->at = at;
    return at - start;
}

static inline int read_count(Json *json, uint64_t *count) {
    char first = peek(json);
    *count = 0;
    size_t size = read_digits(json, count);
    return size == 1 || (size > 1 && size <= 18 && first != '0');
}

static int read_long_number(const char *start, size_t size, double *number) {
    char text[64];
    if (size >= sizeof text)
        return 0;
    memcpy(text, start, size);
    text[size] = 0;
    *number = PyOS_string_to_double(text, NULL, NULL);
    if (*number == -1.0 && PyErr_Occurred()) {
        PyErr_Clear();
        return 0;
    }
    return isfinite(*number);
}

static inline int read_number(Json *json, double *number) {
    static const double tens[] = {1,    1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8,  1e9,
                                  1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
    int is_negative = peek(json) == '-';
    const char *start = json->at;
    uint64_t digits = 0, exponent = 0;
    json->at += is_negative;
    size_t whole = read_digits(json, &digits), decimals = 0;
    if (whole == 0 || (whole > 1 && start[is_negative] == '0'))
        return 0;
    if (skip_word(json, ".") && (decimals = read_digits(json, &digits)) == 0)
        return 0;
    if (skip_word(json, "e") || skip_word(json, "E")) {
        if (!skip_word(json, "-"))
            skip_word(json, "+");
        return read_digits(json, &exponent) && read_long_number(start, json->at - start, number);
    }
    if (whole + decimals > 19 || digits > 1ull << 53)
        return read_long_number(start, json->at - start, number);
    /* Both are exact, so the quotient is the nearest float. The integer -0 has no sign. */
    *number = digits / tens[decimals];
    if (is_negative && (digits || decimals))
        *number = -*number;
    return 1;
}

/* Any array or object, without a check of what is inside. */
static int read_nested(Json *json, Span *raw) {
    size_t depth = 0;
    Span text;
    char letter = peek(json);
    if (letter != '[' && letter != '{')
        return 0;
    raw->at = json->at;
    do {
        if ((letter = peek(json)) == 0 || (letter == '"' && !read_text(json, &text)))
            return 0;
        json->at += letter != '"';
        depth += (letter == '[' || letter == '{') - (letter == ']' || letter == '}');
    } while (depth);
    raw->size = json->at - raw->at;
    return 1;
}
