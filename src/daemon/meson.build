daemon_needs = [net, peer, ontology, reuse, runner, systemd]
daemon = declare_dependency(
  link_with: static_library(
    'daemon',
    files(
      'activity.c',
      'binding.c',
      'commands.c',
      'daemon.c',
      'deliveries.c',
      'desktop.c',
      'doctor.c',
      'file_access.c',
      'joining.c',
      'loop.c',
      'metrics.c',
      'named_prerequisites.c',
      'offering.c',
      'peer_list.c',
      'placement.c',
      'selling.c',
      'standbys.c',
      'stopping.c',
      'submissions.c',
    ),
    dependencies: daemon_needs,
  ),
  dependencies: daemon_needs,
)
