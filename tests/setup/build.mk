# Installing, and the archives for machines where nothing can be installed.
PREFIX ?= /usr/local
SHARED_DIR = $(PREFIX)/share/dnntrain
# Relative paths in a config start at the working directory, so installed examples get whole ones.
EXAMPLE_DATA = $(SHARED_DIR)/data

MAN_PAGES := $(patsubst man/%.md,$(BUILD)/man/%,$(wildcard man/*.[1-9].md))
COMPLETION := conf/completion.bash
EXAMPLES := $(filter-out $(COMPLETION),$(wildcard conf/* data/*))
INSTALLED_COMPLETION = $(PREFIX)/share/bash-completion/completions/dnntrain
installed_page = $(PREFIX)/share/man/man$(subst .,,$(suffix $1))/$(notdir $1)

DIST_NAME = dnntrain-$(VERSION)-linux-$(shell uname -m)

.PHONY: man install uninstall dist dist-archive gpu-kit gpu-kit-archive
man: $(MAN_PAGES)

# sed gives the spare width of a table to its last column.
$(BUILD)/man/%: man/%.md
	@$(REQUIRE) man
	@mkdir -p $(@D)
	lowdown -s -Tman --out-no-smarty --parse-no-super -M title=$(basename $*) \
		-M section=$(subst .,,$(suffix $*)) -M source='dnntrain $(VERSION)' \
		-M volume='dnntrain manual' -o $@ $<
	@sed -i -E 's/^(tab\(.\)) expand/\1/; s/^(([lrc] )+[lrc])\.$$/\1x./; s/^\.TS$$/.na\n.nh\n&/' $@

install: $(BUILD)/dnntrain $(MAN_PAGES)
	install -D -m 755 $< '$(DESTDIR)$(PREFIX)/bin/dnntrain'
	install -D -m 644 $(COMPLETION) '$(DESTDIR)$(INSTALLED_COMPLETION)'
	@$(foreach page,$(MAN_PAGES),install -D -m 644 $(page) '$(DESTDIR)$(call installed_page,$(page))' &&) :
	@$(foreach file,$(EXAMPLES),install -D -m 644 $(file) '$(DESTDIR)$(SHARED_DIR)/$(file)' &&) :
	@sed -i $(foreach name,$(notdir $(wildcard data/*)),-e 's|= *data/$(name)|= $(subst &,\&,$(EXAMPLE_DATA))/$(name)|') \
		'$(DESTDIR)$(SHARED_DIR)'/conf/*.ini

uninstall:
	rm -f '$(DESTDIR)$(PREFIX)/bin/dnntrain' '$(DESTDIR)$(INSTALLED_COMPLETION)'
	@rm -f $(foreach page,$(MAN_PAGES),'$(DESTDIR)$(call installed_page,$(page))')
	@rm -f $(foreach file,$(EXAMPLES),'$(DESTDIR)$(SHARED_DIR)/$(file)')
	@for folder in conf data ''; do \
		folder='$(DESTDIR)$(SHARED_DIR)'/$$folder; \
		[ ! -d "$$folder" ] || rmdir --ignore-fail-on-non-empty "$$folder"; \
	done

dist:
	@$(REQUIRE) --install build dist
	@$(MAKE) $(IN_PARALLEL) dist-archive

dist-archive: $(BUILD)/dnntrain $(MAN_PAGES)
	rm -rf $(BUILD)/$(DIST_NAME)
	@$(MAKE) --no-print-directory install DESTDIR=$(BUILD)/$(DIST_NAME) PREFIX= EXAMPLE_DATA=data
	install -m 644 $(wildcard *.md) man/dnntrain-install.7.md $(BUILD)/$(DIST_NAME)
	strip --strip-debug $(BUILD)/$(DIST_NAME)/bin/dnntrain
	MPICC='$(MPICC)' tests/setup/bundle $(BUILD)/$(DIST_NAME) $(BUILD)/$(DIST_NAME)/bin/dnntrain
	tar -C $(BUILD) --owner=0 --group=0 --sort=name -czf $(BUILD)/$(DIST_NAME).tar.gz $(DIST_NAME)
	rm -rf $(BUILD)/$(DIST_NAME)
	@du -h $(BUILD)/$(DIST_NAME).tar.gz

gpu-kit:
	@$(REQUIRE) --install build test dist
	@$(MAKE) $(IN_PARALLEL) gpu-kit-archive

gpu-kit-archive: $(BUILD)/dnntrain $(firstword $(UNIT_TESTS))
	rm -rf $(BUILD)/gpu-kit
	MPICC='$(MPICC)' CUDA_INCLUDES='$(CUDA_INCLUDES)' tests/setup/gpu-kit $(BUILD)/gpu-kit $^
	tar -C $(BUILD) --owner=0 --group=0 -czf $(BUILD)/gpu-kit.tar.gz gpu-kit
	rm -rf $(BUILD)/gpu-kit
	@du -h $(BUILD)/gpu-kit.tar.gz
