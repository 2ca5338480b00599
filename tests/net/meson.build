unit_tests += {
  'net/links': [daemon, declare_dependency(link_args: '-Wl,--wrap=protocol_own')],
  'net/profile': [daemon],
}
