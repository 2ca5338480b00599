# Each name is a script here, NAME_test.sh, built on lib.sh.
system_tests = [
  'api',
  'commands',
  'crashes',
  'credit',
  'daemon',
  'emulation',
  'isolation',
  'job_files',
  'files',
  'jobs',
  'keepers',
  'limits',
  'market',
  'network',
  'offers',
  'examples',
  'install',
  'old_homes',
  'page',
  'scale',
  'shards',
  'slurm',
  'test_counts',
  'validator',
]

foreach name : system_tests
  test(
    'system/' + name,
    find_program('bash'),
    args: files(name + '_test.sh'),
    env: test_env,
    depends: programs,
    timeout: 300,
    # Runs have the lowest priority, so thousands of them crawl beside any other test.
    is_parallel: name != 'scale',
    suite: 'system',
  )
endforeach
