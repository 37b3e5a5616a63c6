# `make bench` times dnntrain beside its peers, and prints the tables of dnntrain-performance(7).
#   BENCH='tiny predict --turns 5'   chooses rows and options; see BENCH=--help
#   PEERS_PYTHON=PATH                a Python that has tests/bench/requirements.txt

.PHONY: bench
bench: $(BUILD)/dnntrain $(BUILD)/tests/bench/peak $(call python_ready,bench)
	@$(PYTHON_OF_PEERS) -B tests/bench/bench.py \
		--dnntrain $(BUILD)/dnntrain --peak $(BUILD)/tests/bench/peak --work $(BUILD)/bench $(BENCH)

$(BUILD)/tests/bench/peak: %: %.o
	$(LINK) -o $@ $^

$(BUILD)/tests/bench/read_data: %: %.o $(LIBRARY)
	$(LINK) -o $@ $^ $(LIBS)
