# The log's test stands in for journald, so that it never writes to the host's journal.
$(BUILD)/tests/report/log_test: test_ldflags := -Wl,--wrap=sd_journal_sendv,--wrap=access
