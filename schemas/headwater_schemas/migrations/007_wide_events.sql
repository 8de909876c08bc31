-- An insert stays one file. A merge into a larger part gives each column its own, and then costs half as much.
ALTER TABLE events_stored MODIFY SETTING min_bytes_for_wide_part = 0, min_rows_for_wide_part = 200000;
