unit_tests += {'reuse/matching': [files_rig, reuse]}
