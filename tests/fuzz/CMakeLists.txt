polywell_tests(fuzz polywell_harness)
