# `make fuzz` runs each parser under libFuzzer, ASan and UBSan for FUZZ_SECONDS; `make fuzz-csv`
# runs one. There is a target for each folder of seeds. Findings are left in $(BUILD)/fuzz/TARGET.
FUZZ_SECONDS ?= 600
FUZZ_TARGETS := $(addprefix fuzz-,$(notdir $(wildcard tests/fuzz/seeds/*)))
FUZZER := $(BUILD)/fuzz/tests/fuzz/fuzz

.PHONY: fuzz fuzzer $(FUZZ_TARGETS)
fuzz: $(FUZZ_TARGETS)

fuzzer:
	@$(MAKE) --no-print-directory BUILD=$(BUILD)/fuzz CC=clang CUDA=no CFLAGS='-O1 -g' \
		SANITIZE=address,undefined,fuzzer-no-link $(FUZZER)

$(FUZZ_TARGETS): fuzz-%: fuzzer
	@tests/fuzz/run $(FUZZER) $* $(FUZZ_SECONDS) $(BUILD)/fuzz/$*

$(BUILD)/tests/fuzz/fuzz: %: %.o $(BUILD)/tests/unit/support/table_digest.o $(LIBRARY) $(CUDA_OBJECTS)
	$(LINK) -fsanitize=fuzzer -o $@ $^ $(LIBS) $(CUDA_LIBS)
