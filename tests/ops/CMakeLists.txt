polywell_tests(ops polywell_harness)
