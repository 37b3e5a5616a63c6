# Tests that start daemons or make networks. They need root, and are skipped without it.
.PHONY: test-cluster
test-cluster:
	@$(REQUIRE) --install build test $(if $(filter 0,$(shell id -u)),cluster)
	@$(MAKE) $(IN_PARALLEL) $(BUILD)/dnntrain $(TEST_TOOLS)
	@DNNTRAIN='$(abspath $(BUILD)/dnntrain)' TEST_TOOLS='$(abspath $(BUILD)/tests/tools)' \
		tests/run $(BUILD)/cluster-logs $(wildcard tests/cluster/*$(TESTS)*.bats)
