files_rig = declare_dependency(
  link_with: static_library('files_rig', 'rig.c', dependencies: [cmocka, files_store, ontology]),
  dependencies: [files_store, ontology],
)
unit_tests += {
  'files/bind': [files_rig],
  'files/checkpoints': [files_rig],
  'files/image': [files_rig],
  'files/inputs': [files_rig],
  'files/made_inputs': [files_rig],
  'files/main_inputs': [files_rig],
  'files/meter': [files_store],
  'files/outputs': [files_rig],
  'files/package/formats': [files_rig],
  'files/store/batch': [files_rig],
  'files/store/blob_log': [files_rig],
  'files/store/bulk_io': [files_rig],
  'files/store/chunk_hashes': [files_rig],
  'files/store/draft': [files_rig],
  'files/store/full_disk': [files_rig],
  'files/task_tree': [files_rig],
  'files/transfer/chunks': [files_rig],
  'files/transfer/transfer': [files_rig],
  'files/transfer/unwritten_results': [files_rig],
  'files/transfer/upload_pacer': [files_store],
  'files/url/url': [files_rig],
}

programs += executable(
  'souk-test-web',
  'web_server.c',
  dependencies: [event, dependency('libevent_openssl', include_type: 'system'), glib, openssl],
)
test_env.prepend('PATH', meson.current_build_dir())
