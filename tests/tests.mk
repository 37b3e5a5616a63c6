# Each tests/unit/*_test.c is a cmocka program, and each tests/tools/*.c a helper of tests/cli.
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/*_test.c))
TEST_TOOLS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/tools/*.c))
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/unit/support/*.c tests/unit/support/*/*.c))

$(BUILD)/tests/unit/support.a: $(TEST_SUPPORT)
	@mkdir -p $(@D)
	rm -f $@
	$(AR) rcs $@ $^

$(UNIT_TESTS) $(TEST_TOOLS): %: %.o $(BUILD)/tests/unit/support.a $(CUDA_OBJECTS) $(LIBRARY)
	$(LINK) -o $@ $^ -lcmocka $(LIBS) $(CUDA_LIBS)

# TESTS=config runs only the suites with that in their name. The slowest kinds start first.
SUITES = make:test-cuda-host $(wildcard tests/cli/*.bats) $(UNIT_TESTS)
CHOSEN_SUITES = $(foreach suite,$(SUITES),$(if $(TESTS),$(if $(findstring $(TESTS),$(suite)),$(suite)),$(suite)))

.PHONY: test test-programs test-sanitized
test:
	@$(REQUIRE) --install build test
	@echo Building.
	@$(MAKE) $(IN_PARALLEL) test-programs
	@DNNTRAIN='$(abspath $(BUILD)/dnntrain)' TEST_TOOLS='$(abspath $(BUILD)/tests/tools)' \
		MAKE='$(MAKE)' tests/run $(BUILD)/test-logs $(CHOSEN_SUITES)

test-programs: $(if $(filter build,$(BUILD)),all,$(BUILD)/dnntrain) $(UNIT_TESTS) $(TEST_TOOLS)

test-sanitized:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O1 -g' \
		CUDA_ARCHS=$(firstword $(CUDA_ARCHS)) test

# The peers of `make bench` and `make test-peers` share one environment, unless PEERS_PYTHON names
# another. $(call python_ready,FOLDER) is a target that installs tests/FOLDER/requirements.txt.
PEERS_VENV := $(BUILD)/peers/venv
PYTHON_OF_PEERS = $(or $(PEERS_PYTHON),$(PEERS_VENV)/bin/python)
python_ready = $(if $(PEERS_PYTHON),,$(PEERS_VENV)/$1.ready)

$(PEERS_VENV)/bin/pip:
	@$(REQUIRE) --install python
	python3 -m venv $(PEERS_VENV)

$(PEERS_VENV)/%.ready: tests/%/requirements.txt | $(PEERS_VENV)/bin/pip
	$(PEERS_VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	touch $@
