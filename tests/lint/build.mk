# `make lint` checks layout, clang's warnings and analysis, shell, Python and the order of includes.
RUFF_VERSION := 0.17.8
RUFF := $(BUILD)/lint/venv/bin/ruff

C_FILES = main.c $(shell find src cuda tests -name '*.[ch]' -o -name '*.cu' \
	-o -name '*.cuh' -o -name '*.cpp' -o -name '*.hpp')
SHELL_FILES = $(sort $(shell find tests conf -name '*.bats' -o -name '*.bash' 2>/dev/null; \
	grep -rlsE '^\#! ?/(usr/)?bin/(env )?(ba)?sh$$' .ci conf tests))
TIDY_STAMPS := $(patsubst %,$(BUILD)/lint/%.checked,main.c $(SOURCES) \
	$(sort cuda/absent.c $(filter %.c,$(CUDA_SOURCES))) \
	$(wildcard tests/unit/*.c tests/unit/support/*.c tests/unit/support/*/*.c tests/tools/*.c))

.PHONY: lint lint-all lint-format lint-shell lint-python lint-includes format
lint:
	@$(REQUIRE) --install build lint
	@$(MAKE) $(IN_PARALLEL) --keep-going lint-all

lint-all: lint-format lint-shell lint-python lint-includes $(TIDY_STAMPS)

format:
	@clang-format -i $(C_FILES)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-shell:
	@shellcheck --external-sources --source-path=SCRIPTDIR $(SHELL_FILES)

lint-python: $(RUFF)
	@$(RUFF) check --quiet --no-cache tests
	@$(RUFF) format --quiet --no-cache --diff tests

lint-includes:
	@tests/lint/includes

$(RUFF):
	python3 -m venv $(BUILD)/lint/venv
	$(BUILD)/lint/venv/bin/pip install --quiet --disable-pip-version-check ruff==$(RUFF_VERSION)

$(BUILD)/lint/cuda/%.checked: INCLUDES += $(CUDA_CPPFLAGS)

$(BUILD)/lint/%.checked: % .clang-tidy | $(GENERATED)
	@mkdir -p $(@D)
	@clang $(INCLUDES) -fopenmp -MM -MP -MT $@ -MF $@.d $<
	@clang-tidy --quiet $< -- $(INCLUDES) $(C_FLAGS) -fno-caret-diagnostics
	@touch $@
