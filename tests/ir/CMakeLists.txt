polywell_tests(ir polywell_ir)
