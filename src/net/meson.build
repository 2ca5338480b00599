net_sources = files(
  'address.c',
  'datagrams.c',
  'links.c',
  'network.c',
  'peer_directory.c',
  'peer_list.c',
  'peer_names.c',
  'port.c',
  'profile.c',
  'seeds.c',
  'tls.c',
  'version_notice.c',
)
