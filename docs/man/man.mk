# The manual pages are made from docs/*.md and lib/tpool.h; docs/man/pages says which from which.

man_pages := $(addprefix $(BUILD)/man/,$(shell sed -n 's/^\([^#:]*\):.*/\1/p' docs/man/pages))
man_sources = $(patsubst docs/%.h.md,$(BUILD)/man/%.h.md,\
	$(addprefix docs/,$(shell awk -F: '$$1 == "$(1)" { print $$2 }' docs/man/pages)))

all: $(man_pages)

$(BUILD)/man/%.h.md: lib/%.h docs/man/header.awk
	@mkdir -p $(@D)
	$(Q)awk -f docs/man/header.awk $< >$@

# HY 0: a key or a path is never hyphenated.
$(man_pages): $(BUILD)/man/%: docs/man/markdown.awk docs/man/pages $$(call man_sources,$$*) \
		$(call value_of,VERSION) | $(BUILD)/obj/has-build
	@mkdir -p $(@D)
	$(Q)awk -v page=$* -v version=$(VERSION) -f $(filter-out %VERSION,$^) >$@.scd
	$(Q){ echo ".nr HY 0" && scdoc <$@.scd; } >$@
