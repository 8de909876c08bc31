/* The usual ways to write a time, with the results of `times.py`. Any other is left to Python. */

typedef struct {
    double smallest_epoch, latest;
} TimeLimits;

/* The number in those places, or -1. */
static inline int digits_at(const char *at, int size) {
    int number = 0;
    for (int place = 0; place < size; place++) {
        if (!is_digit(at[place]))
            return -1;
        number = 10 * number + (at[place] - '0');
    }
    return number;
}

/* Since 1970, or -1. */
static inline int64_t days_of(int year, int month, int day) {
    static const int before[] = {0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365};
    /* In these years, every fourth is a leap year. */
    if (year < 1970 || year > 2099 || month < 1 || month > 12)
        return -1;
    int is_leap = year % 4 == 0;
    if (day < 1 || day > before[month] - before[month - 1] + (is_leap && month == 2))
        return -1;
    return 365 * (year - 1970) + (year - 1969) / 4 + before[month - 1] + (is_leap && month > 2) + day - 1;
}

/* `HH:MM` in minutes, or -1. */
static inline int minutes_at(const char *at) {
    int hours = digits_at(at, 2), minutes = digits_at(at + 3, 2);
    return at[2] == ':' && hours >= 0 && hours < 24 && minutes >= 0 && minutes < 60 ? 60 * hours + minutes : -1;
}

/* RFC 3339 with at most six decimals. */
static inline int from_iso(Span text, double *seconds) {
    const char *at = text.at;
    if (text.size < 20 || at[4] != '-' || at[7] != '-' || at[10] != 'T' || at[16] != ':')
        return 0;
    int64_t days = days_of(digits_at(at, 4), digits_at(at + 5, 2), digits_at(at + 8, 2));
    int minutes = minutes_at(at + 11), second = digits_at(at + 17, 2), zone = 0;
    Json rest = {at + 19, at + text.size, NULL};
    uint64_t fraction = 0;
    size_t decimals = 0;
    if (days < 0 || minutes < 0 || second < 0 || second > 59)
        return 0;
    if (skip_word(&rest, ".") && ((decimals = read_digits(&rest, &fraction)) == 0 || decimals > 6))
        return 0;
    for (; decimals < 6; decimals++)
        fraction *= 10;
    if (rest.end - rest.at == 6 && (*rest.at == '+' || *rest.at == '-') && (zone = minutes_at(rest.at + 1)) >= 0)
        minutes += *rest.at == '+' ? -zone : zone;
    else if (rest.end - rest.at != 1 || *rest.at != 'Z')
        return 0;
    *seconds = (((days * 1440 + minutes) * 60 + second) * 1000000 + (int64_t)fraction) / 1e6;
    return *seconds >= 0;
}

static inline int from_epoch(double number, TimeLimits limits, double *seconds) {
    for (double per_second = 1; per_second <= 1e9; per_second *= 1e3) {
        if (limits.smallest_epoch * per_second <= number && number < limits.latest * per_second) {
            *seconds = rint(number / per_second * 1e6) / 1e6;
            return 1;
        }
    }
    return 0;
}
