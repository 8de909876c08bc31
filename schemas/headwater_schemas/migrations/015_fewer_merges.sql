-- Merge about ten parts at once, not five. An event is then rewritten less often, for a few more parts to read.
ALTER TABLE events_stored MODIFY SETTING merge_selector_base = 10;
