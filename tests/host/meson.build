unit_tests += {
  'host/activity': [host],
  'host/config': [home],
  'host/links': [host, declare_dependency(link_args: '-Wl,--wrap=protocol_own')],
  'host/membership': [home],
  'host/profile': [host],
  'host/store': [host],
}
