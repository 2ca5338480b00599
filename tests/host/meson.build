unit_tests += {
  'host/activity': [host],
  'host/config': [home],
  'host/links': [host],
  'host/membership': [home],
  'host/store': [host],
}
